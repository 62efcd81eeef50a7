"""What follows a crash, on rows. test_with_servers.py crashes a real member."""

import pytest
from django.utils import timezone

from alerts import conditions
from alerts.links import way_back
from alerts.models import Alert
from controlplane.accounts.events import record_event
from fleet.campaigns import patches
from fleet.models import Campaign, ChangeWatch, Maintenance
from provisioning.models import Deployment, Member, Operation, Version
from tests.support.rows.databases import make_database
from tests.support.rows.pages import url, words
from tests.support.watches import FATAL, begin_change, crash, look_after, succeed, watch_of


@pytest.fixture
def database(team, time_machine):
    time_machine.move_to("2031-03-04T09:40Z")
    return make_database(team)


def open_alerts():
    conditions.evaluate()
    about_versions = Alert.objects.open().filter(kind__startswith="version_")
    return list(about_versions.values_list("kind", "severity"))


def test_a_crash_goes_back_once_and_a_crash_after_that_only_alerts(database, viewer, browse_as, api_as):
    change = succeed(begin_change(database))
    crash(database)
    crash(database)
    revert = Operation.objects.unfinished().get()
    assert (revert.params["version"], revert.params["repairing"], revert.requested_by) == (
        "7.0.34",
        True,
        None,
    )
    answer = api_as(viewer).get(f"/api/v1/operations/{change.pk}/verdict/").json()
    assert (answer["verdict"], answer["revert"]) == ("crashed", str(revert.pk))
    assert f"crashed on 8.0.23: {FATAL}" in words(browse_as(viewer).get(url("operation", change)), "after")
    succeed(revert)
    assert open_alerts() == [("version_regressed", "warning")]

    crash(database)
    assert not Operation.objects.unfinished().exists()
    assert "was itself a downgrade or a revert" in watch_of(revert).summary
    assert ("version_crashed", "critical") in open_alerts()


def test_a_crash_after_a_downgrade_by_hand_does_not_upgrade_again(database):
    succeed(begin_change(database))
    back = succeed(begin_change(database, "7.0.34"))
    crash(database)
    assert (watch_of(back).verdict, Operation.objects.unfinished().count()) == ("crashed", 0)


def test_after_a_finalize_it_alerts_and_offers_no_way_back(database, member, browse_as):
    change = succeed(begin_change(database))
    Deployment.objects.update(fcv="8.0")
    crash(database)
    assert (Operation.objects.unfinished().count(), open_alerts()) == (0, [("version_crashed", "critical")])
    page = browse_as(member).get(url("operation", change))
    assert "could not revert the change" in words(page, "after")
    assert 'id="go-back"' not in page.text


@pytest.mark.parametrize("obstacle", ["withdrawn", "FCV is being raised"])
def test_it_never_goes_back_to_a_version_that_is_withdrawn_or_may_not_start(obstacle, database):
    change = succeed(begin_change(database))
    if obstacle == "withdrawn":
        Version.objects.filter(version="7.0.34").update(channel="withdrawn")
    else:
        Deployment.objects.update(attempted_fcv="8.0")
    crash(database)
    assert (Operation.objects.unfinished().count(), obstacle in watch_of(change).summary) == (0, True)
    assert ("version_crashed", "critical") in open_alerts()


def test_a_kill_for_memory_is_a_regression_and_holds_a_canary(database, time_machine):
    change = succeed(begin_change(database))
    time_machine.shift(5)
    Member.objects.filter(pk=Member.objects.last().pk).update(killed_at=timezone.now())
    look_after(time_machine, 60)
    watch = watch_of(change)
    assert (watch.verdict, watch.has_passed(30), watch.revert) == ("regressed", False, None)
    assert watch.summary == f"{Member.objects.last()} ran out of memory and was killed."


def test_a_change_back_that_fails_is_not_repeated_and_turns_the_alert_critical(database, time_machine):
    succeed(begin_change(database))
    crash(database)
    Operation.objects.unfinished().update(state="rolled_back")
    crash(database)
    look_after(time_machine, 120)
    assert (Operation.objects.unfinished().count(), open_alerts()) == (0, [("version_crashed", "critical")])


@pytest.mark.parametrize(
    "cause", ["too late", "other options", "options since", "a later change", "turned off"]
)
def test_a_crash_that_is_not_the_changes_leaves_the_version_alone(cause, database, time_machine, settings):
    if cause == "turned off":
        settings.AFTER_CHANGE_SECONDS = 0
    succeed(begin_change(database))
    if cause == "too late":
        look_after(time_machine, 601)
    elif cause == "other options":
        Member.objects.update(wanted_options={"net.maxIncomingConnections": 5})
    elif cause == "options since":
        Member.objects.update(wanted_options={"net.maxIncomingConnections": 5})
        Deployment.objects.update(options={"net.maxIncomingConnections": 5})
    elif cause == "a later change":
        begin_change(database, "8.3.7")
    crash(database)
    assert not ChangeWatch.objects.exclude(crash="").exists()
    assert not Operation.objects.filter(state="queued").exists()


def test_a_later_change_interrupts_the_watch_and_one_that_fails_leaves_none(database, viewer, api_as):
    first = succeed(begin_change(database))
    failed = begin_change(database, "8.3.7")
    Operation.objects.filter(pk=failed.pk).update(state="rolled_back")
    record_event(failed, "operation.rolled_back", "It was rolled back.")
    assert [watch.verdict for watch in ChangeWatch.objects.all()] == ["watching"]
    assert api_as(viewer).get(f"/api/v1/operations/{failed.pk}/verdict/").json()["verdict"] == "not_watched"
    succeed(begin_change(database, "7.0.34"))
    assert watch_of(first).verdict == "interrupted"


def test_members_that_cannot_be_read_are_not_called_healthy(database, time_machine):
    change = succeed(begin_change(database))
    look_after(time_machine, 300)
    assert not watch_of(change).has_passed(30)
    look_after(time_machine, 300)
    assert (watch_of(change).verdict, watch_of(change).due_at) == ("not_measured", None)


def test_auto_patch_never_brings_back_a_version_that_crashed(database):
    Deployment.objects.update(version="6.0.12", fcv="6.0")
    database.deployment.refresh_from_db()
    Maintenance.objects.create(deployment=database.deployment, auto_patch=True)
    succeed(begin_change(database, "6.0.16"))
    crash(database)
    succeed(Operation.objects.unfinished().get())
    Deployment.objects.update(previous_version="")
    patches.start_due()
    assert not Campaign.objects.exists()
    ChangeWatch.objects.all().delete()
    patches.start_due()
    assert Campaign.objects.get().version == "6.0.16"


@pytest.mark.parametrize("obstacle", ["going back already", "withdrawn"])
def test_no_way_back_is_offered_that_would_be_refused(obstacle, database):
    succeed(begin_change(database))
    database.deployment.refresh_from_db()
    assert way_back(database).label == "Go back to 7.0.34"
    if obstacle == "withdrawn":
        Version.objects.filter(version="7.0.34").update(channel="withdrawn")
    else:
        crash(database)
    assert way_back(database) is None


def test_a_change_back_does_not_blame_its_members_for_having_no_figures(database, time_machine):
    succeed(begin_change(database))
    crash(database)
    revert = succeed(Operation.objects.unfinished().get())
    look_after(time_machine, 600)
    assert watch_of(revert).summary.endswith("has no earlier figures to compare.")
