"""Releases a member's write lock if the job that took it dies or hangs, with no help from the control plane.

MongoDB's lock has no timeout, so a separate process stands by while the lock is held.
"""

import json
import os
import select
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pymongo.errors import PyMongoError

from provisioning.drivers import write_lock
from provisioning.drivers.connections import Endpoint

START_SECONDS = 60
RETRY_SECONDS = 0.2
# For how long it keeps asking a member that runs but does not answer.
PATIENCE_SECONDS = 3600
DISMISSED = "released\n"


@contextmanager
def standing_by(member: Endpoint, seconds: float) -> Iterator[None]:
    """Unlocks `member` after `seconds`, or as soon as this process dies inside the block.

    A block that ends without an error has unlocked it.
    """
    command = [sys.executable, "-m", __name__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True, start_new_session=True) as starter:
        assert starter.stdin
        print(json.dumps([member.address, member.login, seconds]), file=starter.stdin, flush=True)
        with suppress(subprocess.TimeoutExpired):
            starter.wait(START_SECONDS)
        if starter.returncode != 0:
            starter.kill()
            raise OSError("the process that guards the write lock did not start")
        yield
        with suppress(BrokenPipeError):
            os.write(starter.stdin.fileno(), DISMISSED.encode())


def _guard() -> None:
    address, login, seconds = json.loads(sys.stdin.readline())
    # The guard is then no child of the job, and outlives a kill of the job's whole tree.
    if os.fork():
        os._exit(0)
    if select.select([sys.stdin], [], [], seconds)[0] and sys.stdin.readline() == DISMISSED:
        return
    member, deadline = Endpoint(address, tuple(map(tuple, login))), time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        # Also before the first try: the job's request for the lock may still be on its way.
        time.sleep(RETRY_SECONDS)
        with suppress(PyMongoError, write_lock.StillLocking):
            write_lock.unlock(member)
            return


if __name__ == "__main__":
    _guard()
