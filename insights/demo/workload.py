"""Keeps the shop busy, and counts what an application would notice."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from pymongo.errors import PyMongoError

from insights.demo import shop
from provisioning.databases.sample_data import Shop

WRITE_EVERY_SECONDS, READ_EVERY_SECONDS = 0.02, 0.5
LAST_CALL_SECONDS = 5


@dataclass
class Tally:
    done: int = 0
    errors: int = 0
    slowest: float = 0
    last_error: str = ""


class Workload:
    """The demo's application. It retries nothing: whatever the driver does not hide is an error."""

    def __init__(self, database: Shop) -> None:
        self.writes, self.reads = Tally(), Tally()
        self._database, self._stopping = database, threading.Event()
        self._threads = [
            threading.Thread(target=self._repeat, args=job, daemon=True)
            for job in (
                (shop.sell, WRITE_EVERY_SECONDS, self.writes),
                (shop.look_up_orders, READ_EVERY_SECONDS, self.reads),
            )
        ]

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join(LAST_CALL_SECONDS)

    def __str__(self) -> str:
        writes, reads = self.writes, self.reads
        error = writes.last_error or reads.last_error
        return (
            f"writes: {writes.done:,}  reads: {reads.done:,}  errors: {writes.errors + reads.errors:,}  "
            f"slowest write: {writes.slowest:.2f} s{f'  ({error})' if error else ''}"
        )

    def _repeat(self, call: Callable[[Shop], None], pause: float, tally: Tally) -> None:
        while not self._stopping.wait(pause):
            began = time.monotonic()
            try:
                call(self._database)
            except PyMongoError as error:
                tally.errors += 1
                tally.last_error = type(error).__name__
            else:
                tally.done += 1
            tally.slowest = max(tally.slowest, time.monotonic() - began)
