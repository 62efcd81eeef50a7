"""Pre-flight checks. A failure says how to fix it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import wraps

from controlplane.times.durations import duration
from provisioning.domain.cluster import title_of
from provisioning.domain.observation import CAUGHT_UP_SECONDS, MAX_LAG_SECONDS, Observation
from provisioning.domain.route import Hop, final_fcv, lost_downgrades
from provisioning.domain.text import listed, some
from provisioning.domain.versions import Series

# Enough for a member whose new binary hangs to be given up and started on the old one.
MIN_OPLOG_SECONDS = 120
COMFORTABLE_OPLOG_SECONDS = 3600
# These failures often clear within seconds, so an operation is accepted and waits for them at its start.
TRANSIENT_CHECKS = ("lag", "oplog_window")
COPY_COSTS = (
    "It needs room for a second copy of the data, pauses the database for about 2 s, and invalidates "
    "change streams' resume tokens."
)
COPY_OFFER = (
    "A change by copy (method: copy) reaches that version in one step, and keeps the connection string. "
    f"{COPY_COSTS}"
)

TITLES = {
    "path": "Upgrade path",
    "fcv": "Feature compatibility version (FCV)",
    "binary": "mongod installed and able to run",
    "trial_start": "Options accepted by a test server",
    "health": "All members healthy",
    "lag": "Replication lag",
    "oplog_window": "Oplog window",
    "disk": "Free disk",
    "index_builds": "Index builds",
    "majority": "A majority at every step",
    "write_pause": "Writes stay available",
    "drivers": "Applications' drivers",
    "features": "Features that the new version changes",
}
# Titles of the checks that only membership changes have.
MEMBERSHIP_TITLES = {
    "primary": "A writable primary",
    "good_copy": "Another good copy of the data",
    "member": "The member is ready for this change",
    "step_down": "Stepdown",
    "votes": "Votes",
    "write_concern": "Default write concern",
    "pause": "Pause",
    "connection_string": "Connection string",
    "oplog_size": "Oplog size",
    "placement": "A host with room",
}
# And of those that only copies have.
COPY_TITLES = {
    "contents": "What is copied",
    "left_behind": "What is not copied",
    "users_left_behind": "Users that are not copied",
    "rights": "The source user's role",
    "following": "Ongoing writes are replicated",
    "source_oplog": "The source's oplog",
    "target_version": "The new version supports the data",
    "users": "Users",
}


class Result(StrEnum):
    PASSED = "passed"
    WARNING = "warning"
    FAILED = "failed"
    # It cannot be run yet, and is run before any member is stopped.
    DEFERRED = "deferred"


@dataclass(frozen=True)
class Check:
    name: str
    result: Result
    detail: str

    @property
    def title(self) -> str:
        return (TITLES | MEMBERSHIP_TITLES | COPY_TITLES)[self.name]

    def as_json(self) -> dict[str, str]:
        return {"name": self.name, "title": self.title, "result": self.result, "detail": self.detail}


def first_failure(checks: Iterable[Check]) -> Check | None:
    return next((check for check in checks if check.result == Result.FAILED), None)


def _of_every_part(check: Callable[[Observation], Check]) -> Callable[[Observation], Check]:
    """Makes a check run on each part of a cluster, and return the worst result with that part's name."""

    @wraps(check)
    def worst(seen: Observation) -> Check:
        if not seen.parts:
            return check(seen)
        found = {name: check(part) for name, part in seen.parts.items()}
        for result in (Result.FAILED, Result.WARNING):
            if name := next((name for name in found if found[name].result == result), None):
                return replace(found[name], detail=f"In {title_of(name)}: {found[name].detail}")
        return next(iter(found.values()))

    return worst


def live_checks(seen: Observation) -> list[Check]:
    """Runs the checks that the members can answer, and whose results can change during a rolling restart."""
    return [
        health(seen),
        compatibility(seen),
        lag(seen),
        oplog_window(seen),
        index_builds(seen),
        majority(seen),
        write_pause(seen),
    ]


def path(current: str, fcv: str, hops: Sequence[Hop], accept_irreversible: bool) -> Check:
    way = " to ".join([current, *(hop.version for hop in hops)])
    if not (lost := lost_downgrades(fcv, hops)):
        return Check("path", Result.PASSED, f"{way}. The feature compatibility version (FCV) stays at {fcv}.")
    cost = (
        f"MongoDB supports no upgrade to {hops[-1].version} at feature compatibility version (FCV) {fcv}, "
        f"so the change goes {way} and raises the FCV to {final_fcv(fcv, hops)}. After that you cannot "
        f"return to {listed(lost, 'or')}."
    )
    if accept_irreversible:
        return Check("path", Result.WARNING, cost)
    return Check(
        "path", Result.FAILED, f"{cost} Accept that (accept_irreversible), or go one series at a time."
    )


def path_by_copy(current: str, fcv: str, target: str) -> Check:
    after = str(Series.of(target))
    change = f"stays at {fcv}" if after == fcv else f"goes from {fcv} to {after}"
    return Check(
        "path",
        Result.PASSED,
        f"{current} to {target}, by copy. The feature compatibility version (FCV) {change}.",
    )


@_of_every_part
def health(seen: Observation) -> Check:
    problems = [member.why_not_serving for member in seen.members if member.why_not_serving]
    problems += [
        f"{address} is in the replica set but not managed by Changeover" for address in seen.strangers
    ]
    if not (problems or seen.primary):
        problems = ["there is no primary"]
    if not problems:
        return Check("health", Result.PASSED, "Every member answers and is in its expected state.")
    advice = "A member that crashed is restarted automatically. If the problem lasts, restart the database."
    if any(member.is_too_stale for member in seen.members):
        advice = "Resync that member on the Members page."
    return Check("health", Result.FAILED, f"Not every member is healthy: {listed(problems)}. {advice}")


def compatibility(seen: Observation) -> Check:
    if not (seen.primary and seen.fcv):
        return Check("fcv", Result.DEFERRED, "The FCV is read from the primary, and there is no primary now.")
    if seen.primary.fcv_target:
        detail = (
            f"A change of the FCV to {seen.primary.fcv_target} was started and not finished. "
            "Finalize to finish it."
        )
        return Check("fcv", Result.FAILED, detail)
    if behind := [member.address for member in seen.members if member.fcv not in (None, seen.fcv)]:
        detail = (
            f"The FCV is {seen.fcv}, which has not reached {listed(behind)} yet. The change waits for that."
        )
        return Check("fcv", Result.WARNING, detail)
    return Check("fcv", Result.PASSED, f"The servers report {seen.fcv}.")


def lag(seen: Observation) -> Check:
    worst = max(seen.members, key=lambda member: member.lag)
    if worst.lag > MAX_LAG_SECONDS:
        detail = (
            f"{worst.address} is {duration(worst.lag)} behind; the limit is {duration(MAX_LAG_SECONDS)}. "
            "Let it catch up, or write less for a while."
        )
        return Check("lag", Result.FAILED, detail)
    if voter := next((m for m in seen.members if m.conf.votes and m.lag > CAUGHT_UP_SECONDS), None):
        detail = (
            f"{voter.address} is {duration(voter.lag)} behind, so w:majority writes can wait that long "
            "while another voter is stopped."
        )
        return Check("lag", Result.WARNING, detail)
    return Check("lag", Result.PASSED, f"No member is more than {duration(max(worst.lag, 1))} behind.")


@_of_every_part
def oplog_window(seen: Observation) -> Check:
    if len(seen.members) == 1:
        return Check("oplog_window", Result.PASSED, "There is no member that has to catch up.")
    if seen.oplog is None:
        return Check("oplog_window", Result.PASSED, "The oplog is not full yet, so it holds every write.")
    needed = MIN_OPLOG_SECONDS + max(member.conf.delay for member in seen.members)
    holds = f"The oplog holds {duration(seen.oplog.seconds)} of writes"
    # A bulk load that is over leaves a short window, and endangers nobody.
    if max(seen.oplog.seconds, seen.oplog.at_present_rate) < needed:
        detail = (
            f"{holds}, and a restarted member may need {duration(needed)} of them to catch up. "
            "Wait for a quieter time, or enlarge the oplog on the Members page."
        )
        return Check("oplog_window", Result.FAILED, detail)
    if seen.oplog.seconds < COMFORTABLE_OPLOG_SECONDS:
        return Check("oplog_window", Result.WARNING, f"{holds}: enough, but avoid bulk loads meanwhile.")
    return Check("oplog_window", Result.PASSED, f"{holds}.")


def index_builds(seen: Observation, can_wait: bool = True) -> Check:
    if not seen.index_builds:
        return Check("index_builds", Result.PASSED, "No index is being built.")
    detail = (
        f"An index is being built on {listed(seen.index_builds)}, and a stepdown would fail the command "
        "that waits for it."
    )
    if can_wait:
        return Check("index_builds", Result.WARNING, f"{detail} The change lets it finish first.")
    return Check("index_builds", Result.FAILED, f"{detail} Let it finish, or drop the index.")


@_of_every_part
def majority(seen: Observation) -> Check:
    if seen.is_routers:
        return Check("majority", Result.PASSED, "Routers have no elections.")
    serving = [member for member in seen.members if not member.why_not_serving]
    for member in serving:
        if seen.can_spare(member) and not seen.is_majority(m for m in serving if m != member):
            votes = f"{sum(m.conf.votes for m in serving)} of {sum(m.conf.votes for m in seen.members)}"
            detail = (
                f"Only {votes} votes are up, so stopping {member.address} would leave no majority. "
                "Bring the missing voters back first."
            )
            return Check("majority", Result.FAILED, detail)
    if all(map(seen.can_spare, seen.members)):
        return Check("majority", Result.PASSED, "The others keep a majority of votes during each restart.")
    return Check(
        "majority",
        Result.WARNING,
        "With so few voting members, there is no majority, and so no primary, while one of them restarts.",
    )


@_of_every_part
def write_pause(seen: Observation) -> Check:
    if seen.is_routers:
        return Check("write_pause", Result.PASSED, "Drivers switch to the router that is not restarting.")
    confs = [member.conf for member in seen.members]
    voters = sum(conf.votes for conf in confs)
    data_voters = sum(conf.votes for conf in confs if not conf.arbiter)
    advice = "Three voting data members avoid this."
    if len(confs) == 1:
        pause = "There is one server: reads and writes pause for the few seconds of its restart."
    elif sum(conf.electable for conf in confs) == 1:
        pause = "Only one member can be primary: writes pause for the few seconds of its restart."
        if data_voters > 2:
            advice = "A second member with a priority above 0 avoids this."
    elif voters == 2:
        pause = "With two voters, w:majority writes pause while each of them restarts."
    elif data_voters - 1 <= voters // 2:
        pause = (
            "An arbiter does not acknowledge writes, so w:majority writes pause while each data member "
            "restarts."
        )
        advice = "Three voting data members and no arbiter avoid this."
    else:
        return Check("write_pause", Result.PASSED, "Writes pause only briefly, during the stepdown.")
    return Check("write_pause", Result.WARNING, f"{pause} {advice}")


def disk(free_mb: float, needed_mb: float, work: str = "a restart") -> Check:
    if free_mb >= needed_mb:
        return Check("disk", Result.PASSED, f"{free_mb:,.0f} MB are free.")
    detail = f"{free_mb:,.0f} MB are free and {work} needs {needed_mb:,.0f}. Ask an operator to make room."
    return Check("disk", Result.FAILED, detail)


def foreign_collations(version: str, names: Sequence[str], can_copy: bool = False) -> Check:
    named = some(names, 5)
    detail = (
        f"This build of {version} has another version of the collation library ICU, and cannot open "
        f"{named}. Clone the database to {version}, which rebuilds them, or first drop the collections and "
        "indexes that have a collation."
    )
    return Check("trial_start", Result.FAILED, f"{detail} {COPY_OFFER}" if can_copy else detail)
