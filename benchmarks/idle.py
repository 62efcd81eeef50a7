"""What the control plane costs while nothing happens.

A real `changeover up`, with every default, creates one three-member replica set and serves a login and a
few pages, so that it has loaded what it loads in use. After a pause, nobody touches it for the measured
time. Counted are the supervisor and all below it: Redis, web, the workers and beat. Members are not.

Memory is the sum of the processes' proportional set sizes (PSS) at the end. PSS splits shared pages among
the processes that map them, so other Python processes on the machine lower it a little. Processor time is
the kernel's count, user and system, as a share of the time that passed.
"""

import argparse
import time
from collections import Counter

import psutil

from tests.support.databases import Hosted
from tests.support.stack import Stack

TARGET_MB = 600
TARGET_PERCENT = 3
SETTLE_SECONDS = 15


def browse(stack: Stack, database: Hosted) -> None:
    browser = stack.browser()
    for path in ("/", f"/databases/{database.id}/", "/versions/", "/api/v1/schema/"):
        browser.get(path).raise_for_status()


def processes_by_part(stack: Stack) -> dict[psutil.Process, str]:
    parts = dict.fromkeys(stack.control_plane(), "supervisor")
    for name in stack.PARTS:
        head = psutil.Process(stack.worker_pid(name))
        parts |= dict.fromkeys([head, *head.children(recursive=True)], name)
    return parts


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


def main(seconds: float = 60) -> None:
    with Stack() as stack:
        browse(stack, Hosted.create(stack, "8.0.23"))
        time.sleep(SETTLE_SECONDS)
        costs = measure(stack, seconds)
        if not all(stack.health().values()):
            raise SystemExit(f"The control plane was not at work: {stack.health()}")
    megabytes, percent = map(sum, zip(*costs.values(), strict=True))
    print(f"The idle control plane with one replica set, over {seconds:g} s")
    for name, cost in (
        costs | {"in all": (megabytes, percent), "target": (TARGET_MB, TARGET_PERCENT)}
    ).items():
        print(f"  {name:12} {cost[0]:5.0f} MB  {cost[1]:5.2f}% of a core")
    print("Both targets are met." if megabytes <= TARGET_MB and percent <= TARGET_PERCENT else "MISSED.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Memory and processor time of the idle control plane.")
    parser.add_argument("--seconds", type=float, default=60)
    main(parser.parse_args().seconds)
