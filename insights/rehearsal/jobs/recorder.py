"""Records a sample of the application's reads on each member, at a bounded cost to it."""

import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from pymongo.errors import PyMongoError

from insights.profiler.entries import Bookmark, newest_bookmark, news_since
from insights.rehearsal.jobs import profiling
from insights.rehearsal.jobs.profiling import Borrowed
from insights.rehearsal.rules.sample import Sample
from provisioning.drivers.connections import Access, connected, listens

LOOK_SECONDS = 0.2
# Each operation that is profiled costs the member a write. Above this rate, it is recorded in bursts.
ENTRIES_PER_SECOND = 500
# For operations that began during the recording, and for a member that does not answer at its end.
PATIENCE_SECONDS, RETURN_SECONDS = 2, 60


class Recorder:
    """Has a thread for each member, so that one that hangs keeps no other recording."""

    def __init__(self, access: Access, namespace: str, profilers: Mapping[str, Borrowed]) -> None:
        self._access, self._namespace, self._profilers = access, namespace, profilers
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._bookmarks: dict[str, Bookmark] = {}
        self.sample = Sample()
        # Members that did not answer for a part of the time.
        self.missed: set[str] = set()

    def record(self, goes_on: Callable[[], bool]) -> None:
        """Records while `goes_on`, which is asked a few times a second, and returns the profilers."""
        with ThreadPoolExecutor(len(self._profilers) or 1) as pool:
            try:
                watchers = [pool.submit(self._watch, address) for address in self._profilers]
                while goes_on() and not any(watcher.done() for watcher in watchers):
                    time.sleep(LOOK_SECONDS / 2)
            finally:
                self._stop.set()
        for watcher in watchers:
            watcher.result()

    def _watch(self, address: str) -> None:
        credit, looked_at = float(ENTRIES_PER_SECOND), time.monotonic()
        is_on = True
        try:
            while not self._stop.is_set():
                credit -= self._look(address, is_on)
                was_on, is_on = is_on, credit > (0 if is_on else ENTRIES_PER_SECOND / 2)
                if was_on and not is_on:
                    credit -= self._look(address, is_on=False)
                self._stop.wait(LOOK_SECONDS)
                earned, looked_at = (time.monotonic() - looked_at) * ENTRIES_PER_SECOND, time.monotonic()
                credit = min(credit + earned, ENTRIES_PER_SECOND)
            self._look(address, is_on=False)
        finally:
            self._release_profiler(address)

    def _look(self, address: str, is_on: bool) -> int:
        """Switches the profiler, samples its new entries, and returns how many it has written."""
        try:
            with connected(self._access.member(address)) as client:
                db = client[self._namespace]
                newest = newest_bookmark(db)
                bookmark = self._bookmarks.setdefault(address, newest)
                profiling.switch(db, self._profilers[address], is_on)
                if bookmark.covers(newest) or not (news := news_since(db, bookmark)).entries:
                    return 0
        except PyMongoError:
            self.missed.add(address)
            return 0
        self._bookmarks[address] = last = Bookmark.of(news.entries[-1])
        with self._lock:
            for entry in news.entries:
                if entry["$recordId"] in news.shapes:
                    self.sample.add(entry)
        return max(last.record - bookmark.record, len(news.entries))

    def _release_profiler(self, address: str) -> None:
        """Returns a profiler, even if the control plane is down. What is left is the loan's to finish."""
        member, deadline = self._access.member(address), time.monotonic() + RETURN_SECONDS
        # A member that has stopped starts with its profiler off.
        while listens(address) and time.monotonic() < deadline:
            with suppress(PyMongoError):
                profiling.release(member, self._namespace, self._profilers[address], PATIENCE_SECONDS)
                return
            time.sleep(1)
