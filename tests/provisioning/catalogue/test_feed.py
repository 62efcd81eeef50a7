"""The release feed, served on loopback, and what it does to the catalogue."""

import json
import os
import subprocess
import sys
from datetime import timedelta

import pytest
from django.utils import timezone

from controlplane.accounts.models import Event
from controlplane.home import Home
from controlplane.refusals import Refusal
from provisioning import tasks
from provisioning.catalogue import build_trials, feed_client
from provisioning.catalogue.versions import release_of, resolve
from provisioning.doctor import state
from provisioning.drivers import install, programs
from provisioning.engine import dispatch
from provisioning.models import Host, Version
from provisioning.models.catalogue import BuildTrial, FeedRelease, ReleaseFeed
from provisioning.runtime import members
from provisioning.runtime.fitness import usable_stable_versions
from tests.support.feeds import DEBIAN, UBUNTU_ON_ARM
from tests.support.logs import ME
from tests.support.rows.hosts import fall_silent, make_agent, make_control
from tests.support.rows.pages import make_database, url, words
from tests.support.sealing import seal
from tests.support.stack import CHECKOUT, Stack
from tests.support.waiting import until

VERSIONS, FEED = "/api/v1/versions/", "/api/v1/release-feed/"


@pytest.fixture
def feed(release_feed, db, monkeypatch, settings, tmp_path):
    """For a control plane on Debian 12 that has an address."""
    settings.HOME = Home(tmp_path / "home")
    settings.HOME.create()
    make_control(address="10.0.0.100", system=DEBIAN)
    monkeypatch.setattr(programs, "this_system", lambda: DEBIAN)
    monkeypatch.setattr(members, "member_user", lambda: ME)
    monkeypatch.setattr(dispatch, "send", lambda *_, **__: None)
    return release_feed


@pytest.fixture
def api(api_as, operator):
    return api_as(operator)


@pytest.fixture
def check(api):
    def ask():
        response = api.post(f"{FEED}check/")
        assert (response.status_code, response.json()["is_checking"]) == (202, True)
        tasks.check_releases()
        status = api.get(FEED).json()
        assert not status["is_checking"]
        return status

    return ask


def official():
    return dict(Version.objects.filter(source="official").values_list("version", "channel"))


def default():
    return resolve(None).version


def messages(kind):
    return list(Event.objects.filter(kind=kind).order_by("pk").values_list("message", flat=True))


def try_builds():
    until(lambda: not build_trials.advance(), interval=0.1)


def report(host, version, fault=""):
    """Stores a trial as a host would, and lets the default follow."""
    row = Version.objects.get(version=version)
    BuildTrial.objects.update_or_create({"fault": fault, "tried_at": timezone.now()}, host=host, version=row)
    tasks.check_releases()


def pass_everywhere(version):
    for host in Host.objects.all():
        report(host, version)


def downloads(feed):
    return [path.rpartition("-")[2].removesuffix(".tgz") for path in feed.requests if path.endswith(".tgz")]


def test_each_living_series_gets_its_newest_release_and_the_default_follows(feed):
    old = ("4.4.30", "5.0.32", "7.3.4", "8.1.3", "8.2.9", "8.0.9", "8.0.39")
    early = ("8.0.41-rc0", "9.0.0-alpha1", "9.1.0-rc2")
    for version in (*old, *early, "6.0.28", "7.0.50", "8.0.40", "8.3.18", "9.0.9", "10.0.1"):
        feed.publish(version)
    tasks.check_releases()
    stable = dict.fromkeys(["6.0.28", "7.0.50", "8.0.40", "8.3.18", "9.0.9"], "stable")
    assert official() == stable | {"10.0.1": "experimental"}
    assert "end of life" in Version.objects.get(version="6.0.28").warning
    pass_everywhere("8.0.40")
    assert default() == "8.0.40"
    assert messages("version.edited") == ["New databases now get MongoDB 8.0.40, in place of 8.0.23."]
    assert feed.requests == ["/full.json"]


def test_it_is_read_once_a_day_and_after_a_failure_once_an_hour(feed, monkeypatch):
    now = timezone.now()

    def readings_after(**span):
        monkeypatch.setattr(timezone, "now", lambda: now + timedelta(**span))
        tasks.check_releases()
        return len(feed.requests)

    assert [readings_after(minutes=minutes) for minutes in (0, 59, 61)] == [1, 1, 2]
    assert len(messages("releases.failed")) == 1
    feed.publish("8.0.40")
    assert [readings_after(hours=hours) for hours in (3, 26, 28)] == [3, 3, 4]
    assert len(messages("version.added")) == 1


def test_a_trial_on_loopback_calls_out_only_when_asked_and_keeps_its_builds(feed, check):
    make_control(address="127.0.0.1")
    feed.publish("8.0.40"), feed.publish("7.0.34")
    tasks.check_releases()
    assert feed.requests == []
    status = check()
    assert (status["schedule"], official(), default()) == ("on_request", {"8.0.40": "stable"}, "8.0.23")
    assert "while every host listens only on 127.0.0.1" in status["notes"][0]
    ReleaseFeed.objects.update(due_at=None)
    tasks.check_releases(), tasks.try_builds()
    assert feed.requests == ["/full.json"]
    assert resolve("8.0").version == "8.0.23"
    report(make_agent(1, system=DEBIAN), "8.0.40")
    assert default() == "8.0.40"


def test_an_empty_setting_turns_it_off(feed, api, settings):
    settings.RELEASES_URL = ""
    tasks.check_releases()
    assert api.post(f"{FEED}check/").json()["code"] == "feed_off"
    assert (api.get(FEED).json()["schedule"], feed.requests) == ("off", [])
    assert "security patches are not added" in next(state.releases()).problem


def test_tests_and_their_stacks_have_it_off(settings):
    assert settings.RELEASES_URL == os.environ["CHANGEOVER_RELEASES_URL"] == ""
    with Stack(env={"DATABASE_URL": ""}, versions=None, autostart=False) as stack:
        assert stack.env["CHANGEOVER_RELEASES_URL"] == ""


@pytest.mark.parametrize(
    "typed", ["example.com/full.json", "file:///full.json", "https://me:secret@example.com/"]
)
def test_a_setting_that_is_no_web_address_is_refused(typed):
    command = [sys.executable, str(CHECKOUT / "controlplane/settings/releases.py")]
    env = os.environ | {"CHANGEOVER_RELEASES_URL": typed, "PYTHONPATH": str(CHECKOUT), "PYTHONSAFEPATH": "1"}
    said = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60).stderr
    assert "CHANGEOVER_RELEASES_URL must look like" in said
    assert "secret" not in said


def test_each_host_installs_the_community_build_of_its_own_system(feed, check, monkeypatch, tmp_path):
    feed.publish("8.0.40", [DEBIAN, "ubuntu2404-x86_64", UBUNTU_ON_ARM])
    check()
    for system in (DEBIAN, UBUNTU_ON_ARM):
        monkeypatch.setattr(programs, "this_system", lambda system=system: system)
        (home := Home(tmp_path / system)).create()
        install.install_now(home, release_of("8.0.40"), print)
        assert (home.programs / "mongodb-8.0.40" / "README").read_text() == system
    monkeypatch.setattr(programs, "this_system", lambda: "ubuntu2604-aarch64")
    assert programs.is_installed(home, release_of("8.0.40"))


def test_a_host_without_a_build_is_refused_where_conda_forge_has_another_icu(feed, check, settings):
    make_agent(1, system=UBUNTU_ON_ARM)
    feed.publish("7.0.50", [UBUNTU_ON_ARM])
    check()
    with pytest.raises(Refusal, match=r"no official build of it for this host's system, [\w-]+\. Choose"):
        install.install_now(settings.HOME, release_of("7.0.50"), print)


def test_the_default_waits_for_a_build_for_every_host_that_takes_databases(feed, check):
    agent = make_agent(1, system=UBUNTU_ON_ARM)
    feed.publish("8.0.40"), feed.publish("7.0.50", ["rhel93-x86_64"])
    held, left_out = check()["notes"]
    assert (official(), default()) == ({"8.0.40": "stable"}, "8.0.23")
    assert f"no build of 8.0.40 for agent-1 ({UBUNTU_ON_ARM})" in held
    assert f"7.0.50 had no build with a SHA-256 for {DEBIAN} or {UBUNTU_ON_ARM}" in left_out
    Host.objects.filter(pk=agent.pk).update(draining_since=timezone.now())
    try_builds()
    assert default() == "8.0.40"
    make_agent(2, system="arch-x86_64")
    tasks.check_releases()
    assert default() == "8.0.23"


def test_the_default_moves_only_when_every_host_that_answers_has_passed(
    feed, check, api, monkeypatch, django_capture_on_commit_callbacks
):
    first, second = make_agent(1, system=DEBIAN), make_agent(2, system=DEBIAN)
    fall_silent(make_agent(3, system=DEBIAN))
    feed.publish("8.0.40")
    sent = []
    monkeypatch.setattr(dispatch, "send", lambda *message: sent.append(message))
    with django_capture_on_commit_callbacks(execute=True):
        check()
    woken = {queue for name, queue in sent if name == "try_builds"}
    assert (default(), woken) == ("8.0.23", {make_control().queue, first.queue, second.queue})
    try_builds(), report(first, "8.0.40")
    assert (default(), resolve("8.0").version) == ("8.0.23", "8.0.23")
    assert api.get(FEED).json()["notes"][0].endswith("This version has not been tested yet on agent-2.")
    fall_silent(second), tasks.check_releases()
    assert default() == "8.0.40"
    newcomer = make_agent(4, system=DEBIAN)
    tasks.check_releases()
    assert (default(), resolve("8.0").version) == ("8.0.40", "8.0.40")
    report(newcomer, "8.0.40", "No libcurl.")
    assert default() == "8.0.23"
    fall_silent(newcomer), tasks.check_releases()
    assert default() == "8.0.23"


def test_silence_of_every_host_proves_nothing(feed, check):
    make_control(address="127.0.0.1")
    fall_silent(make_agent(1, system=DEBIAN))
    feed.publish("8.0.40")
    assert check()["notes"][0].endswith("No host has tested this version yet.")
    assert default() == "8.0.23"


def test_a_series_means_its_newest_patch_that_the_hosts_have_run(feed, check, api):
    feed.publish("7.0.49"), check()
    feed.publish("7.0.50"), check()
    feed.publish("7.0.51", archive={"sha256": "0" * 64}), feed.publish("8.0.40"), check()
    assert resolve("7.0").version == "7.0.34"
    try_builds()
    assert downloads(feed) == ["8.0.40", "7.0.51", "7.0.50"]
    assert (resolve("7.0").version, resolve("7.0.51").version) == ("7.0.50", "7.0.51")
    assert "New databases that ask for 7.0 do not get 7.0.51. On control:" in api.get(FEED).json()["notes"][0]
    feed.publish("7.0.51"), check(), try_builds()
    assert resolve("7.0").version == "7.0.51"
    make_agent(1, system=UBUNTU_ON_ARM)
    assert resolve("7.0").version == "7.0.34"


def test_a_series_with_nothing_surer_means_an_untried_build_but_never_a_failed_one(feed, check):
    feed.publish("9.0.9"), check()
    assert resolve("9.0").version == "9.0.9"
    report(make_control(), "9.0.9", "No libcurl.")
    with pytest.raises(Refusal, match=r"No stable release of 9\.0 runs on every host"):
        resolve("9.0")


def test_usable_versions_take_a_fixed_number_of_queries(feed, check, django_assert_num_queries):
    shipped = ["6.0.12", "6.0.16", "7.0.34", "8.0.23", "8.3.7"]
    with django_assert_num_queries(1):
        assert usable_stable_versions() == shipped
    make_agent(1, system=DEBIAN)
    feed.publish("7.0.50"), feed.publish("8.3.18"), feed.publish("9.0.9"), check()
    pass_everywhere("8.3.18")
    with django_assert_num_queries(4):
        assert usable_stable_versions() == [*shipped, "8.3.18", "9.0.9"]


def test_a_build_that_fails_on_a_host_is_never_the_default_until_it_works(feed, check, api):
    feed.publish("8.0.40", archive={"sha256": "0" * 64})
    check(), try_builds()
    assert default() == "8.0.23"
    assert "The download's SHA-256 is" in api.get(FEED).json()["notes"][0]
    assert len(messages("version.unusable")) == 1
    feed.publish("8.0.39")
    feed.publish("8.0.40", tarball=next(feed.folder.glob("*8.0.39.tgz")))
    check(), try_builds()
    assert (default(), BuildTrial.objects.get().fault[-18:]) == ("8.0.23", "is version 8.0.39.")
    feed.publish("8.0.40")
    check(), try_builds()
    assert (default(), api.get(FEED).json()["notes"]) == ("8.0.40", [])


def test_a_number_in_the_catalogue_keeps_its_source_unless_an_operator_changes_it(feed, check, api, team):
    to_official = {"source": "official"}
    assert api.patch(f"{VERSIONS}8.0.23/", to_official).json()["code"] == "not_in_feed"
    feed.publish("7.0.34"), feed.publish("8.0.23"), feed.publish("8.0.24-rc1")
    make_database(team, version="7.0.34")
    check()
    assert official() == {}
    assert api.patch(f"{VERSIONS}7.0.34/", to_official).json()["code"] == "version_in_use"
    assert api.patch(f"{VERSIONS}8.0.23/", to_official).json()["systems"] == [DEBIAN]
    assert api.post(VERSIONS, {"version": "8.0.24-rc1"} | to_official).json()["channel"] == "experimental"


def test_a_version_in_use_keeps_its_checksum_and_its_builds(feed, check, team):
    feed.publish("8.0.40")
    check()
    make_database(team, version="8.0.40")
    before = release_of("8.0.40")
    feed.publish("8.0.40", archive={"sha256": "0" * 64})
    assert "changed a SHA-256 of 8.0.40" in check()["notes"][-1]
    assert release_of("8.0.40") == before
    feed.publish("8.0.40", [UBUNTU_ON_ARM])
    check()
    assert release_of("8.0.40") == before


def test_what_an_operator_withdrew_demoted_or_deleted_stays_so(feed, check, api):
    for version in ("6.0.28", "7.0.50", "9.0.9"):
        feed.publish(version)
    check()
    api.patch(f"{VERSIONS}6.0.28/", {"channel": "experimental"})
    api.patch(f"{VERSIONS}7.0.50/", {"channel": "withdrawn"})
    api.patch(f"{VERSIONS}8.3.7/", {"channel": "experimental"})
    api.delete(f"{VERSIONS}9.0.9/")
    feed.publish("8.3.18")
    check()
    assert official() == {"6.0.28": "experimental", "7.0.50": "withdrawn", "8.3.18": "experimental"}


def test_a_chosen_series_is_followed_and_a_chosen_older_patch_is_kept(feed, check, api):
    api.patch(f"{VERSIONS}7.0.34/", {"is_default": True})
    feed.publish("7.0.50"), feed.publish("8.0.40")
    check(), pass_everywhere("7.0.50"), pass_everywhere("8.0.40")
    assert default() == "7.0.50"
    assert api.patch(f"{VERSIONS}7.0.34/", {"is_default": True}).json()["is_pinned"]
    feed.publish("7.0.51")
    assert "An operator has pinned 7.0.34" in check()["notes"][0]
    assert api.patch(f"{VERSIONS}7.0.51/", {"is_pinned": True}).json()["code"] == "not_default"
    api.patch(f"{VERSIONS}7.0.34/", {"is_pinned": False})
    pass_everywhere("7.0.51")
    assert default() == "7.0.51"


def test_withdrawing_a_bad_default_does_not_keep_its_fix_away(feed, check, api):
    feed.publish("8.0.40")
    check(), pass_everywhere("8.0.40")
    api.patch(f"{VERSIONS}8.0.23/", {"is_default": True})
    api.patch(f"{VERSIONS}8.0.40/", {"channel": "withdrawn"})
    check()
    assert default() == "8.0.23"
    feed.publish("8.0.41")
    check(), pass_everywhere("8.0.41")
    assert default() == "8.0.41"


def test_an_operators_own_build_stays_the_default(feed, check, api):
    api.post(VERSIONS, {"version": "8.0.30", "url": feed.url, "sha256": "a" * 64, "is_default": True})
    feed.publish("8.0.40")
    check(), pass_everywhere("8.0.40")
    assert default() == "8.0.30"


def _rewritten(body):
    return lambda feed, _: feed.write(body)


def _limited(name, value):
    return lambda _, monkeypatch: monkeypatch.setattr(feed_client, name, value)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda feed, _: (feed.folder / "full.json").unlink(), "HTTP status 404"),
        (_rewritten(b""), "not in the format"),
        (_rewritten(b"<html>Log in</html>"), "not in the format"),
        (_rewritten(b'{"versions": [{"version": "8.0.40"'), "not in the format"),
        (_rewritten(b'{"versions": [{"version": 8}]}'), "not in the format"),
        (_rewritten(b'{"versions": [{"version": "\xff"}]}'), "not in the format"),
        (_rewritten(b'{"x": ' + b"[" * 100_000), "not in the format"),
        (_rewritten(b'{"versions": []}'), "lists no Community build"),
        (_rewritten(b'{"versions": [' + b"{}," * 2_100_000), "is larger than"),
        (_limited("MAX_MB", 0), "is larger than"),
        (_limited("MAX_RELEASES", 1), "more than 1 releases"),
        (_limited("MAX_BUILDS", 0), "more than 0 builds"),
        (_limited("DEADLINE_SECONDS", -1), "did not arrive"),
        (
            lambda feed, _: feed.publish("8.3.18", archive={"url": "file:///m.tgz"}),
            "not its own or MongoDB's",
        ),
        (lambda feed, _: [feed.publish(f"{major}.0.0") for major in range(10, 30)], "too many to be trusted"),
        (lambda feed, _: feed.redirects.update({"/full.json": "/full.json"}), "HTTP status 302"),
        (
            lambda feed, _: feed.redirects.update({"/full.json": "https://feed.invalid/"}),
            "redirects to another",
        ),
        (lambda _, monkeypatch: seal(monkeypatch), "could not be fetched"),
    ],
)
def test_an_unsound_feed_changes_nothing_and_says_why(feed, check, monkeypatch, spoil, cause):
    feed.publish("8.0.40"), feed.publish("7.0.50")
    before = list(Version.objects.values())
    seal(monkeypatch, {("127.0.0.1", int(feed.origin.rpartition(":")[2]))})
    spoil(feed, monkeypatch)
    status = check()
    assert cause in status["error"]
    assert messages("releases.failed") == [status["error"]] == [next(state.releases()).problem]
    assert (list(Version.objects.values()), FeedRelease.objects.count(), status["read_at"]) == (
        before,
        0,
        None,
    )


def test_oddities_of_single_entries_do_not_stop_the_rest(feed, check):
    feed.publish("8.0.40"), feed.publish("8.0.041"), feed.publish("8.0.42", archive={"sha256": "n/a"})
    feed.publish("7.0.50", archive={"sha256": None}), feed.publish("1.6.5", downloads=7)
    listed = [*feed.releases.values(), {"version": "../../8.0.50"}, {"version": "8.3.9", "downloads": None}]
    (feed.folder / "moved.json").write_text(json.dumps({"versions": listed}), "utf-8-sig")
    feed.redirects["/full.json"] = "/moved.json"
    assert (check()["error"], official()) == ("", {"8.0.40": "stable"})


@pytest.mark.parametrize(
    ("address", "is_trusted"),
    [
        ("https://fastdl.mongodb.org/linux/m.tgz", True),
        ("https://mirror.example/m.tgz", True),
        ("http://mirror.example/m.tgz", False),
        ("http://fastdl.mongodb.org/m.tgz", False),
        ("https://fastdl.mongodb.org.example/m.tgz", False),
        ("https://notmongodb.org/m.tgz", False),
        ("https://fastdl.mongodb.org@other.example/m.tgz", False),
        ("https://127.0.0.1/m.tgz", False),
        ("https://mirror.example/\0", False),
        ("https://[", False),
        ("/m.tgz", False),
    ],
)
def test_builds_come_only_from_the_feeds_host_or_mongodb(address, is_trusted):
    assert feed_client.is_trusted(address, "https://mirror.example/full.json") == is_trusted


def test_the_versions_page_checks_and_edits_official_versions(feed, browse_as, operator, owner):
    feed.publish("8.0.40")
    browser = browse_as(operator)
    assert browse_as(owner).post(url("check_releases")).status_code == 403
    assert "Checking for new releases" in words(browser.post(url("check_releases"), follow=True))
    tasks.check_releases(), pass_everywhere("8.0.40")
    assert "8.0.40 Default Stable Official build" in words(browser.get("/versions/"))
    assert browser.get("/versions/8.0.40/").context["form"]["is_official"].value()
    browser.post("/versions/8.0.40/", {"channel": "stable", "is_official": "on", "is_pinned": "on"})
    assert "8.0.40 Default, pinned Stable Official build" in words(browser.get("/versions/"))
