"""Resumes a member's checkpoints if the job that paused them dies or hangs, without the control plane.

The journal grows for as long as they are paused, so a separate process stands by.
"""

import json
import os
import select
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from pymongo.errors import PyMongoError

from provisioning.drivers import checkpoints
from provisioning.drivers.connections import Endpoint

START_SECONDS = 60
RETRY_SECONDS = 0.2
# For how long it keeps asking a member that runs but does not answer.
PATIENCE_SECONDS = 3600
ALIVE, DISMISSED = b".", b"!"


@contextmanager
def standing_by(member: Endpoint, usual_seconds: float, silence: float) -> Iterator[Callable[[], None]]:
    """Resumes checkpoints when the block ends, this process dies, or it gives no sign for `silence` seconds.

    It yields the function that gives the sign.
    """
    command = [sys.executable, "-m", __name__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True) as starter:
        pipe = starter.stdin
        assert pipe

        def send(sign: bytes) -> None:
            with suppress(BrokenPipeError):
                pipe.write(sign)

        send(json.dumps([member.address, member.login, usual_seconds, silence]).encode() + b"\n")
        with suppress(subprocess.TimeoutExpired):
            starter.wait(START_SECONDS)
        if starter.returncode != 0:
            starter.kill()
            raise OSError("the process that guards the member's checkpoints did not start")
        try:
            yield lambda: send(ALIVE)
        finally:
            # If this fails, the guard goes on trying.
            with suppress(PyMongoError):
                checkpoints.resume(member, usual_seconds)
                send(DISMISSED)


def _guard() -> None:
    address, login, usual_seconds, silence = json.loads(sys.stdin.readline())
    # The guard is then no child of the job, and outlives a kill of the job's whole tree.
    if os.fork():
        os._exit(0)
    while select.select([0], [], [], silence)[0] and (sign := os.read(0, 1)):
        if sign == DISMISSED:
            return
    member, deadline = Endpoint(address, tuple(map(tuple, login))), time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        # Also before the first try: the job's request for the pause may still be on its way.
        time.sleep(RETRY_SECONDS)
        with suppress(PyMongoError):
            checkpoints.resume(member, usual_seconds)
            return


if __name__ == "__main__":
    _guard()
