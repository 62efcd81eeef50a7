"""Killed jobs, workers and members, other operations, and an oplog that is overwritten."""

import signal
from datetime import datetime

import psutil
import pytest

from controlplane.home import Home
from provisioning.drivers.jobs import Job
from tests.fixtures.stack import BRISK
from tests.support.backups import (
    ask_for,
    back_up,
    backups_of,
    caught_reading,
    data_of,
    has_paused_checkpoints,
    made_by,
    moment,
    stored_files,
    succeeded,
    window_of,
    work_left,
)
from tests.support.crashes import killed_at
from tests.support.databases import Hosted
from tests.support.membership import ask_to_remove, ended
from tests.support.processes import kill_all
from tests.support.stack import Stack
from tests.support.waiting import until
from tests.support.writer import Writer

pytestmark = pytest.mark.real
slow = pytest.mark.slow
# The server trims its oplog only up to its last checkpoint.
TINY_OPLOG = {"replication.oplogSizeMB": 2, "storage.syncPeriodSecs": 1}
_time = datetime.fromisoformat


def test_a_job_that_is_killed_leaves_no_checkpoints_paused_and_is_tried_again(host):
    hosted = host(plan="single")
    backup, process, source = caught_reading(hosted)
    process.send(signal.SIGKILL)
    operation = backup.end()
    assert (operation["state"], has_paused_checkpoints(source)) == ("succeeded", False)
    assert [step["state"] for step in operation["steps"] if step["name"] == "flush"] == ["failed", "done"]


@slow
def test_checkpoints_resume_when_the_job_and_the_control_plane_are_both_killed():
    with Stack(BRISK) as stack:
        hosted = Hosted.create(stack, plan="single")
        with data_of(hosted) as data:
            backup, process, source = caught_reading(hosted)
            job = psutil.Process(process.pid)
            kill_all([*stack.control_plane(), job, *job.children(recursive=True)])
            until(lambda: not has_paused_checkpoints(source), timeout=10)
            data.things.insert_one({})
        stack.start()
        assert backup.end()["state"] == "succeeded"


@slow
def test_a_backup_that_the_store_does_not_find_fails_its_drill_and_is_not_marked_damaged(host, stack):
    hosted = host(plan="single")
    backup = back_up(hosted)["id"]
    [folder] = stored_files(stack, f"{hosted.id}/repositories")
    elsewhere = folder.rename(folder.with_name("elsewhere"))
    assert "CHANGEOVER_BACKUP_BUCKET" in stack.wait(hosted.api.post(f"backups/{backup}/drill/"))["reason"]
    assert not hosted.api.get(f"backups/{backup}/").json()["is_damaged"]
    elsewhere.rename(folder)
    succeeded(stack, hosted.api.post(f"backups/{backup}/drill/"))


@slow
def test_a_cancel_resumes_checkpoints_and_lists_nothing(host, stack):
    hosted = host(plan="single")
    backup, _, source = caught_reading(hosted)
    backup.ask("cancel")
    assert (backup.end()["state"], has_paused_checkpoints(source), work_left(stack)) == (
        "cancelled",
        False,
        [],
    )
    assert backup.id not in [listed["operation"] for listed in backups_of(hosted)]


@slow
def test_a_copy_during_which_the_primary_is_lost_is_not_kept(host):
    hosted = host()
    primary = hosted.primary
    with Writer(hosted.uri) as writer:
        backup, process, source = caught_reading(hosted)
        primary.kill()
        process.send(signal.SIGCONT)
        operation = backup.end()
    assert (operation["state"], writer.lost, has_paused_checkpoints(source)) == ("succeeded", [], False)
    assert "failed" in [step["state"] for step in operation["steps"]]


@slow
def test_backups_and_changes_take_turns_and_what_cannot_be_undone_is_backed_up_first(host, stack):
    hosted = host(members=[{}])
    asked = [
        hosted.api.post(f"databases/{hosted.id}/backups/"),
        hosted.post("change-version", version="8.3.7", accept_irreversible=True),
        hosted.api.post(f"databases/{hosted.id}/backups/"),
    ]
    first, change, second = (succeeded(stack, response) for response in asked)
    assert first["finished_at"] <= change["started_at"] < change["finished_at"] <= second["started_at"]
    assert [(backup["occasion"], backup["version"], backup["fcv"]) for backup in backups_of(hosted)] == [
        ("requested", "8.3.7", "8.0"),
        ("before_change", "7.0.34", "7.0"),
        ("requested", "7.0.34", "7.0"),
    ]


@slow
def test_a_backup_and_a_restore_survive_a_worker_killed_after_every_step(crashing):
    with Hosted.create(crashing, members=[{}]) as hosted, data_of(hosted) as data:
        with killed_at(crashing, ["after", "waiting"]) as steps:
            back_up(hosted)
            data.things.insert_one({"_id": 1})
            with (
                made_by(hosted, "restore", at=moment(), plan="single") as restored,
                data_of(restored) as copy,
            ):
                assert copy.things.distinct("_id") == [1]
        assert steps >= {"backup_choose", "backup_copy", "backup_tidy", "restore_await_oplog", "restore_seed"}
        assert (len(backups_of(hosted)), has_paused_checkpoints(hosted.primary)) == (1, False)


@slow
def test_a_hole_is_shown_alerts_is_never_restored_across_and_ends_with_a_new_backup():
    with (
        Stack(BRISK) as stack,
        Hosted.create(stack, members=[{}], options=TINY_OPLOG) as hosted,
        data_of(hosted) as data,
    ):
        back_up(hosted)
        data.things.insert_one({"_id": "before"})
        before = moment()
        until(lambda: [s for s in window_of(hosted)["restorable"] if _time(s["end"]) > _time(before)])
        capturer = Job(Home(stack.home).jobs / "capture").process
        capturer.send(signal.SIGSTOP)
        data.things.insert_one({"_id": "lost"})
        inside = moment()
        with hosted.primary.client() as client:
            while client.local["oplog.rs"].find_one({"o._id": "lost"}):
                data.filler.replace_one({}, {"at": moment(), "bytes": bytes(2**19)}, upsert=True)
        capturer.send(signal.SIGKILL)

        [hole] = until(lambda: [hole for hole in window_of(hosted)["holes"] if hole["end"]], timeout=120)
        assert _time(hole["start"]) < _time(inside) < _time(hole["end"])
        until(lambda: [a for a in stack.api.get("alerts/").json()["results"] if a["kind"] == "oplog_hole"])
        assert ask_for(hosted, "restore", at=inside).json()["code"] == "outside_window"
        for at, found in ((before, ["before"]), (moment(), ["before", "lost"])):
            with made_by(hosted, "restore", at=at, plan="single") as restored, data_of(restored) as copy:
                assert copy.things.distinct("_id") == found


@slow
def test_replacing_the_only_member_leaves_no_hole():
    with (
        Stack(BRISK | {"CHANGEOVER_OPLOG_SLICE_SECONDS": 600}) as stack,
        Hosted.create(stack, members=[{}]) as hosted,
    ):
        [old], _ = hosted.servers, back_up(hosted)
        until(lambda: Job(Home(stack.home).jobs / "capture").process, timeout=60)
        with data_of(hosted) as data:
            data.things.insert_one({"_id": 1})
        at = moment()
        ended(hosted, hosted.post("members"))
        ended(hosted, ask_to_remove(hosted, old))
        with made_by(hosted, "restore", at=at, plan="single") as restored, data_of(restored) as copy:
            assert copy.things.distinct("_id") == [1]
