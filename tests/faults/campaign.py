"""Version changes, there and back, while a writer runs and faults strike at random moments.

The seed fixes each roll's faults, their victims and their moments. How the servers meet them still varies.

- Every five rolls there is a new set: three members, a preferred primary, an arbiter, or five members with a
  hidden and a passive one. Each roll draws one to three faults.
- To spend its time on moves, it sets the lease to 3 s, the wait for drivers to 1 s and the member deadline to
  60 s.
- `--seed 1 --first 37 --rolls 1` repeats one roll's faults.
"""

import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from random import Random

from tests.faults.faults import FAULTS, MAY_BE_REFUSED, MAY_ROLL_BACK, Strike
from tests.support import history
from tests.support.databases import Hosted, timeline
from tests.support.rolls import Following, leftovers
from tests.support.stack import FINAL_STATES, Stack
from tests.support.waiting import until
from tests.support.writer import Writer

OLD, NEW = "7.0.34", "8.0.23"
# Shorter than the defaults, so that a run spends its time on moves and not on waiting.
SETTINGS = {
    "CHANGEOVER_LEASE_SECONDS": 3,
    "CHANGEOVER_DRIVER_DISCOVERY_SECONDS": 1,
    "CHANGEOVER_MEMBER_DEADLINE_SECONDS": 60,
}
LAYOUTS = {
    "three": [{}, {}, {}],
    "preferred primary": [{}, {"priority": 2}, {}],
    "arbiter": [{}, {}, {"arbiterOnly": True}],
    "five": [{}, {}, {}, {"hidden": True}, {"priority": 0}],
}
ROLLS_PER_SET = 5
# About as long as an undisturbed roll takes for each member.
SECONDS_PER_MEMBER = 2.5


@dataclass
class Roll:
    number: int
    layout: str
    faults: list = field(default_factory=list)
    operation: dict = field(default_factory=dict)
    writes: int = 0
    errors: int = 0
    violations: list = field(default_factory=list)

    def __str__(self):
        line = f"{self.number:4} {self.layout}; {', '.join(self.faults)}: {self.operation['state']}"
        line += f", {self.writes} writes, {self.errors} errors"
        return "\n".join([line, *self.violations, timeline(self.operation)]) if self.violations else line


def campaign(seed, rolls, first=0):
    """Yields each roll once it has been judged."""
    numbers = range(first, first + rolls)
    with Stack(SETTINGS, [OLD, NEW]) as stack:
        for batch in sorted({number // ROLLS_PER_SET for number in numbers}):
            layout = list(LAYOUTS)[batch % len(LAYOUTS)]
            with Hosted.create(stack, OLD, members=LAYOUTS[layout]) as hosted:
                for number in numbers:
                    if number // ROLLS_PER_SET == batch:
                        yield _play(hosted, Roll(number, layout), Random(f"{seed}-{number}"))


def _play(hosted, roll, random):
    source, config, began = hosted.deployment["version"], hosted.config, time.time()
    target = NEW if source == OLD else OLD
    strike = Strike(hosted, random, target)
    with Writer(hosted.uri) as writer:
        with ExitStack() as lasting:
            change = _request(hosted, target)
            for moment, fault in _schedule(random, len(hosted.servers)):
                time.sleep(max(0, began + moment - time.time()))
                if change.now["state"] not in FINAL_STATES:
                    lasting.enter_context(fault(strike))
                    roll.faults.append(fault.__name__)
            roll.operation = change.end()
        hosted.await_healthy(timeout=400)
    roll.writes, roll.errors = len(writer.acknowledged), len(writer.errors)
    if writer.lost:
        roll.violations.append(f"Acknowledged writes were lost: {writer.lost}")
    stops = history.stops(hosted, began) + [history.unlogged_stop(*stop) for stop in strike.unlogged_stops]
    if overlaps := history.overlaps(stops):
        roll.violations.append(f"Two members were stopped at once: {overlaps}")
    if primaries := [stop for stop in stops if stop.role == "PRIMARY"]:
        roll.violations.append(f"A primary was stopped: {primaries}")
    state = roll.operation["state"]
    excuses = (
        MAY_BE_REFUSED if roll.operation["was_refused"] else MAY_ROLL_BACK if state == "rolled_back" else ()
    )
    if state != "succeeded" and not any(fault in excuses for fault in roll.faults):
        roll.violations.append(f"These faults are no reason to end {state}.")
    roll.violations += _mismatches(hosted, state, source, target, config)
    if state == "failed":
        assert hosted.run("restart")["state"] == "succeeded"
    return roll


def _request(hosted, target):
    """The primary may need a heartbeat to see that the last roll's victim is back."""

    def accepted():
        response = hosted.post("change-version", version=target)
        return response.status_code != 409 and response

    return Following(hosted, until(accepted))


def _schedule(random, members):
    faults = random.sample(FAULTS, random.randint(1, 3))
    return sorted(
        ((random.uniform(0, SECONDS_PER_MEMBER * members), f) for f in faults), key=lambda due: due[0]
    )


def _mismatches(hosted, state, source, target, config):
    expected = target if state == "succeeded" else source

    def found():
        deployment, versions = hosted.deployment, hosted.versions
        recorded = [(member["role"], member["version"]) for member in deployment["members"]]
        actual = [(server.role, version) for server, version in zip(hosted.servers, versions, strict=True)]
        claims = {
            f"It ended {state}, and the servers run {versions}.": {*versions} == {expected},
            f"It ended {state}, and the record says {deployment['version']}.": deployment["version"]
            == expected,
            f"The record says {recorded}, and the servers {actual}.": recorded == actual,
            f"The FCV is {hosted.primary.fcv}.": hosted.primary.fcv == "7.0",
            "The set's configuration differs, or something borrowed is left.": (
                (hosted.config, leftovers(hosted)) == (config, [])
            ),
        }
        return [complaint for complaint, holds in claims.items() if not holds]

    # After a fault that outlasted the roll, the record is right again with the next sample.
    deadline = time.monotonic() + 30
    while (complaints := found()) and time.monotonic() < deadline:
        time.sleep(0.5)
    return complaints
