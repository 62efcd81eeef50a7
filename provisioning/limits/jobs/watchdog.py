"""Reads every member's vitals ten times a second, and asks a server only when they give a reason."""

import logging
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from controlplane.home import Home
from provisioning.drivers import connections
from provisioning.drivers.jobs import Job
from provisioning.limits.jobs.member_watch import MemberWatch
from provisioning.limits.jobs.sandbox_watch import SharedWatch

logger = logging.getLogger(__name__)
TICK_SECONDS = 0.1
TICKS_PER_REPORT = 5
THREADS = 16


class Watchdog:
    def __init__(self, job: Job) -> None:
        self.job, self.home = job, Home.from_environment()
        self.pool = ThreadPoolExecutor(THREADS)
        self.watches: dict[str, MemberWatch] = {}
        self.looks: dict[str, Future[None]] = {}
        self.reported: dict[str, Any] = job.progress.get("members", {})

    def read_orders(self) -> None:
        given = self.job.orders["members"]
        for name in self.watches.keys() - given.keys():
            del self.watches[name]
            self.looks.pop(name, None)
        for name, orders in given.items():
            if name not in self.watches:
                kind = SharedWatch if orders["quota_bytes"] else MemberWatch
                self.watches[name] = kind(self.home, name, self.reported.get(name, {}).get("incidents", {}))
            self.watches[name].take_orders(orders)

    def tick(self) -> None:
        """A member that hangs holds one thread, and delays no other."""
        for name, watch in self.watches.items():
            is_free = name not in self.looks or self.looks[name].done()
            if watch.read_vitals() and is_free and watch.needs_look():
                self.looks[name] = self.pool.submit(watch.attempt, watch.look)

    def report(self) -> None:
        found = {name: watch.report for name, watch in self.watches.items()}
        if found != self.reported:
            self.job.report(members=found)
            self.reported = found


def main() -> None:
    watchdog = Watchdog(Job(Path(sys.argv[1])))
    while True:
        watchdog.read_orders()
        for _ in range(TICKS_PER_REPORT):
            watchdog.tick()
            time.sleep(TICK_SECONDS)
        connections.close_idle()
        try:
            watchdog.report()
        except OSError as error:
            # On a full disk it is needed most.
            logger.debug("Cannot report: %s", error)


if __name__ == "__main__":
    main()
