"""A process that undoes what a job did to a member if the job dies or hangs, without the control plane."""

import json
import os
import select
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import TypeVar

from pymongo.errors import PyMongoError

from provisioning.drivers.connections import Endpoint

T = TypeVar("T", float, str)

START_SECONDS = 60
RETRY_SECONDS = 0.2
# For how long it keeps asking a member that runs but does not answer.
PATIENCE_SECONDS = 3600
ALIVE, DISMISSED = b".", b"!"


@contextmanager
def standing_by(
    undo: Callable[[Endpoint, T], None], member: Endpoint, detail: T, silence: float, fds: Sequence[int] = ()
) -> Iterator[Callable[[], None]]:
    """Calls `undo` when the block ends, this process dies, or no sign follows another for `silence` seconds.

    It yields the function that gives the sign. The guard keeps `fds` open for as long as it lives.
    """
    command = [sys.executable, "-m", __name__]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True, pass_fds=fds
    ) as starter:
        pipe = starter.stdin
        assert pipe

        def send(sign: bytes) -> None:
            with suppress(BrokenPipeError):
                pipe.write(sign)

        orders = [undo.__module__, undo.__name__, member.address, member.login, detail, silence]
        send(json.dumps(orders).encode() + b"\n")
        with suppress(subprocess.TimeoutExpired):
            starter.wait(START_SECONDS)
        if starter.returncode != 0:
            starter.kill()
            raise OSError("the process that guards the member did not start")
        try:
            yield lambda: send(ALIVE)
        finally:
            # If this fails, the guard goes on trying.
            with suppress(PyMongoError):
                undo(member, detail)
                send(DISMISSED)


def _guard() -> None:
    module, name, address, login, detail, silence = json.loads(sys.stdin.readline())
    undo, timeout = getattr(import_module(module), name), None
    # The guard is then no child of the job, and outlives a kill of the job's whole tree.
    if os.fork():
        os._exit(0)
    while select.select([0], [], [], timeout)[0] and (sign := os.read(0, 1)):
        if sign == DISMISSED:
            return
        timeout = silence
    member, deadline = Endpoint(address, tuple(map(tuple, login))), time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        # Also before the first try: the job's request may still be on its way.
        time.sleep(RETRY_SECONDS)
        with suppress(PyMongoError):
            undo(member, detail)
            return


if __name__ == "__main__":
    _guard()
