"""What a restore says before it starts, and which times are offered."""

import re
from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest
from django.utils import timezone

from provisioning.backups import policies, replays
from provisioning.backups import services as backups
from provisioning.models import BackupPolicy, Database, Deployment, Operation
from tests.support.rows.databases import make_backup, make_database, make_operation, make_slice
from tests.support.rows.hosts import make_agent
from tests.support.rows.pages import url, words

HOUR = timedelta(hours=1)
KOLKATA = ZoneInfo("Asia/Kolkata")


@pytest.fixture
def database(team, time_machine):
    time_machine.move_to(timezone.now().replace(microsecond=0), tick=False)
    return make_database(team)


@pytest.fixture
def backup(database):
    backup = make_backup(database, 9 * HOUR)
    chain = make_slice(database, 10 * HOUR, 6 * HOUR).chain
    make_slice(database, 6 * HOUR, 4 * HOUR, chain)
    make_slice(database, 4 * HOUR, HOUR, chain)
    return backup


def local(age):
    return f"{(timezone.now() - age).astimezone(KOLKATA):%Y-%m-%d %H:%M:%S}"


def restores():
    return [operation.params["at"] for operation in Operation.objects.filter(kind="restore")]


def test_the_page_starts_only_the_time_that_it_has_shown(browse_as, member, database, backup):
    def post(age, page=None):
        confirmed = re.findall(r'name="confirmed" value="(.+?)"', page.text) if page else []
        fields = {"at": local(age), "time_zone": "Asia/Kolkata", "name": "new", "plan": "single"}
        return browse_as(member).post(url("restore", database), fields | {"confirmed": confirmed})

    assert "oldest backup" in words(post(20 * HOUR))
    first = post(2 * HOUR)
    in_utc = f"{timezone.now() - 2 * HOUR:%Y-%m-%d %H:%M:%S} UTC"
    assert f"{local(2 * HOUR)} IST ({in_utc})" in words(first)
    edited = post(3 * HOUR, first)
    assert (f"as of {local(3 * HOUR)}" in words(edited), restores(), Database.objects.count()) == (
        True,
        [],
        1,
    )
    assert post(3 * HOUR, edited).status_code == 302
    assert restores() == [(timezone.now() - 3 * HOUR).isoformat()]


def test_the_api_reads_utc_unless_told_and_a_dry_run_says_so(api_as, member, database, backup):
    def ask(**fields):
        body = {"name": "new", "at": local(2 * HOUR)} | fields
        return api_as(member).post(f"/api/v1/databases/{database.pk}/restore/", body).json()

    in_utc = f"{timezone.now() - 2 * HOUR:%Y-%m-%d %H:%M:%S}"
    assert f"{in_utc} UTC" in ask(at=in_utc, dry_run=True)["title"]
    quote = ask(time_zone="Asia/Kolkata", dry_run=True)
    assert (f"{local(2 * HOUR)} IST (" in quote["title"], restores()) == (True, [])
    assert float(quote["cost"]["monthly_change"]) == database.plan.price
    assert ask(time_zone="+5:30")["params"]["at"] == (timezone.now() - 2 * HOUR).isoformat()


@pytest.mark.parametrize("page", ["restore", "clone"])
def test_the_page_names_the_price_and_a_dry_run_makes_nothing(
    api_as, browse_as, member, database, backup, page
):
    assert f"adds ${database.plan.price:.0f} a month" in words(browse_as(member).get(url(page, database)))
    body = {"name": "new", "plan": "single", "dry_run": True} | (
        {"backup": backup.pk} if page == "restore" else {}
    )
    assert api_as(member).post(f"/api/v1/databases/{database.pk}/{page}/", body).status_code == 200
    assert (Database.objects.count(), Operation.objects.unfinished().count()) == (1, 0)


def ages(stretches):
    now = timezone.now()
    return [tuple(end and round((now - end) / HOUR) for end in (s.start, s.end)) for s in stretches]


@pytest.mark.parametrize(("damaged", "good_until"), [(5, 6), (2, 4)])
def test_oplog_that_cannot_be_replayed_is_a_gap_until_the_next_backup(database, backup, damaged, good_until):
    policies.mark_unreplayable(backup, int((timezone.now() - damaged * HOUR).timestamp()))
    window = backups.window_of(database)
    assert (ages(window.restorable), ages(window.holes)) == ([(9, good_until)], [(good_until, None)])
    assert BackupPolicy.objects.get().next_backup_at == timezone.now()

    make_backup(database, HOUR)
    make_slice(database, HOUR, timedelta(), database.oplog_slices.first().chain)
    policies.replan(database)
    assert ages(backups.window_of(database).restorable) == [(9, good_until), (1, 0)]
    assert BackupPolicy.objects.get().next_backup_at > timezone.now()


def test_no_time_is_offered_from_a_backup_that_lies_apart_from_its_oplog(api_as, member, database, backup):
    database.backups.update(member=f"{make_agent(7).address}:27017")
    assert backups.window_of(database).restorable == []
    body = {"name": "new", "at": (timezone.now() - 2 * HOUR).isoformat()}
    assert "bucket" in api_as(member).post(f"/api/v1/databases/{database.pk}/restore/", body).json()["detail"]


def changed(database, age, before, target, state="succeeded", restarted=True):
    at, params = timezone.now() - age, {"from": before, "version": target}
    change = make_operation(database, "change_version", state=state, params=params, finished_at=at)
    Operation.objects.filter(pk=change.pk).update(created_at=at)
    change.steps.create(name="restart" if restarted else "check", started_at=at)


def test_a_replay_gets_the_versions_that_ran_and_the_catalogue_keeps_them(api_as, operator, database, backup):
    changed(database, 8 * HOUR, "7.0.34", "8.3.7", "failed", restarted=False)
    changed(database, 7 * HOUR, "7.0.34", "8.0.23")
    changed(database, 5 * HOUR, "8.0.23", "7.0.34")
    replay = replays.replay_to(backup, timezone.now() - 2 * HOUR)
    assert replay.programs == ["7.0.34", "8.0.23"]
    assert [version for _, version in replay.changes] == ["8.0.23", "7.0.34"]
    assert api_as(operator).patch("/api/v1/versions/7.0.34/", {"is_default": True}).status_code == 200
    assert "point-in-time restores" in api_as(operator).delete("/api/v1/versions/8.0.23/").json()["detail"]
    assert api_as(operator).delete("/api/v1/versions/8.3.7/").status_code == 204


def test_a_standalone_is_not_said_to_capture_its_oplog_but_will_as_a_set(api_as, browse_as, member, database):
    Deployment.objects.update(topology="standalone", replica_set="")
    client, route = browse_as(member), f"/api/v1/databases/{database.pk}/backup-policy/"
    assert "oplog" not in words(client.get(url("backups", database)), "policy")
    client.post(url("backup_policy", database), {"every_hours": 6, "keep_days": 7, "drill_every_days": 7})
    assert api_as(member).patch(route, {"point_in_time": True}).json()["code"] == "no_oplog"
    policy = api_as(member).patch(route, {"point_in_time": False}).json()
    assert (policy["every_hours"], policy["point_in_time"]) == (6, False)
    Deployment.objects.update(topology="replica_set", replica_set="set")
    assert api_as(member).get(route).json()["point_in_time"]


def test_the_proof_goes_with_the_backup_that_was_proven(browse_as, owner, database, backup):
    client = browse_as(owner)
    policies.record_restore_test(backup, is_sound=True)
    assert "Last test restore now" in words(client.get(url("backups", database)))
    client.post(url("delete_backup", backup))
    assert "Last test restore Its backup has been removed" in words(client.get(url("backups", database)))


def test_an_age_is_shown_as_a_time_and_that_time_is_restored(
    browse_as, owner, database, backup, time_machine
):
    browser, page, at = browse_as(owner), url("restore_in_place", database), timezone.now() - 2 * HOUR
    browser.cookies["time_zone"] = "Asia/Kolkata"
    review = browser.post(page, {"at": "2 hours ago"})
    assert f"after {local(2 * HOUR)} IST ({at:%F %T} UTC) is discarded" in words(review)
    time_machine.shift(90)
    fields = dict(re.findall(r'name="(at|confirmed|once)" value="(.+?)"', review.text))
    assert browser.post(page, fields | {"name": database.name}).status_code == 302
    assert Operation.objects.get(kind="restore_in_place").params["at"] == at.isoformat()


def test_a_dry_run_in_place_says_how_the_time_is_read(api_as, owner, database, backup):
    def ask(**fields):
        route = f"/api/v1/databases/{database.pk}/restore-in-place/"
        return api_as(owner).post(route, {"at": "2h", "dry_run": True} | fields).json()

    assert ask(time_zone="Kolkata")["at_in_words"].startswith(f"{local(2 * HOUR)} IST (")
    assert ask()["at"] == f"{timezone.now() - 2 * HOUR:%FT%T}Z"
    for fields in ({"time_zone": "Mars"}, {"at": "03/04/2026"}):
        [error] = ask(**fields)["errors"]
        assert (error["code"], error["attr"]) == ("invalid_time", *fields)
    assert not Operation.objects.filter(kind="restore_in_place").exists()
