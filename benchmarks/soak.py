"""Whether memory, descriptors and connections stay flat while the control plane is kept busy.

A real `changeover up` on PostgreSQL and Redis hosts one three-member set under a writer. Round after round,
the set changes version, is backed up, and has a member frozen until the alert has gone out by email and to a
local PagerDuty; then its pages are read. Every Python process has its first 1,024 descriptors taken, so all
of its sockets and files have higher numbers.

Counted every few seconds are the supervisor, the web server, the workers, beat, and the oplog's capturer
while a round's backup keeps it running. The first quarter of the run warms up. Each ratio is the median of
the last quarter to that of the second.
"""

import argparse
import signal
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from itertools import cycle
from statistics import median

import psutil

from benchmarks.report import verdict
from tests.support.alerts.live import NEW, OLD, PAGERDUTY, live_stack
from tests.support.backups import back_up
from tests.support.databases import timeline
from tests.support.high_descriptors import descriptors_in_use, low_sockets, take_low_descriptors
from tests.support.processes import capturers
from tests.support.servers import postgresql, redis_server
from tests.support.waiting import until
from tests.support.writer import Writer

# More work in the same time. The lease and the deadlines keep their defaults.
SETTINGS = {
    "CHANGEOVER_DRIVER_DISCOVERY_SECONDS": 0,
    "CHANGEOVER_SAMPLE_SECONDS": 2,
    "CHANGEOVER_OPLOG_SLICE_SECONDS": 5,
}
READING_SECONDS = 4
TARGETS = {
    "PSS in MB": 1.1,
    "descriptors": 1.2,
    "connections to MongoDB": 1.2,
    "connections to Redis": 1.2,
    "connections to SQL": 1.2,
}


def lasting_processes(stack):
    """By part. Other jobs end with their operation, and so cannot pile anything up."""
    parts = {psutil.Process(stack.process.pid): "supervisor"}
    for name in ("web", "operations", "sampling", "alerts", "beat"):
        parts[head := psutil.Process(stack.worker_pid(name))] = name
        if name == "web":
            parts |= dict.fromkeys(head.children(), name)
    return parts | dict.fromkeys(capturers(stack.home), "capturer")


def reading(stack, far_sides):
    """(figure, part) -> value."""
    figures = Counter()
    for process, part in lasting_processes(stack).items():
        with suppress(psutil.NoSuchProcess, FileNotFoundError):
            figures["PSS in MB", part] += process.memory_full_info().pss / 1e6
            figures["descriptors", part] += descriptors_in_use(process)
            figures["low sockets", part] += len(low_sockets(process))
            for connection in process.net_connections():
                if connection.raddr and (far_side := far_sides.get(connection.raddr.port)):
                    figures[f"connections to {far_side}", part] += 1
    return figures


def raise_an_alert(shop):
    pages, mails = len(shop.pages("member_down")), len(shop.subjects)
    frozen = until(lambda: shop.hosted.secondaries, timeout=300)[0].process
    frozen.send(signal.SIGSTOP)
    try:
        until(lambda: len(shop.pages("member_down")) > pages and len(shop.subjects) > mails, timeout=300)
    finally:
        frozen.send(signal.SIGCONT)
    until(lambda: not shop.alerts(state="firing", kind="member_down"), timeout=300, interval=1)


def play_round(shop, browser, version):
    hosted = shop.hosted
    change = hosted.stack.wait(hosted.post("change-version", version=version), timeout=900)
    assert change["state"] == "succeeded", timeline(change)
    backup = back_up(hosted)
    raise_an_alert(shop)
    tabs = ("", "backups/", "charts/", "alerts/", "logs/", "admin/")
    for path in ("/", "/activity/", "/alerts/", *(f"/databases/{hosted.id}/{tab}" for tab in tabs)):
        browser.get(path).raise_for_status()
    # A scheduled drill may be using it.
    assert hosted.api.delete(f"backups/{backup['id']}/").status_code in (204, 409)


def soak(live, far_sides, seconds):
    """The readings, each with its time."""
    for channel in (PAGERDUTY, {"kind": "email", "address": "oncall@example.com"}):
        live.call("POST", "alert-channels/", channel | {"page_on_return": True})
    shop, browser = live.host("shop"), live.stack.browser()
    shop.tune("member_down", hold_seconds=2, clear_seconds=0)
    far_sides |= {int(server.address.rpartition(":")[2]): "MongoDB" for server in shop.hosted.servers}
    readings, over, began = [], threading.Event(), time.monotonic()

    def read():
        while not over.wait(READING_SECONDS):
            readings.append((time.monotonic() - began, reading(live.stack, far_sides)))

    with ExitStack() as cleanup:
        writer = cleanup.enter_context(Writer(shop.hosted.uri, every=0.2))
        (reader := threading.Thread(target=read)).start()
        cleanup.callback(reader.join)
        cleanup.callback(over.set)
        for rounds, version in enumerate(cycle([NEW, OLD]), 1):
            play_round(shop, browser, version)
            print(f"Round {rounds} ended after {time.monotonic() - began:.0f} s", flush=True)
            if time.monotonic() - began > seconds:
                break
    print(f"{len(writer.acknowledged)} writes, {len(writer.lost)} lost, {len(writer.errors)} errors")
    return readings


def report(readings):
    length = readings[-1][0]
    quarters = [[r for at, r in readings if n < 4 * at / length <= n + 1] for n in range(4)]
    parts = sorted({part for _, figures in readings for _, part in figures})

    def medians(figure, of):
        return [median(sum(r[figure, part] for part in of) for r in quarter) for quarter in quarters]

    print(f"Medians of each quarter of {length:.0f} s, from {len(readings)} readings")
    for figure, target in TARGETS.items():
        for name, of in [*((part, [part]) for part in parts), ("in all", parts)]:
            if any(values := medians(figure, of)):
                print(f"  {name:12}", *(f"{value:6.0f}" for value in values))
        _, early, _, late = medians(figure, parts)
        verdict(f"{figure}, last quarter to second", late / early, target)
    if any(figures["low sockets", part] for _, figures in readings for part in parts):
        raise SystemExit("Some sockets had descriptors below 1,024.")


def main(minutes):
    with postgresql() as sql, redis_server() as broker:
        services = {"DATABASE_URL": sql.url, "REDIS_URL": broker.url}
        with live_stack(SETTINGS, before_start=take_low_descriptors, **services) as live:
            report(soak(live, {sql.port: "SQL", broker.port: "Redis"}, minutes * 60))
            print(f"{live.stack.log.count('Traceback')} tracebacks in the log")
            if "starting it again" in live.stack.log:
                raise SystemExit("A process was started again, which would hide what it had piled up.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Memory, descriptors and connections over a long, busy run.")
    parser.add_argument("--minutes", type=float, default=20)
    main(parser.parse_args().minutes)
