"""The guard alone, on a real server, with a stand-in for the job that pauses checkpoints."""

import pickle
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from unittest import mock

import pytest
from pymongo.errors import ConnectionFailure

from provisioning.backups.jobs import checkpoint_guard
from provisioning.drivers import checkpoints, guard
from provisioning.drivers.connections import Access, Endpoint, command
from tests.support.processes import free_port
from tests.support.stack import CHECKOUT
from tests.support.waiting import until

pytestmark = pytest.mark.real

PAUSE = """
import pickle, sys, time
from provisioning.drivers import checkpoints
from provisioning.backups.jobs import checkpoint_guard
member, silence = pickle.load(sys.stdin.buffer)
with checkpoint_guard.standing_by(member, 45, silence):
    checkpoints.pause(member)
    print("paused", flush=True)
    time.sleep(600)
"""


@pytest.fixture
def member(lone_server):
    endpoint = Access(lone_server.key, "").member(lone_server.members[0].address)
    yield endpoint
    checkpoints.resume(endpoint, checkpoints.USUAL_SECONDS)


def interval(member):
    return command(member, {"getParameter": 1, "syncdelay": 1})["syncdelay"]


@contextmanager
def pausing_job(member, silence):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", PAUSE], cwd=CHECKOUT, **pipes) as job:
        try:
            job.stdin.write(pickle.dumps((member, silence)))
            job.stdin.flush()
            assert job.stdout.readline() == b"paused\n"
            yield job
        finally:
            job.kill()


def test_checkpoints_resume_when_the_job_is_killed(member):
    with pausing_job(member, 600):
        assert interval(member) == 0
    until(lambda: interval(member) == 45, timeout=20)


@pytest.mark.slow
def test_checkpoints_resume_when_the_job_hangs(member):
    with pausing_job(member, 5) as job:
        assert interval(member) == 0
        until(lambda: interval(member) == 45, timeout=20)
        assert job.poll() is None


@pytest.mark.slow
def test_a_job_that_gives_signs_may_take_any_time_and_its_guard_leaves_a_later_pause_alone(member):
    with checkpoint_guard.standing_by(member, 45, 2) as keepalive:
        checkpoints.pause(member)
        for _ in range(25):
            keepalive()
            time.sleep(0.2)
        assert interval(member) == 0
    assert interval(member) == 45
    checkpoints.pause(member)
    time.sleep(5 * guard.RETRY_SECONDS)
    assert interval(member) == 0


def test_only_a_closed_port_counts_as_resumed():
    checkpoints.resume(Endpoint(f"127.0.0.1:{free_port()}"), 60)
    # With its queue full, it neither accepts nor refuses.
    with (
        socket.create_server(("127.0.0.1", 0), backlog=0) as stalled,
        socket.create_connection(stalled.getsockname()),
    ):
        address = "{}:{}".format(*stalled.getsockname())
        with pytest.raises(ConnectionFailure), mock.patch.object(checkpoints, "RESUME_SECONDS", 0.3):
            checkpoints.resume(Endpoint(address), 60)
