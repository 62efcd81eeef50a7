"""What each kind of roll would do to the set as it is seen. Asked at the request, and again at the start."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from controlplane.refusals import Conflict, Refusal
from provisioning.domain import checks, tls
from provisioning.domain.checks import Check, Result
from provisioning.domain.observation import Observation
from provisioning.domain.route import Hop, route
from provisioning.domain.versions import Series, sort_key
from provisioning.models import Channel, Deployment, OperationKind, Topology, Version
from provisioning.rolling.chosen_options import require_allowed_on


@dataclass(frozen=True)
class Itinerary:
    hops: list[Hop]
    checks: list[Check]
    restarts: bool = True
    generation: int = 0
    vacate: str = ""
    mending: bool = False


def itinerary(
    deployment: Deployment, kind: OperationKind, params: Mapping[str, Any], seen: Observation
) -> Itinerary:
    if kind != OperationKind.RESTART and (shard := deployment.unfinished_shard):
        # Until it has joined, it has an FCV of its own, which the next version may not read.
        raise Conflict("shard_unfinished", f"Adding {shard} did not finish. Add a shard again to finish it.")
    match kind:
        case OperationKind.CHANGE_VERSION:
            return _change(deployment, seen, params["version"], params["accept_irreversible"])
        case OperationKind.FINALIZE_VERSION:
            return _finalize(deployment, seen, params.get("series"))
        case OperationKind.STEP_DOWN:
            return _step_down(deployment, seen)
        case OperationKind.CHANGE_TLS:
            return _change_tls(deployment, seen, params["tls"])
    return _restart(deployment, seen)


def descends(deployment: Deployment, version: str) -> bool:
    """Also for a restart, if a rollback that could not finish has left a member on a later version."""
    return any(sort_key(member.wanted_version) > sort_key(version) for member in deployment.members.all())


def fcv_of(deployment: Deployment, seen: Observation) -> str:
    """Without a primary the health check fails, so the stored FCV only ever words a preview."""
    return seen.fcv or deployment.fcv or str(Series.of(deployment.version))


def way(deployment: Deployment, fcv: str, target: str, accepted: bool) -> tuple[list[Hop], Check]:
    if target == deployment.version:
        raise Refusal("same_version", f"The database already runs {target}.", field="version")
    stones = Version.objects.filter(channel=Channel.STABLE).values_list("version", flat=True)
    hops = route(deployment.version, fcv, target, list(stones))
    require_allowed_on(deployment, [hop.version for hop in hops])
    return hops, checks.path(deployment.version, fcv, hops, accepted)


def _change(deployment: Deployment, seen: Observation, target: str, accepted: bool) -> Itinerary:
    hops, path = way(deployment, fcv_of(deployment, seen), target, accepted)
    if hops[0].raise_fcv:
        require_one_version(deployment, seen)
    return Itinerary(hops, [path, *checks.live_checks(seen)])


def _change_tls(deployment: Deployment, seen: Observation, target: str) -> Itinerary:
    if target == deployment.tls:
        raise Refusal("same_tls", f"TLS is {target} already.", field="mode")
    require_one_version(deployment, seen)
    modes = tls.way(deployment.tls, target, is_lone=len(seen.members) == 1)
    return Itinerary([Hop(deployment.version, tls=mode) for mode in modes], checks.live_checks(seen))


def _finalize(deployment: Deployment, seen: Observation, asked: str | None) -> Itinerary:
    series = str(Series.of(deployment.version))
    if asked not in (None, series):
        raise Refusal("other_series", f"{asked} was to be final, but it runs {deployment.version} now.")
    if seen.primary and seen.fcv == series and not seen.primary.fcv_target:
        raise Refusal("already_final", f"The compatibility version is {series} already.")
    require_one_version(deployment, seen)
    found = [checks.health(seen), checks.lag(seen), checks.index_builds(seen)]
    return Itinerary([Hop(deployment.version, series)], found, restarts=False)


def _step_down(deployment: Deployment, seen: Observation) -> Itinerary:
    if deployment.topology == Topology.STANDALONE:
        raise Refusal("no_successor", "A standalone has no other member to hand over to.")
    if primary := seen.primary:
        best = max((member.seat.priority for member in seen.others(primary)), default=0)
        if not best:
            raise Refusal("no_successor", "No other member can become primary.")
        if best < primary.seat.priority:
            cause = f"{primary.address} has the highest priority, and would take the primary back at once."
            raise Refusal("preferred_primary", cause)
    require_one_version(deployment, seen)
    found = [checks.health(seen), checks.lag(seen), checks.index_builds(seen)]
    vacate = primary.address if primary else ""
    return Itinerary([Hop(deployment.version)], found, restarts=False, vacate=vacate)


def _restart(deployment: Deployment, seen: Observation) -> Itinerary:
    """It is the cure for a member in trouble, so such a member does not refuse it, and goes first."""
    generation = max(member.assigned.generation for member in seen.members if member.assigned) + 1
    builds = checks.index_builds(seen)
    if seen.index_builds and seen.why_unsettled:
        # The build may be waiting for that member's vote. The healthy ones still wait for the build.
        builds = replace(builds, result=Result.WARNING)
    found = [builds, checks.write_pause(seen)]
    return Itinerary([Hop(deployment.version)], found, generation=generation, mending=True)


def require_one_version(deployment: Deployment, seen: Observation) -> None:
    if not all(deployment.spec.is_met_by(m.stamp or m.assigned) for m in seen.members):
        raise Refusal(
            "members_differ",
            f"An earlier operation left the members different ({seen.whereabouts}). "
            f"Restart the database first, which brings them all to {deployment.version}.",
        )
