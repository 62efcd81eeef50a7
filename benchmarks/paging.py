"""The time from a replica set's loss of its primary, for good, to the page in PagerDuty.

A real control plane runs with its default timings, and pages a server on loopback. Each trial breaks a new
set of three, at a chosen point of the sampling round: just after a sample is the worst. The clock stops
when the "No primary" page arrives or, where the others elect a new primary, the "Member down" page.
"""

import argparse
import signal
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tests.support.alerts.live import NEW, PAGERDUTY, Live, Subject, live_stack
from tests.support.plain_set import PlainSet
from tests.support.programs import shared_mongod
from tests.support.waiting import until

TARGET_SECONDS = 30
SAMPLE_SECONDS = 10
KILL, FREEZE = signal.SIGKILL, signal.SIGSTOP


@dataclass(frozen=True)
class Fault:
    title: str
    # What each member is sent, the primary first.
    signals: tuple[int | None, ...]
    page: str = "no_primary"
    # Changeover starts a hosted member again if it is killed, so those can only be frozen for good.
    hosted: bool = False


FAULTS = (
    Fault("watched, primary and a secondary killed", (KILL, KILL, None)),
    Fault("watched, primary and a secondary frozen", (FREEZE, FREEZE, None)),
    Fault("watched, both secondaries killed", (None, KILL, KILL)),
    Fault("watched, primary killed", (KILL, None, None), page="member_down"),
    Fault("hosted, primary and a secondary frozen", (FREEZE, FREEZE, None), hosted=True),
    Fault("hosted, primary frozen", (FREEZE, None, None), page="member_down", hosted=True),
)


@contextmanager
def _new_set(live: Live, name: str, hosted: bool) -> Iterator[tuple[Subject, list[Callable[[int], object]]]]:
    """With a function for each member that sends it a signal, the primary's first."""
    if hosted:
        with (subject := live.host(name)).hosted as database:
            servers = [database.await_healthy(), *database.secondaries]
            yield subject, [server.process.send for server in servers]
    else:
        with PlainSet(shared_mongod(NEW)) as plain, (subject := live.watch(name, plain)).hosted:
            yield subject, [member.process.send_signal for member in plain.members]


def seconds_to_page(live: Live, name: str, fault: Fault, phase: float) -> float:
    with _new_set(live, name, fault.hosted) as (subject, senders):
        subject.await_samples()
        time.sleep(phase)
        broken_at = time.time()
        for send, number in zip(senders, fault.signals, strict=True):
            if number:
                send(number)
        return until(lambda: subject.pages(fault.page), timeout=120)[0]["received_at"] - broken_at


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--phases", type=int, default=1, help="trials of each fault, spread over the round")
    phases, results = parser.parse_args().phases, list[float]()
    with live_stack(base={}) as live:
        live.call("POST", "alert-channels/", PAGERDUTY)
        for fault in FAULTS:
            for phase in (SAMPLE_SECONDS * step / phases for step in range(phases)):
                results.append(seconds_to_page(live, f"set-{len(results)}", fault, phase))
                print(
                    f"{fault.title}, {phase:.1f} s after a sample: paged in {results[-1]:.1f} s", flush=True
                )
    median, worst = statistics.median(results), max(results)
    print(f"Median {median:.1f} s, worst {worst:.1f} s (target: at most {TARGET_SECONDS} s).")


if __name__ == "__main__":
    main()
