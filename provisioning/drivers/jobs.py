"""Work too long for a step: a detached process that reports through a file."""

import json
import shutil
import signal
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from filelock import FileLock

from controlplane.files import write_atomically
from controlplane.processes import Process, start_detached

T = TypeVar("T")


@dataclass(frozen=True)
class Job:
    """Runs as `python -m MODULE FOLDER`. Its orders are in a file, so that no secret is in its argv."""

    folder: Path

    @property
    def process(self) -> Process | None:
        return Process.recorded_in(self.folder / "process")

    @property
    def is_ordered(self) -> bool:
        return (self.folder / "orders.json").exists()

    @property
    def orders(self) -> dict[str, Any]:
        return json.loads((self.folder / "orders.json").read_text())

    @property
    def progress(self) -> dict[str, Any]:
        """What it last reported. Read `process` first: a job that had ended by then has said all."""
        try:
            return json.loads((self.folder / "progress.json").read_text())
        except FileNotFoundError:
            return {}

    def read_args(self, kind: type[T]) -> T:
        return msgspec.json.decode((self.folder / "orders.json").read_bytes(), type=kind)

    def read_progress(self, kind: type[T]) -> T:
        return msgspec.convert(self.progress, kind)

    def keepalive(self) -> None:
        """Tells the job that someone still waits for it."""
        (self.folder / "orders.json").touch()

    attend = keepalive

    @property
    def unattended_for(self) -> float:
        return time.time() - (self.folder / "orders.json").stat().st_mtime

    def report(self, **progress: Any) -> None:
        write_atomically(self.folder / "progress.json", json.dumps(progress))

    def start(self, module: str, /, **orders: Any) -> None:
        """Does nothing if the job is running."""
        with FileLock(self.folder.parent / ".lock", timeout=30):
            if self.process:
                return
            self.folder.mkdir(exist_ok=True)
            write_atomically(self.folder / "orders.json", json.dumps(orders))
            start_detached(
                [sys.executable, "-m", module, self.folder],
                record=self.folder / "process",
                output=self.folder / "output.log",
            )

    def amend(self, **orders: Any) -> None:
        """For a job that reads its orders again."""
        if (amended := self.orders | orders) != self.orders:
            write_atomically(self.folder / "orders.json", json.dumps(amended))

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
