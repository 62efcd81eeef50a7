"""How far a follower has got, and how fast it goes."""

import time
from collections import deque
from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from controlplane.times.durations import duration
from provisioning.domain.text import counted, megabytes

REPORT_SECONDS = 0.5
# Rates are of this many reports.
WINDOW = 40
# The part of the time until a copy is ready that goes to copying and indexing. The rest goes to comparing.
COPYING_SHARE = 0.7

Phase = Literal["connecting", "copying", "indexing", "catching_up", "comparing", "following"]


class Status(Struct):
    phase: Phase = "connecting"
    total_bytes: int = 0
    copied_bytes: int = 0
    compared_bytes: int = 0
    bytes_per_second: int = 0
    changes: int = 0
    changes_per_second: int = 0
    # None until it follows, and for a source without a change stream.
    lag_seconds: int | None = None
    # Until it is ready, or None if nothing tells yet.
    seconds_left: int | None = None
    repaired: int = 0
    # The collection whose indexes are being built, or why it has to connect again.
    detail: str = ""

    @property
    def is_ready(self) -> bool:
        return self.phase == "following"

    @property
    def share(self) -> float:
        """How much of the work until it is ready is done."""
        done = COPYING_SHARE * self.copied_bytes + (1 - COPYING_SHARE) * self.compared_bytes
        return 1 if self.is_ready else min(1, done / (self.total_bytes or 1))

    @property
    def doing(self) -> str:
        """Completes "Waiting: ..."."""
        total = megabytes(self.total_bytes)
        return {
            "connecting": f"connecting again, because {self.detail}" if self.detail else "connecting",
            "copying": f"copying: {megabytes(self.copied_bytes)} of {total}",
            "indexing": f"building the indexes of {self.detail}",
            "catching_up": f"catching up: {duration(self.lag_seconds or 0)} behind the source",
            "comparing": f"comparing with the source: {megabytes(self.compared_bytes)} of {total}",
            "following": f"following the source: {counted(self.changes, 'change')} so far",
        }[self.phase]


class Meter:
    """Works out the rates and the time left, and reports them. `report` may raise to stop the work."""

    def __init__(self, report: Callable[[Status], None]) -> None:
        self.status, self._report = Status(), report
        self._samples: deque[tuple[float, int, int, int]] = deque(maxlen=WINDOW)
        self._due = 0.0

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def repeat(self) -> None:
        """Reports again if that is due, so that a long wait is not taken for a hang."""
        if self.is_due:
            self.report(self.status.phase, self.status.detail)

    def report(self, phase: Phase, detail: str = "") -> None:
        status, now = self.status, time.monotonic()
        if phase != status.phase:
            self._samples.clear()
        status.phase, status.detail, self._due = phase, detail, now + REPORT_SECONDS
        status.total_bytes = max(status.total_bytes, status.copied_bytes)
        done = status.compared_bytes if phase == "comparing" else status.copied_bytes
        self._samples.append(last := (now, done, status.changes, -(status.lag_seconds or 0)))
        seconds, size, changes, gained = (b - a for a, b in zip(self._samples[0], last, strict=True))
        if seconds:
            status.bytes_per_second = max(0, round(size / seconds))
            status.changes_per_second = round(changes / seconds)
        status.seconds_left = 0 if phase == "following" else None
        if phase in ("copying", "comparing") and size > 0:
            status.seconds_left = round((status.total_bytes - done) * seconds / size)
        elif phase == "catching_up" and gained > 0:
            status.seconds_left = round((status.lag_seconds or 0) * seconds / gained)
        self._report(status)
