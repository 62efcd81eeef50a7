import signal

import pymongo
import pytest
from pymongo.errors import OperationFailure

from tests.fixtures.stack import BRISK
from tests.support import journals
from tests.support.backups import (
    back_up,
    backed_up_with_expired_documents,
    backups_of,
    data_of,
    made_by,
    moment,
    succeeded,
    work_left,
)
from tests.support.crashes import killed_at
from tests.support.databases import Hosted, timeline
from tests.support.rolls import Following
from tests.support.sabotage import sabotaged
from tests.support.stack import Stack
from tests.support.waiting import until

pytestmark = pytest.mark.real


def ask(hosted, **body):
    return hosted.api.post(f"databases/{hosted.id}/restore-in-place/", json=body)


def restore_in_place(hosted, **body):
    operation = succeeded(hosted.stack, ask(hosted, **body))
    print(timeline(operation))
    return operation


def insert(hosted, *ids):
    with data_of(hosted) as data:
        data.orders.insert_many({"_id": each} for each in ids)


def orders(hosted):
    with data_of(hosted) as data:
        return sorted(data.orders.distinct("_id"))


def leftovers(hosted):
    return [*hosted.stack.home.glob("members/*/replaced-*"), *work_left(hosted.stack)]


def assert_each_write_is_in_one_place(reports, old, new):
    for name, report in reports.items():
        assert report.errors == []
        before, after = old[name], new[name]
        assert before == list(range(1, len(before) + 1))
        assert after == list(range(after[0], after[-1] + 1))
        # The one write in flight may be in both, unacknowledged by the old set.
        assert after[0] - before[-1] in (0, 1)
        assert after[-1] >= max(report.acknowledged("write"))


def test_a_running_application_carries_on_and_the_restore_can_be_undone(host, tmp_path):
    hosted = host("8.0.23")
    insert(hosted, 1)
    backup, uri, config = back_up(hosted)["id"], hosted.uri, hosted.config
    insert(hosted, 2)
    late_user = hosted.api.post(
        f"databases/{hosted.id}/users/", json={"name": "late", "rights": "read"}
    ).json()
    with journals.writing(uri, tmp_path) as reports:
        operation = restore_in_place(hosted, backup=backup)
    new = journals.stored(hosted)
    assert (orders(hosted), hosted.uri) == ([1], uri)
    assert hosted.config | {"settings": 0} == config | {"settings": 0}
    assert hosted.config["settings"]["heartbeatIntervalMillis"] == 2000
    with pymongo.MongoClient(late_user["uri"]) as client:
        assert client.get_default_database().orders.count_documents({}) == 1

    restore_in_place(hosted, backup=operation["result"]["backup"])
    assert orders(hosted) == [1, 2]
    assert_each_write_is_in_one_place(reports, journals.stored(hosted), new)
    assert not list(hosted.stack.home.glob("members/*/replaced-*"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("version", "fields"),
    [
        ("6.0.16", {"members": [{}, {"priority": 2}, {}]}),
        ("7.0.34", {"members": [{}, {}, {"arbiterOnly": True}]}),
        ("8.0.23", {"members": [{}, {}, {}, {"votes": 0, "secondaryDelaySecs": 3600}]}),
        ("8.0.23", {"members": [{}]}),
        ("8.3.7", {"tls": "required"}),
    ],
)
def test_both_drivers_carry_on_in_every_layout(host, tmp_path, version, fields):
    hosted = host(version, **fields)
    insert(hosted, 1)
    backup = back_up(hosted)["id"]
    insert(hosted, 2)
    members = hosted.config["members"]
    with journals.writing(hosted.uri, tmp_path, journals.with_node(tmp_path)) as reports:
        operation = restore_in_place(hosted, backup=backup)
    assert (orders(hosted), hosted.config["members"]) == ([1], members)
    with made_by(hosted, "restore", backup=operation["result"]["backup"], plan="single") as old:
        assert_each_write_is_in_one_place(reports, journals.stored(old), journals.stored(hosted))


@pytest.mark.slow
def test_to_a_time_and_then_to_times_on_either_side_of_the_switch(host):
    hosted = host("8.0.23")
    back_up(hosted)
    insert(hosted, 1)
    first = moment()
    insert(hosted, 2)
    discarded = moment()
    with data_of(hosted) as data, data.orders.watch() as stream:
        token = stream.resume_token
    restore_in_place(hosted, at=first)
    assert orders(hosted) == [1]
    with data_of(hosted) as data, pytest.raises(OperationFailure, match="resume point may no longer be"):
        data.orders.watch(resume_after=token).try_next()

    until(lambda: len(backups_of(hosted)) == 3)
    insert(hosted, 3)
    for at, expected in ((moment(), [1, 3]), (discarded, [1, 2])):
        with made_by(hosted, "restore", at=at, plan="single") as copy:
            assert orders(copy) == expected
    assert not hosted.api.get("events/", params={"database": hosted.id, "kind": "backup.hole"}).json()[
        "results"
    ]


@pytest.mark.slow
def test_a_standalone_goes_back_to_the_series_of_its_backup_with_expiry_paused(host):
    hosted = host(plan="single")
    backup = backed_up_with_expired_documents(hosted)
    assert hosted.change("8.0")["state"] == hosted.run("finalize-version")["state"] == "succeeded"
    insert(hosted, 2)
    operation = restore_in_place(hosted, backup=backup)
    assert (orders(hosted), hosted.versions, hosted.deployment["fcv"]) == ([], ["7.0.34"], "7.0")
    assert "TTL expiry is paused" in operation["reason"]
    assert not hosted.primary.ask({"getParameter": 1, "ttlMonitorEnabled": 1})["ttlMonitorEnabled"]
    restore_in_place(hosted, backup=operation["result"]["backup"])
    assert (orders(hosted), hosted.versions) == ([2], ["8.0.23"])


@pytest.mark.slow
def test_a_cancel_before_the_switch_changes_nothing(host):
    hosted = host(plan="single")
    backup, process = back_up(hosted)["id"], hosted.primary.process
    insert(hosted, 1)
    restore = Following(hosted, ask(hosted, backup=backup))
    restore.until_waiting("on the copy")
    restore.ask("cancel")
    assert (restore.end()["state"], orders(hosted), hosted.primary.process) == ("cancelled", [1], process)


@pytest.mark.slow
@pytest.mark.parametrize("plan", ["single", "production"])
def test_new_members_that_do_not_start_give_way_to_the_old(plan):
    with Stack(BRISK, ["7.0.34", "8.0.23"]) as stack:
        hosted = Hosted.create(stack, plan=plan)
        backup = back_up(hosted)["id"]
        assert hosted.change("8.0")["state"] == "succeeded"
        insert(hosted, 1)
        with sabotaged("7.0.34", hosted.servers, "exits"):
            operation = stack.wait(ask(hosted, backup=backup), timeout=400)
        assert operation["state"] == "rolled_back", timeline(operation)
        hosted.await_healthy()
        assert (orders(hosted), {*hosted.versions}) == ([1], {"8.0.23"})


@pytest.mark.slow
def test_a_set_without_a_primary_can_be_restored(host):
    hosted = host()
    insert(hosted, 1)
    backup = back_up(hosted)["id"]
    insert(hosted, 2)
    for server in hosted.secondaries:
        server.ask({"replSetFreeze": 600})
    hosted.primary.ask({"replSetStepDown": 600, "force": True})
    restore_in_place(hosted, backup=backup)
    assert orders(hosted) == [1]


@pytest.mark.slow
def test_the_switch_finishes_without_the_control_plane(tmp_path):
    with Stack(BRISK, ["8.0.23"]) as stack:
        hosted = Hosted.create(stack, "8.0.23")
        backup, uri, old = back_up(hosted)["id"], hosted.uri, hosted.primary.process
        insert(hosted, 1)
        with journals.writing(uri, tmp_path) as reports:
            restore = Following(hosted, ask(hosted, backup=backup))
            assert old.ends_within(200)
            stack.stop(signal.SIGKILL)
        with pymongo.MongoClient(uri) as client:
            assert (client.get_default_database().orders.count_documents({}), reports["python"].errors) == (
                0,
                [],
            )
        stack.start()
        assert restore.end()["state"] == "succeeded"


@pytest.mark.slow
def test_the_worker_is_killed_at_every_step(tmp_path):
    settings = BRISK | {"DJANGO_SETTINGS_MODULE": "tests.support.crash_points", "CHANGEOVER_LEASE_SECONDS": 2}
    with Stack(settings, ["8.0.23"]) as stack:
        hosted = Hosted.create(stack, "8.0.23")
        backup = back_up(hosted)["id"]
        insert(hosted, 1)
        with (
            journals.writing(hosted.uri, tmp_path) as reports,
            killed_at(stack, ["waiting", "after"]) as steps,
        ):
            operation = stack.wait(ask(hosted, backup=backup), timeout=1500)
        assert operation["state"] == "succeeded", timeline(operation)
        assert steps >= {"switch_copy_identity", "switch_commit", "switch_swap", "switch_remove_old"}
        assert (orders(hosted), leftovers(hosted)) == ([], [])
        with made_by(hosted, "restore", backup=operation["result"]["backup"], plan="single") as old:
            assert_each_write_is_in_one_place(reports, journals.stored(old), journals.stored(hosted))
