"""The guard alone, on a real server, with a stand-in for the job that takes the lock."""

import pickle
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from provisioning.backups.jobs import lock_guard
from provisioning.drivers import write_lock
from provisioning.drivers.connections import Endpoint, command
from tests.support.stack import CHECKOUT
from tests.support.waiting import until

pytestmark = pytest.mark.real

HOLD_THE_LOCK = """
import pickle, sys, time
from provisioning.drivers import write_lock
from provisioning.backups.jobs import lock_guard
member, seconds = pickle.load(sys.stdin.buffer)
with lock_guard.standing_by(member, seconds):
    write_lock.lock(member, 60)
    print("locked", flush=True)
    time.sleep(600)
"""


@pytest.fixture
def member(lone_server):
    endpoint = Endpoint.of_member(lone_server.members[0].address, lone_server.key)
    yield endpoint
    write_lock.unlock(endpoint)


def is_locked(member):
    return bool(command(member, {"currentOp": 1}).get("fsyncLock"))


@contextmanager
def job_with_the_lock(member, seconds):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD_THE_LOCK], cwd=CHECKOUT, **pipes) as job:
        try:
            job.stdin.write(pickle.dumps((member, seconds)))
            job.stdin.flush()
            assert job.stdout.readline() == b"locked\n"
            yield job
        finally:
            job.kill()


def test_a_killed_job_leaves_no_lock(member):
    with job_with_the_lock(member, 600):
        assert is_locked(member)
    until(lambda: not is_locked(member), timeout=20)


@pytest.mark.slow
def test_a_job_that_hangs_loses_its_lock_at_the_limit(member):
    with job_with_the_lock(member, 5) as job:
        assert is_locked(member)
        until(lambda: not is_locked(member), timeout=20)
        assert job.poll() is None


@pytest.mark.slow
def test_a_guard_that_is_dismissed_leaves_a_later_lock_alone(member):
    with lock_guard.standing_by(member, 600):
        pass
    write_lock.lock(member, 60)
    time.sleep(5 * lock_guard.RETRY_SECONDS)
    assert is_locked(member)
