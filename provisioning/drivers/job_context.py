"""The `main` of a job that an operation follows: see runtime/jobs.py."""

import signal
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any, Generic, TypeVar

from msgspec import Struct

from controlplane.home import Home
from controlplane.refusals import Refusal
from provisioning.drivers.job_types import Args, Ending, JobType, Progress, Result
from provisioning.drivers.jobs import Job
from provisioning.drivers.mongod import Mongod
from provisioning.drivers.scratch import FilesRefused
from provisioning.drivers.unix_users import UnixUser

Args_co = TypeVar("Args_co", bound=Struct, covariant=True)


class Disturbed(Exception):
    """Something changed under the job. Another try may work."""


class JobContext(Generic[Args_co]):
    """A running job's arguments, servers and progress reports."""

    def __init__(self, job: Job, args: Args_co) -> None:
        self.job, self.args, self.home = job, args, Home.from_environment()
        self._stages: list[tuple[str, str]] = []

    def with_args(self, args: Args) -> "JobContext[Args]":
        """Returns this context for a part of the work that has arguments of its own."""
        other = JobContext(self.job, args)
        other._stages = self._stages
        return other

    def server(self, name: str) -> Mongod:
        return Mongod(self.home, name, UnixUser.for_members(self.home.secret("host.id")))

    @property
    def scratch(self) -> Mongod:
        """The job's scratch server, which is removed with the job."""
        return self.server(self.job.folder.name)

    def counter(self, verb: str, total_bytes: int) -> Callable[[int], None]:
        return lambda done: self.report(
            f"{min(done, total_bytes) >> 20:,} of {total_bytes >> 20:,} MB are {verb}",
            share=done / (total_bytes or 1),
        )

    def begin(self, name: str, title: str) -> None:
        """Starts a line of the operation's timeline."""
        self._stages.append((name, title))
        self.report("")

    def report(self, doing: str, figures: dict[str, Any] | None = None, share: float | None = None) -> None:
        """Reports what the job is doing. The text completes "Waiting: ...", and customers read it."""
        self.job.report(Progress(self._stages, doing, figures or {}, share=share))

    def end(self, ending: Ending[Any]) -> None:
        self.job.report(Progress(self._stages, ending=ending))


def _exit_on_signal(number: int, frame: FrameType | None) -> None:
    # Once, so that a second signal does not cut short the cleanup.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.exit(1)


def main(job_type: JobType[Args, Result], work: Callable[[JobContext[Args]], Result]) -> None:
    signal.signal(signal.SIGTERM, _exit_on_signal)
    job = Job(Path(sys.argv[1]))
    context = JobContext(job, job.read_args(job_type.args))
    try:
        context.end(Ending(work(context)))
    except Refusal as refusal:
        context.end(Ending(error=str(refusal), code=refusal.code))
    except Exception as error:
        traceback.print_exc()
        cause = getattr(error, "strerror", None) or str(error).partition(", full error")[0]
        suspicion = error.code if isinstance(error, FilesRefused) else ""
        position = getattr(error, "position", None)
        context.end(Ending(error=cause[:700] or type(error).__name__, suspicion=suspicion, position=position))
