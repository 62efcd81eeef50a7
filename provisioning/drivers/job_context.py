"""The `main` of a job that an operation follows: see workflows/jobs.py."""

import signal
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any

from controlplane.home import Home
from controlplane.refusals import Refusal
from provisioning.drivers.jobs import Job
from provisioning.drivers.mongod import Mongod
from provisioning.drivers.scratch import FilesRefused
from provisioning.drivers.unix_users import UnixUser


class Disturbed(Exception):
    """Something changed under the job. Another try may work."""


class Shift:
    """One run of a job."""

    def __init__(self, job: Job) -> None:
        self.job, self.orders, self.home = job, job.orders, Home.from_environment()
        self._stages: list[list[str]] = []

    def server(self, name: str) -> Mongod:
        return Mongod(self.home, name, UnixUser.for_members(self.home.secret("host.id")))

    @property
    def scratch(self) -> Mongod:
        """It is removed with the job."""
        return self.server(self.job.folder.name)

    def counter(self, verb: str, total_bytes: int) -> Callable[[int], None]:
        return lambda done: self.say(
            f"{min(done, total_bytes) >> 20:,} of {total_bytes >> 20:,} MB are {verb}"
        )

    def begin(self, name: str, title: str) -> None:
        """Starts a line of the operation's timeline."""
        self._stages.append([name, title])
        self.say("")

    def say(self, doing: str) -> None:
        """It completes "Waiting: ...", and customers read it."""
        self.job.report(stages=self._stages, doing=doing)

    def end(self, **ending: Any) -> None:
        self.job.report(stages=self._stages, ending=ending)


def _leave(number: int, frame: FrameType | None) -> None:
    # Once, so that a second signal does not cut short the giving back.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.exit(1)


def main(work: Callable[[Shift], dict[str, Any]]) -> None:
    signal.signal(signal.SIGTERM, _leave)
    shift = Shift(Job(Path(sys.argv[1])))
    try:
        shift.end(result=work(shift))
    except Refusal as refusal:
        shift.end(error=str(refusal), code=refusal.code)
    except Exception as error:
        traceback.print_exc()
        cause = getattr(error, "strerror", None) or str(error).partition(", full error")[0]
        shift.end(
            error=cause[:700] or type(error).__name__,
            suspicion=error.code if isinstance(error, FilesRefused) else "",
            # Where in the oplog a replay failed.
            position=getattr(error, "position", None),
        )
