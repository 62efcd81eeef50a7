"""Backups and restores through the API, and what the servers say of them."""

import signal
import time
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pymongo

from controlplane.home import Home
from provisioning.drivers.jobs import Job
from tests.support.databases import Hosted, timeline
from tests.support.rolls import Following
from tests.support.waiting import until

HOUR = 3600
EXPIRING = ("readings", "sessions")


def succeeded(stack, response):
    operation = stack.wait(response, timeout=600)
    assert operation["state"] == "succeeded", timeline(operation)
    return operation


def back_up(hosted):
    operation = succeeded(hosted.stack, hosted.api.post(f"databases/{hosted.id}/backups/"))
    return hosted.api.get(f"backups/{operation['result']['backup']}/").json()


def backups_of(hosted):
    return hosted.api.get(f"databases/{hosted.id}/backups/").json()["results"]


def window_of(hosted):
    return hosted.api.get(f"databases/{hosted.id}/restore-window/").json()


def ask_for(source, action, **body):
    return source.api.post(f"databases/{source.id}/{action}/", json={"name": uuid.uuid4().hex[:12]} | body)


@contextmanager
def made_by(source, action, **body):
    """The new database of a restore or a clone."""
    operation = source.stack.wait(ask_for(source, action, **body), timeout=600)
    print(timeline(operation))
    with Hosted(source.stack, operation["database"], operation["deployment"], source.api) as made:
        assert operation["state"] == "succeeded", operation["reason"]
        yield made


@contextmanager
def data_of(hosted):
    with pymongo.MongoClient(hosted.uri, timeoutMS=120_000) as client:
        yield client.get_default_database()


def moment():
    """Clear of the writes before and after it, whose times are in milliseconds."""
    time.sleep(0.01)
    now = datetime.now(UTC).isoformat()
    time.sleep(0.01)
    return now


def has_paused_checkpoints(server):
    return server.ask({"getParameter": 1, "syncdelay": 1})["syncdelay"] == 0


def stored_files(stack, pattern):
    return sorted(stack.home.glob(f"private/backups/{pattern}"))


def job_of(stack, operation_id):
    """Its process and what it reports."""
    return Job(Home(stack.home).jobs / f"work-{operation_id}")


def work_left(stack):
    return [*stack.home.glob("private/jobs/work-*"), *stack.home.glob("members/work-*")]


def make_ttls(data):
    """As an application does at every start."""
    data.sessions.create_index("at", expireAfterSeconds=HOUR)


def backed_up_with_expired_documents(hosted):
    hosted.primary.ask({"setParameter": 1, "ttlMonitorEnabled": False})
    now = datetime.now(UTC)
    with data_of(hosted) as data:
        make_ttls(data)
        data.create_collection("readings", timeseries={"timeField": "at"}, expireAfterSeconds=HOUR)
        for name in EXPIRING:
            data[name].insert_many([{"at": now - timedelta(days=2)}, {"at": now}])
    return back_up(hosted)["id"]


def caught_reading(hosted):
    """Starts a backup, and freezes its job while a member's checkpoints are paused."""
    for _ in range(5):
        backup = Following(hosted, hosted.api.post(f"databases/{hosted.id}/backups/"))
        job = job_of(hosted.stack, backup.id)
        until(lambda job=job: job.progress.get("stages"), interval=0.005)
        source = hosted.server(job.args["address"])
        with source.client() as client:
            until(
                lambda job=job: (
                    not client.admin.command("getParameter", syncdelay=1)["syncdelay"]
                    or len(job.progress["stages"]) > 1
                ),
                interval=0,
            )
        job.process.send(signal.SIGSTOP)
        if has_paused_checkpoints(source):
            return backup, job.process, source
        job.process.send(signal.SIGCONT)
        backup.end()
    raise AssertionError("Its checkpoints were never paused for long enough.")
