"""How a deployment's version change would go, judged without asking a member."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any

from controlplane.refusals import Refusal
from insights.readings import DeploymentReading, MemberReading
from provisioning.domain import checks
from provisioning.domain.checks import Check, first_failure
from provisioning.domain.layout import MemberConfig
from provisioning.domain.observation import MemberView, Observation, OplogWindow
from provisioning.domain.route import lost_downgrades, route
from provisioning.domain.versions import Series


class Verdict(StrEnum):
    """The predicted outcome of a deployment's change, worst first."""

    # It would not be tried.
    BLOCKED = "blocked"
    WOULD_FAIL = "would_fail"
    # There is no fresh sample to judge by.
    UNKNOWN = "unknown"
    READY = "ready"


@dataclass(frozen=True)
class Prospect:
    verdict: Verdict = Verdict.READY
    # The pre-flight check that is in the way.
    check: str = ""
    reason: str = ""
    irreversible: bool = False
    # The versions that it would run, the target last.
    way: tuple[str, ...] = ()


@dataclass(frozen=True)
class KnownMember:
    address: str
    host: str
    config: dict[str, Any]
    is_too_stale: bool


def by_route(
    current: str, fcv: str, target: str, intermediate_versions: Sequence[str], accepted: bool
) -> Prospect:
    fcv = fcv or str(Series.of(current))
    try:
        hops = route(current, fcv, target, intermediate_versions)
    except Refusal as refusal:
        return Prospect(Verdict.BLOCKED, "path", str(refusal))
    way = tuple(hop.version for hop in hops)
    if not lost_downgrades(fcv, hops):
        return Prospect(way=way)
    detail = checks.path(current, fcv, hops, accepted).detail
    return Prospect(Verdict.READY if accepted else Verdict.BLOCKED, "path", detail, True, way)


def by_samples(
    members: Sequence[KnownMember],
    reading: DeploymentReading | None,
    now: datetime,
    max_age: float,
    needed_disk_mb: float,
) -> Prospect:
    if reading is None:
        return Prospect(Verdict.UNKNOWN, reason="No member has been sampled yet.")
    if blind := reading.why_no_data(now, max_age):
        return Prospect(Verdict.UNKNOWN, reason=blind)
    seen = _observation(members, reading)
    found = [checks.health(seen), checks.lag(seen), checks.oplog_window(seen)]
    if failure := first_failure([*found, *_disks(reading, needed_disk_mb)]):
        return Prospect(Verdict.WOULD_FAIL, failure.name, failure.detail)
    return Prospect()


def _observation(members: Sequence[KnownMember], reading: DeploymentReading) -> Observation:
    known = {member.address: member for member in members}
    primary = reading.primary
    window = primary.oplog_window if primary and primary.oplog_full else None
    return Observation(
        tuple(_view(sample, known.get(sample.address)) for sample in reading.members),
        oplog=None if window is None else OplogWindow(window, window),
    )


def _view(sample: MemberReading, member: KnownMember | None) -> MemberView:
    return MemberView(
        sample.address,
        sample.role,
        MemberConfig.from_mongo(member.config if member else {}),
        writable=sample.leads,
        lag=sample.lag or 0,
        is_too_stale=bool(member and member.is_too_stale),
    )


def _disks(reading: DeploymentReading, needed_mb: float) -> list[Check]:
    free = [m.disk_total - m.disk_used for m in reading.members if m.disk_total and m.disk_used is not None]
    return [checks.disk(min(free) / 2**20, needed_mb)] if free else []
