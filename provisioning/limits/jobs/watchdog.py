"""Reads every member's vitals ten times a second, and queries a server only when they suggest a problem."""

import logging
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from controlplane.home import Home
from provisioning.drivers.jobs import Job
from provisioning.limits.jobs.member_watch import MemberWatch
from provisioning.limits.jobs.sandbox_watch import SharedWatch
from provisioning.limits.jobs.types import WatchdogArgs, WatchdogProgress

logger = logging.getLogger(__name__)
TICK_SECONDS = 0.1
TICKS_PER_REPORT = 5
THREADS = 16


class Watchdog:
    def __init__(self, job: Job) -> None:
        self.job, self.home = job, Home.from_environment()
        self.pool = ThreadPoolExecutor(THREADS)
        self.watches: dict[str, MemberWatch] = {}
        self.checks: dict[str, Future[None]] = {}
        self.reported = job.read_progress(WatchdogProgress).members

    def read_args(self) -> None:
        given = self.job.read_args(WatchdogArgs).members
        for name in self.watches.keys() - given.keys():
            del self.watches[name]
            self.checks.pop(name, None)
        for name, args in given.items():
            if name not in self.watches:
                kind = SharedWatch if args.quota_bytes else MemberWatch
                incidents = self.reported[name].incidents if name in self.reported else {}
                self.watches[name] = kind(self.home, name, args, incidents)
            self.watches[name].update(args)

    def tick(self) -> None:
        """Starts the checks that are due. A member that hangs holds one thread, and delays no other."""
        for name, watch in self.watches.items():
            is_free = name not in self.checks or self.checks[name].done()
            if watch.read_vitals() and is_free and watch.needs_check():
                self.checks[name] = self.pool.submit(watch.attempt, watch.check)

    def report(self) -> None:
        found = {name: watch.report for name, watch in self.watches.items()}
        if found != self.reported:
            self.job.report(WatchdogProgress(found))
            self.reported = found


def main() -> None:
    watchdog = Watchdog(Job(Path(sys.argv[1])))
    while True:
        watchdog.read_args()
        for _ in range(TICKS_PER_REPORT):
            watchdog.tick()
            time.sleep(TICK_SECONDS)
        try:
            watchdog.report()
        except OSError as error:
            # On a full disk it is needed most.
            logger.debug("Cannot report: %s", error)


if __name__ == "__main__":
    main()
