"""Whole rehearsals that record reads, with workers and a job."""

import signal
from contextlib import suppress

import psutil
import pymongo
import pytest

from tests.fixtures.stack import BRISK
from tests.support.backups import backups_of, data_of, job_of, succeeded, work_left
from tests.support.databases import Hosted
from tests.support.rehearsals import BY_NULL, VALUE, fill_legacy, holds_value, settings_of
from tests.support.rolls import Following
from tests.support.stack import Stack
from tests.support.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.slow]


def state_of(hosted, namespace):
    """Each member's profiling level, and whether its system.profile holds the value."""
    found = []
    for server in hosted.servers:
        with server.client() as client:
            found.append((settings_of(client[namespace])[0], holds_value(client[namespace])))
    return found


def begin(hosted, data, version, seconds):
    """Starts a rehearsal, and returns once it has recorded the value."""
    rehearsal = Following(
        hosted, hosted.post("rehearse", version=version, record_reads=True, record_seconds=seconds)
    )
    rehearsal.until_waiting("are recorded")
    until(lambda: data.legacy.find_one({"email": VALUE}) or (2, True) in state_of(hosted, data.name))
    return rehearsal


def files_with_value(stack):
    """Apart from the members' own data files, whose journal and free space keep what was deleted."""
    own = [path for path in stack.home.rglob("*") if path.is_file() and not path.is_symlink()]
    kept = [path for path in own if path.suffix != ".wt" and "journal" not in path.parts]
    return [path for path in kept if path.exists() and VALUE.encode() in path.read_bytes()]


def test_a_rehearsal_finds_null_on_undefined_and_forgets_the_values(stack):
    with Hosted.create(stack, members=[{}, {}]) as hosted, data_of(hosted) as data:
        fill_legacy(data.legacy)
        for server in hosted.servers:
            server.ask({"profile": -1, "slowms": 50_000})
        rehearsal = begin(hosted, data, "8.0.23", 8)
        list(data.legacy.with_options(read_preference=pymongo.ReadPreference.SECONDARY).find({"f": None}))
        operation = rehearsal.end()
        assert operation["state"] == "succeeded", operation["reason"]
        reads = operation["result"]["reads"]
        assert [(found["shape"], found["differs"]) for found in reads["differences"]] == [
            (BY_NULL, ["result"])
        ]
        assert operation["reason"].startswith("1 of 2 query shapes differs after the change.")
        assert state_of(hosted, data.name) == [(0, False)] * 2
        until(lambda: work_left(stack) == [])
        assert VALUE not in str(operation)
        assert files_with_value(stack) == []


def test_an_idle_application_is_not_declared_safe(stack):
    with Hosted.create(stack, plan="single") as hosted:
        operation = hosted.run("rehearse", version="7.0.34", record_reads=True, record_seconds=5)
        assert operation["result"]["reads"]["verdict"] == "nothing_recorded", operation["reason"]
        assert operation["reason"].startswith("No read was recorded in 5 s")


def test_the_profiler_is_returned_after_a_cancel_and_after_its_job_is_killed(stack):
    endings = {
        "cancelled": lambda rehearsal: rehearsal.ask("cancel"),
        "failed": lambda rehearsal: job_of(stack, rehearsal.id).process.send(signal.SIGKILL),
    }
    with Hosted.create(stack, plan="single") as hosted, data_of(hosted) as data:
        for state, end in endings.items():
            rehearsal = begin(hosted, data, "8.0.23", 600)
            end(rehearsal)
            assert rehearsal.end()["state"] == state
            assert state_of(hosted, data.name) == [(0, False)]
            assert not job_of(stack, rehearsal.id).folder.exists()


def test_a_backup_ends_the_recording_and_waits_for_its_erasure(stack):
    with Hosted.create(stack, plan="single") as hosted, data_of(hosted) as data:
        rehearsal = begin(hosted, data, "7.0.34", 600)
        job = job_of(stack, rehearsal.id).process
        job.send(signal.SIGSTOP)
        try:
            backup = Following(hosted, stack.api.post(f"databases/{hosted.id}/backups/"))
            backup.until_waiting("erasing the reads")
        finally:
            job.send(signal.SIGCONT)
        assert backup.end()["state"] == "succeeded"
        assert "ended early" in rehearsal.end()["result"]["reads"]["notes"][0]


def test_a_delete_erases_the_recording_before_its_last_backup():
    with Stack(BRISK | {"CHANGEOVER_LAST_BACKUP_DAYS": 7}) as stack:
        hosted = Hosted.create(stack, plan="single")
        with data_of(hosted) as data:
            fill_legacy(data.legacy)
            begin(hosted, data, "7.0.34", 600)
        stack.wait(stack.api.delete(f"databases/{hosted.id}/"))
        [last] = [backup for backup in backups_of(hosted) if backup["occasion"] == "before_delete"]
        body = {"backup": last["id"], "name": "undeleted"}
        restored = succeeded(stack, stack.api.post(f"databases/{hosted.id}/restore/", json=body))
        assert state_of(Hosted(stack, restored["database"], restored["deployment"]), data.name) == [
            (0, False)
        ]


def test_the_profiler_is_returned_on_time_while_the_control_plane_is_dead():
    with Stack(BRISK) as stack:
        hosted = Hosted.create(stack, plan="single")
        with data_of(hosted) as data:
            fill_legacy(data.legacy)
            rehearsal = begin(hosted, data, "7.0.34", 8)
            for process in stack.control_plane():
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            until(lambda: state_of(hosted, data.name) == [(0, False)])
        stack.start()
        operation = rehearsal.end()
        assert operation["result"]["reads"]["verdict"] == "same", operation["reason"]
