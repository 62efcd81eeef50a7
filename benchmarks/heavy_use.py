"""Heavy use of a `production` database, and of one sandbox among 200, each under a w:majority writer.

On the shared server the writer is a neighbour. Its p99 is given as a ratio to that just before, with no load.
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import quantiles

import psutil

from benchmarks.report import verdict
from provisioning.domain.limits import SANDBOX_CHURN_SECONDS
from tests.support import heavy_use
from tests.support.databases import Hosted
from tests.support.heavy_use import disk_mb, elsewhere, peak_of
from tests.support.stack import Stack
from tests.support.waiting import until
from tests.support.writer import Writer

QUOTA_MB = 512


def p99(writer):
    return quantiles(writer.latencies, n=100, method="inclusive")[-1] * 1000


def idle_p99(uri):
    with Writer(uri, every=0.01) as writer:
        time.sleep(5)
    return p99(writer)


def measure(title, witness, idle, load, *arguments):
    """Returns the writer's ratio, and how far the first member's folder grew."""
    processes = [server.process for server in witness.servers]
    watched = [psutil.Process(process.pid) for process in processes]

    def resident_mb():
        return max(each.memory_info().rss if each.is_running() else 0 for each in watched) / 2**20

    # Walking many thousand files would be a load of its own.
    every = 0.05 if "writes" in title else 3600
    with (
        Writer(witness.uri, every=0.01) as writer,
        peak_of(resident_mb) as memory,
        peak_of(lambda: disk_mb(witness.servers[0]), every) as disk,
    ):
        began = time.monotonic()
        endings = elsewhere(load, *arguments)
        took = time.monotonic() - began
    killed = sum(not process.is_running for process in processes)
    print(
        f"  {title}: {dict(endings)} in {took:.0f} s; peak {memory[1]:,.0f} MB; killed {killed}; "
        f"lost {len(writer.lost)} of {len(writer.acknowledged):,}; errors {len(writer.errors)}; "
        f"p99 {p99(writer):.1f} ms, {p99(writer) / idle:.1f} times idle",
        flush=True,
    )
    verdict("    Members killed and writes lost", killed + len(writer.lost), 0)
    return p99(writer) / idle, disk[1] - disk[0]


def dedicated(stack, version):
    with Hosted.create(stack, version) as hosted:
        uri, idle = hosted.uri, idle_p99(hosted.uri)
        print(f"production on {version}; idle p99 {idle:.1f} ms")
        heavy_use.fill_rows(uri, 3072)
        measure("12 sorts over 3 GB", hosted, idle, heavy_use.sort_rows, uri, 12)
        measure("2,000 connections", hosted, idle, heavy_use.open_connections, uri, 2000)
        measure("3,000 collections", hosted, idle, heavy_use.make_collections, uri, 3000)
        measure("10,000 collections", hosted, idle, heavy_use.make_collections, uri, 7000, 3000)


def shared(stack, version):
    def sandbox(number):
        api = stack.api_as(f"team-{number % 3}@example.com")
        return Hosted.create(stack, version, "sandbox", api)

    neighbour, offender, _ = map(sandbox, range(3))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: heavy_use.make_collections(sandbox(n).uri, 2), range(3, 200)))
    uri, idle = offender.uri, idle_p99(neighbour.uri)
    print(f"One sandbox among 200 on {version}; idle p99 {idle:.1f} ms")
    heavy_use.fill_rows(uri, 400)
    loads = [
        ("12 sorts over 400 MB", heavy_use.sort_rows, 12),
        ("2,000 connections", heavy_use.open_connections, 2000),
        ("10,000 collections", heavy_use.make_collections, 10_000),
        ("writes by insert", heavy_use.insert_flat_out, 10, True),
        ("writes by $merge", heavy_use.merge_flat_out, 10, True),
        ("writes that are dropped again", heavy_use.insert_and_drop, 15, True),
    ]
    for title, load, *arguments in loads:
        ratio, grown_mb = measure(title, neighbour, idle, load, uri, *arguments)
        if "writes" in title:
            verdict("    On disk, to the quota", grown_mb / QUOTA_MB, 2)
        else:
            verdict("    The neighbour's p99, to idle", ratio, 5)
        start_afresh(offender)


def start_afresh(sandbox):
    heavy_use.drop_everything(sandbox.uri)
    time.sleep(SANDBOX_CHURN_SECONDS)
    until(lambda: not sandbox.api.get(f"databases/{sandbox.id}/").json()["restriction"], interval=0.5)
    for _ in range(2):
        sandbox.primary.ask("fsync", 60)
        time.sleep(1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--versions", nargs="+", default=["7.0.34", "8.0.23", "8.3.7"])
    parser.add_argument("--only", choices=["dedicated", "shared"])
    given = parser.parse_args()
    for version in given.versions:
        for part in (dedicated, shared):
            if given.only in (None, part.__name__):
                with Stack({"CHANGEOVER_REQUESTS_PER_MINUTE": 0}, versions=[version]) as stack:
                    part(stack, version)


if __name__ == "__main__":
    main()
