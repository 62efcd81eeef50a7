"""Pausing and resuming, judged by the servers."""

import shutil
import socket
import time

import pymongo
import pytest

from tests.fixtures.stack import BRISK
from tests.support.backups import back_up, backups_of, data_of, made_by, moment, succeeded, window_of
from tests.support.clusters import Cluster, small_plan
from tests.support.crashes import killed_at
from tests.support.databases import Hosted, timeline
from tests.support.servers import s3_server
from tests.support.stack import Stack
from tests.support.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.slow]


def ask(hosted, action, **body):
    operation = hosted.stack.wait(hosted.api.post(f"databases/{hosted.id}/{action}/", json=body), timeout=500)
    print(timeline(operation))
    return operation


def do(hosted, action, **body):
    operation = ask(hosted, action, **body)
    assert operation["state"] == "succeeded", operation["reason"]
    return operation


def state_of(hosted):
    return hosted.api.get(f"databases/{hosted.id}/").json().get("state")


def running(hosted):
    return [server.address for server in hosted.servers if server.process]


def ids_in(hosted):
    with data_of(hosted) as data:
        return sorted(data.things.distinct("_id"))


def write(hosted, name):
    with data_of(hosted) as data:
        data.things.insert_one({"_id": name})


def test_a_set_keeps_its_data_its_string_and_an_unbroken_restorable_period(host, stack):
    hosted = host("8.0.23", tls="required")
    back_up(hosted)
    uri, primary = hosted.uri, hosted.primary
    with data_of(hosted) as data:
        data.things.insert_one({"_id": "before"})
        before = moment()
        do(hosted, "pause", backup=False)
        time.sleep(7)  # Two rounds of automatic restarts.
        assert (state_of(hosted), running(hosted), hosted.uri) == ("paused", [], uri)
        with made_by(hosted, "restore", at=before, plan="single") as copy:
            assert ids_in(copy) == ["before"]
        assert do(hosted, "resume")["reason"] == ""
        # The application's own client.
        data.things.insert_one({"_id": "after"})
    assert (state_of(hosted), hosted.primary, len(running(hosted))) == ("ready", primary, 3)
    with made_by(hosted, "restore", at=moment(), plan="single") as copy:
        assert ids_in(copy) == ["after", "before"]
    assert len(window_of(hosted)["restorable"]) == 1
    assert hosted.api.get("alerts/", params={"database": hosted.id}).json()["results"] == []


def test_a_write_that_only_the_primary_has_survives(host):
    hosted = host("8.0.23")
    primary = hosted.primary
    with data_of(hosted) as data:
        for secondary in hosted.secondaries:
            secondary.ask({"fsync": 1, "lock": True})
        things = data.things.with_options(write_concern=pymongo.WriteConcern(w=1))
        things.insert_many([{"_id": number} for number in range(100)])
    for secondary in hosted.secondaries:
        secondary.kill()
    do(hosted, "pause", backup=False)
    do(hosted, "resume")
    assert (hosted.primary, len(ids_in(hosted))) == (primary, 100)


def test_a_standalone_is_backed_up_outlasts_a_reboot_and_waits_for_its_port():
    with Stack(BRISK | {"CHANGEOVER_MEMBER_DEADLINE_SECONDS": 20}) as stack:
        hosted = Hosted.create(stack, "7.0.34", "single")
        write(hosted, "before")
        do(hosted, "pause")
        assert len(backups_of(hosted)) == 1
        stack.down()
        stack.start()
        time.sleep(4)
        assert running(hosted) == []
        name, port = hosted.servers[0].address.split(":")
        with socket.create_server((name, int(port))):
            assert ask(hosted, "resume")["reason"].endswith(f"port of {name}:{port}. It is still paused.")
        assert state_of(hosted) == "paused"
        do(hosted, "resume")
        assert ids_in(hosted) == ["before"]
        assert hosted.api.get(f"databases/{hosted.id}/backup-policy/").json()["next_backup_at"]


def test_a_member_that_lost_its_files_meanwhile_is_not_started_empty(host):
    hosted = host("8.0.23")
    write(hosted, "before")
    lost = hosted.primary
    do(hosted, "pause", backup=False)
    shutil.rmtree(lost.folder / "data")
    assert f"{lost.address} has lost its files" in do(hosted, "resume")["reason"]
    assert (ids_in(hosted), lost.process) == (["before"], None)


def test_the_worker_may_die_after_any_step(crashing):
    hosted = Hosted.create(crashing, "8.0.23")
    write(hosted, "before")
    with killed_at(crashing, ["after"]) as steps:
        do(hosted, "pause", backup=False)
        assert running(hosted) == []
        do(hosted, "resume")
    assert {"pause_begin", "pause_stop", "pause_finish", "resume_start", "resume_finish"} <= steps
    assert (ids_in(hosted), len(running(hosted))) == (["before"], 3)


def test_a_cluster_is_paused_resumed_and_deleted_while_paused():
    with s3_server() as s3, Stack(BRISK | s3.env | {"CHANGEOVER_LAST_BACKUP_DAYS": 3}) as stack:
        hosted = Cluster.create(stack, "8.0.23", small_plan(stack))
        hosted.shard("things")
        with data_of(hosted) as data:
            data.things.insert_many([{"_id": number} for number in range(50)])
        do(hosted, "pause")
        assert running(hosted) == []
        assert do(hosted, "resume")["reason"] == ""
        assert (len(ids_in(hosted)), hosted.balancer_is_on) == (50, True)
        do(hosted, "pause", backup=False)
        s3.stop()
        failed = stack.wait(hosted.api.delete(f"databases/{hosted.id}/"), timeout=400)
        s3.start()
        assert "the database is still paused" in failed["reason"], timeline(failed)
        assert (state_of(hosted), running(hosted)) == ("paused", [])
        do(hosted, "resume")
        assert len(ids_in(hosted)) == 50
        do(hosted, "pause", backup=False)
        succeeded(stack, hosted.api.delete(f"databases/{hosted.id}/"))
        assert backups_of(hosted)[0]["occasion"] == "before_delete"


def test_a_paused_database_expires_and_its_last_backup_has_everything():
    with Stack(BRISK | {"CHANGEOVER_LAST_BACKUP_DAYS": 3}) as stack:
        hosted = Hosted.create(stack, "8.0.23", expires_in_minutes=30)
        write(hosted, "before")
        do(hosted, "pause", backup=False)
        hosted.api.patch(f"databases/{hosted.id}/", json={"expires_in_minutes": 1})
        until(lambda: state_of(hosted) is None, timeout=240)
        with made_by(hosted, "restore", backup=backups_of(hosted)[0]["id"], plan="single") as copy:
            assert ids_in(copy) == ["before"]
