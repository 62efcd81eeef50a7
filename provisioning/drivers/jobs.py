"""Work too long for a step: a detached process that reports through a file."""

import shutil
import signal
import sys
import time
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from filelock import FileLock

from controlplane.files import write_atomically
from controlplane.processes import Process, start_detached
from provisioning.domain.encoding import to_builtins, to_json

T = TypeVar("T")


@dataclass(frozen=True)
class Job:
    """A process run as `python -m MODULE FOLDER`. Its arguments are in a file, so argv holds no secret."""

    folder: Path

    @property
    def _args_file(self) -> Path:
        return self.folder / "orders.json"

    @property
    def process(self) -> Process | None:
        return Process.recorded_in(self.folder / "process")

    @property
    def has_args(self) -> bool:
        return self._args_file.exists()

    @property
    def args(self) -> dict[str, Any]:
        return self.read_args(dict)

    @property
    def progress(self) -> dict[str, Any]:
        """The job's last report. Read `process` first: if the job had ended by then, the report is final."""
        try:
            return msgspec.json.decode((self.folder / "progress.json").read_bytes())
        except FileNotFoundError:
            return {}

    def read_args(self, kind: type[T]) -> T:
        return msgspec.json.decode(self._args_file.read_bytes(), type=kind)

    def read_progress(self, kind: type[T]) -> T:
        return msgspec.convert(self.progress, kind)

    def keepalive(self) -> None:
        """Tells the job that someone still waits for it."""
        self._args_file.touch()

    @property
    def seconds_since_keepalive(self) -> float:
        return time.time() - self._args_file.stat().st_mtime

    @property
    def seconds_since_report(self) -> float:
        try:
            return time.time() - (self.folder / "progress.json").stat().st_mtime
        except FileNotFoundError:
            return inf

    def report(self, progress: object) -> None:
        write_atomically(self.folder / "progress.json", to_json(progress))

    def start(self, module: str, args: msgspec.Struct, /, **extra: Any) -> None:
        """Stores the arguments and any `extra` keys, and starts the job, unless it is running."""
        with FileLock(self.folder.parent / ".lock", timeout=30):
            if self.process:
                return
            self.folder.mkdir(exist_ok=True)
            write_atomically(self._args_file, to_json(to_builtins(args) | extra))
            start_detached(
                [sys.executable, "-m", module, self.folder],
                record=self.folder / "process",
                output=self.folder / "output.log",
            )

    def update(self, args: msgspec.Struct) -> None:
        """Stores changed arguments, for a job that rereads them."""
        if (encoded := to_json(args)) != self._args_file.read_text("utf-8"):
            write_atomically(self._args_file, encoded)

    def stop(self, grace: float = 5) -> None:
        if process := self.process:
            process.send(signal.SIGTERM)
            if not process.ends_within(grace):
                process.send(signal.SIGKILL)
                process.ends_within(grace)

    def discard(self) -> None:
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)


def jobs_in(folder: Path) -> list[Job]:
    return [Job(path) for path in folder.iterdir() if path.is_dir()]
