"""A three-member set from 7.0.34 to 8.0.23: Changeover beside the manual's procedure and a bare election.

Each round makes a new set for each contender, in turn. The same writer (w:majority, one insert every 10 ms)
runs throughout, with the connection string as given; "old-string" lacks its `heartbeatFrequencyMS`.
Changeover is at its default settings, and is timed from the request until the API says "succeeded". Its
overhead is the part of that time which no line of the timeline covers.
"""

import argparse
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from statistics import median
from urllib.parse import urlencode

from benchmarks.by_hand import ELECTION, FLOOR, MANUAL, set_by_hand
from benchmarks.load import busy_writers, fill, read_p99
from benchmarks.report import spread, verdict
from provisioning.domain.discovery import URI_OPTION
from tests.support.databases import Hosted
from tests.support.stack import Stack
from tests.support.writer import Writer

OLD, NEW = "7.0.34", "8.0.23"
# For drivers to have connected to every member, and a new set's first checkpoint to be over.
SETTLE_SECONDS = 2


@dataclass
class Result:
    seconds: float
    gap: float
    errors: int
    lost: int
    writes_a_second: float
    reads_before: float
    reads_after: float
    steps: dict = field(default_factory=dict)


@contextmanager
def hosted_set():
    with Stack(versions=[OLD, NEW]) as stack:
        yield Hosted.create(stack, OLD)


CONTENDERS = {
    "manual": lambda: set_by_hand(OLD, MANUAL),
    "floor": lambda: set_by_hand(OLD, FLOOR),
    "election": lambda: set_by_hand(OLD, ELECTION),
    "old-string": hosted_set,
    "Changeover": hosted_set,
}


def one_change(contender, megabytes, writers):
    with CONTENDERS[contender]() as servers:
        fill(servers.uri, megabytes)
        uri = (
            servers.uri.replace(f"&{urlencode(URI_OPTION)}", "") if contender == "old-string" else servers.uri
        )
        reads_before = megabytes and read_p99(uri)
        with Writer(uri, every=0.01) as writer, busy_writers(uri, writers) as busy:
            writing_since = time.monotonic()
            time.sleep(SETTLE_SECONDS)
            began = time.monotonic()
            operation = servers.change(NEW)
            ended = time.monotonic()
            time.sleep(0.5)
        reads_after = megabytes and read_p99(uri)
    assert not operation or operation["state"] == "succeeded", operation["reason"]
    for error in writer.errors + busy["errors"]:
        print(f"  {contender}: {error}")
    return Result(
        seconds=ended - began,
        gap=writer.longest_gap,
        errors=len(writer.errors + busy["errors"]),
        lost=len(writer.lost) + busy["lost"],
        writes_a_second=(len(writer.acknowledged) + busy["writes"]) / (ended + 0.5 - writing_since),
        reads_before=reads_before,
        reads_after=reads_after,
        steps=_seconds_by_step(operation) if operation else {},
    )


def _seconds_by_step(operation):
    seconds = {}
    for step in operation["steps"]:
        took = datetime.fromisoformat(step["finished_at"]) - datetime.fromisoformat(step["started_at"])
        seconds[step["name"]] = seconds.get(step["name"], 0) + took.total_seconds()
    return seconds


def compare(rounds, megabytes=0, writers=0, contenders=tuple(CONTENDERS)):
    results = {contender: [] for contender in contenders}
    for number in range(1, rounds + 1):
        for contender in contenders:
            results[contender].append(result := one_change(contender, megabytes, writers))
            print(
                f"  round {number}, {contender}: {result.seconds:.1f} s, gap {result.gap:.3f} s", flush=True
            )
    print(f"Median (range) of {rounds}, with {megabytes} MB of data and {writers} busy writers:")
    for contender, runs in results.items():
        print(
            f"{contender:>10}: {spread((run.seconds for run in runs), 1)} s, "
            f"longest gap {spread((run.gap for run in runs), 3)} s, "
            f"{sum(run.errors for run in runs)} errors, {sum(run.lost for run in runs)} lost, "
            f"{median(run.writes_a_second for run in runs):.0f} writes a second"
        )
        if megabytes:
            before, after = (
                median(getattr(run, f"reads_{when}") for run in runs) for when in ("before", "after")
            )
            print(f"{'':>10}  read p99 {1000 * before:.1f} ms before, {1000 * after:.1f} ms after")
    _print_profile(results["Changeover"])
    _print_ratios(results, 0.25 if writers else 0.2)


def _print_profile(runs):
    names = dict.fromkeys(name for run in runs for name in run.steps)
    parts = [f"{name} {median(run.steps.get(name, 0) for run in runs):.2f}" for name in names]
    print(f"Changeover's seconds by step: {', '.join(parts)}")
    verdict("Overhead between steps", median(run.seconds - sum(run.steps.values()) for run in runs), 2, " s")


def _print_ratios(results, time_target):
    def ratio(figure, other):
        ours, theirs = (median(getattr(run, figure) for run in results[who]) for who in ("Changeover", other))
        return ours / theirs

    if "manual" in results:
        verdict("Time, against the manual's", ratio("seconds", "manual"), time_target)
    if "election" in results:
        verdict("Longest write gap, against a bare election's", ratio("gap", "election"), 2)


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--megabytes", type=int, default=0)
    parser.add_argument("--writers", type=int, default=0)
    parser.add_argument("--beside", nargs="*", choices=list(CONTENDERS)[:-1], default=["manual", "election"])
    given = parser.parse_args(arguments)
    compare(given.rounds, given.megabytes, given.writers, [*given.beside, "Changeover"])


if __name__ == "__main__":
    main(None)
