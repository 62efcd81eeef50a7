"""What the control plane costs while nothing happens.

A real `changeover up`, with every default, creates one three-member replica set and serves a login and a
few pages, so that it has loaded what it loads in use. After a pause, nobody touches it for the measured
time. Counted are the supervisor, Redis, web, the workers, beat and the watchdog. Members are not.

"Everything on" adds PostgreSQL, a bucket, the heartbeat, mail and PagerDuty channels, and Heroku. Its set is
an add-on that requires TLS and has a backup, so the oplog's capturer runs, and is counted too. PostgreSQL and
the bucket's server are not. The last run has the processes of docs/guides/server.md as well.

Memory is the sum of the processes' proportional set sizes (PSS) at the end. PSS splits shared pages among
the processes that map them, so other Python processes on the machine lower it a little. Processor time is
the kernel's count, user and system, as a share of the time that passed.
"""

import argparse
import time
from collections import Counter

import psutil

from benchmarks.report import verdict
from controlplane.home import Home
from provisioning.drivers.jobs import Job
from tests.support.alerts.live import NEW, live_stack
from tests.support.backups import back_up, succeeded
from tests.support.databases import Hosted
from tests.support.heroku import HerokuServer
from tests.support.pings import PingServer
from tests.support.processes import capturers
from tests.support.servers import postgresql, s3_server
from tests.support.stack import Stack
from tests.support.waiting import until

SETTLE_SECONDS = 15
SEVERAL_PROCESSES = {"CHANGEOVER_WEB_PROCESSES": 2, "CHANGEOVER_WORKER_PROCESSES": 2}


def browse(stack: Stack, database: Hosted) -> None:
    browser = stack.browser()
    for path in ("/", f"/databases/{database.id}/", "/versions/", "/api/v1/schema/"):
        browser.get(path).raise_for_status()


def processes_by_part(stack: Stack) -> dict[psutil.Process, str]:
    parts = dict.fromkeys(stack.control_plane(), "further")
    parts[psutil.Process(stack.process.pid)] = "supervisor"
    for name in stack.PARTS:
        head = psutil.Process(stack.worker_pid(name))
        parts |= dict.fromkeys([head, *head.children(recursive=True)], name)
    parts[psutil.Process(Job(Home(stack.home).jobs / "watchdog").process.pid)] = "watchdog"
    return parts | dict.fromkeys(capturers(stack.home), "capturer")


def processor_seconds(parts: dict[psutil.Process, str]) -> Counter[str]:
    seconds: Counter[str] = Counter()
    for process, name in parts.items():
        # Its own, and those of the children that it has reaped.
        seconds[name] += sum(process.cpu_times()[:4])
    return seconds


def measure(stack: Stack, seconds: float) -> dict[str, tuple[float, float]]:
    """Megabytes and percent of a core, by part."""
    parts = processes_by_part(stack)
    before, began = processor_seconds(parts), time.monotonic()
    time.sleep(seconds)
    after, passed = processor_seconds(parts), time.monotonic() - began
    megabytes: Counter[str] = Counter()
    for process, name in parts.items():
        megabytes[name] += process.memory_full_info().pss / 1e6
    return {name: (megabytes[name], 100 * (after[name] - before[name]) / passed) for name in megabytes}


def report(title: str, stack: Stack, database: Hosted, seconds: float) -> tuple[float, float]:
    browse(stack, database)
    time.sleep(SETTLE_SECONDS)
    costs = measure(stack, seconds)
    if not all(stack.health().values()):
        raise SystemExit(f"The control plane was not at work: {stack.health()}")
    megabytes, percent = map(sum, zip(*costs.values(), strict=True))
    print(f"{title}, over {seconds:g} s")
    for name, cost in (costs | {"in all": (megabytes, percent)}).items():
        print(f"  {name:12} {cost[0]:5.0f} MB  {cost[1]:5.2f}% of a core")
    return megabytes, percent


def with_everything_on(title: str, seconds: float, **more) -> float:
    with HerokuServer() as heroku, PingServer() as pings, postgresql() as sql, s3_server() as store:
        settings = heroku.env | store.env | {"DATABASE_URL": sql.url, "CHANGEOVER_HEARTBEAT_URL": pings.url}
        with live_stack(more, **settings) as live:
            live.add_channels()
            hosted = live.order_add_on(heroku, "production", NEW)
            for mode in ("optional", "required"):
                succeeded(live.stack, hosted.post("tls", mode=mode))
            back_up(hosted)
            until(lambda: capturers(live.stack.home), timeout=180, interval=1)
            megabytes, _ = report(title, live.stack, hosted, seconds)
            if not (pings.paths and capturers(live.stack.home)):
                raise SystemExit("The heartbeat or the capture was not on.")
    return megabytes


def main(seconds: float = 60) -> None:
    with Stack() as stack:
        megabytes, percent = report("Every default", stack, Hosted.create(stack, NEW), seconds)
    verdict("Memory", megabytes, 600, " MB")
    verdict("Share of a core", percent, 3, "%")
    verdict("Memory", with_everything_on("Everything on", seconds), 800, " MB")
    with_everything_on("With two web and two worker processes", seconds, **SEVERAL_PROCESSES)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Memory and processor time of the idle control plane.")
    parser.add_argument("--seconds", type=float, default=60)
    main(parser.parse_args().seconds)
