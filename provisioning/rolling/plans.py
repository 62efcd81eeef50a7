"""Checks and plans each kind of roll, both when it is requested and when its operation starts."""

from dataclasses import dataclass, replace

from controlplane.refusals import Conflict, Refusal
from provisioning.domain import checks, tls
from provisioning.domain.checks import Check, Result
from provisioning.domain.observation import Observation
from provisioning.domain.route import Hop, require_supported, route
from provisioning.domain.versions import Series, sort_key
from provisioning.engine.workflows import Params
from provisioning.models import Deployment, Topology
from provisioning.rolling import copy_checks
from provisioning.rolling.chosen_options import require_allowed_on
from provisioning.rolling.params import (
    ChangeVersionParams,
    FinalizeParams,
    Method,
    RestartParams,
    StepDownParams,
    TlsParams,
)
from provisioning.runtime.fitness import usable_stable_versions


@dataclass(frozen=True)
class RollPlan:
    hops: list[Hop]
    checks: list[Check]
    restarts: bool = True
    generation: int = 0
    vacate: str = ""
    repairing: bool = False


def plan_roll(deployment: Deployment, params: Params, seen: Observation) -> RollPlan:
    if not isinstance(params, RestartParams) and (shard := deployment.unfinished_shard):
        # Until the shard has joined, it has its own FCV, which the next version may not support.
        raise Conflict("shard_unfinished", f"Adding {shard} did not finish. Add a shard again to finish it.")
    match params:
        case ChangeVersionParams():
            return _change(deployment, seen, params)
        case FinalizeParams():
            return _finalize(deployment, seen, params.series)
        case StepDownParams():
            return _step_down(deployment, seen)
        case TlsParams():
            return _change_tls(deployment, seen, params.tls)
    return _restart(deployment, seen)


def is_downgrade(deployment: Deployment, version: str) -> bool:
    """Whether any member would be downgraded, which a restart after an unfinished rollback also does."""
    return any(sort_key(member.wanted_version) > sort_key(version) for member in deployment.members.all())


def fcv_of(deployment: Deployment, seen: Observation) -> str:
    """Returns the FCV. Only a preview uses the stored one: without a primary the health check fails."""
    return seen.fcv or deployment.fcv or str(Series.of(deployment.version))


def hops_and_path_check(
    deployment: Deployment, fcv: str, params: ChangeVersionParams
) -> tuple[list[Hop], Check]:
    target = params.version
    if target == deployment.version:
        raise Refusal("same_version", f"The database already runs {target}.", field="version")
    if params.method == Method.COPY:
        require_supported(deployment.version, target)
        require_allowed_on(deployment, [target])
        return [Hop(target)], checks.path_by_copy(deployment.version, fcv, target)
    offer = f" {checks.COPY_OFFER}" if deployment.can_change_by_copy else ""
    try:
        hops = route(deployment.version, fcv, target, usable_stable_versions())
    except Refusal as refusal:
        if Series.of(target).is_atlas_only:
            raise
        raise Refusal(refusal.code, f"{refusal}{offer}", field=refusal.field) from None
    require_allowed_on(deployment, [hop.version for hop in hops])
    path = checks.path(deployment.version, fcv, hops, params.accept_irreversible)
    return hops, path if path.result == Result.PASSED else replace(path, detail=f"{path.detail}{offer}")


def _change(deployment: Deployment, seen: Observation, params: ChangeVersionParams) -> RollPlan:
    hops, path = hops_and_path_check(deployment, fcv_of(deployment, seen), params)
    if params.method == Method.COPY:
        require_one_version(deployment, seen)
        return RollPlan(hops, [path, *copy_checks.run(deployment, seen, params.version)])
    if hops[0].raise_fcv:
        require_one_version(deployment, seen)
    return RollPlan(hops, [path, *checks.live_checks(seen)])


def _change_tls(deployment: Deployment, seen: Observation, target: str) -> RollPlan:
    if target == deployment.tls:
        raise Refusal("same_tls", f"TLS is {target} already.", field="mode")
    require_one_version(deployment, seen)
    modes = tls.modes_between(deployment.tls, target, is_lone=len(seen.members) == 1)
    return RollPlan([Hop(deployment.version, tls=mode) for mode in modes], checks.live_checks(seen))


def _finalize(deployment: Deployment, seen: Observation, asked: str | None) -> RollPlan:
    series = str(Series.of(deployment.version))
    if asked not in (None, series):
        raise Refusal("other_series", f"Cannot finalize {asked}: the database runs {deployment.version}.")
    if seen.primary and seen.fcv == series and not seen.primary.fcv_target:
        raise Refusal("already_final", f"The feature compatibility version (FCV) is {series} already.")
    require_one_version(deployment, seen)
    found = [checks.health(seen), checks.lag(seen), checks.index_builds(seen)]
    return RollPlan([Hop(deployment.version, series)], found, restarts=False)


def _step_down(deployment: Deployment, seen: Observation) -> RollPlan:
    if deployment.topology == Topology.STANDALONE:
        raise Refusal("no_successor", "A standalone cannot step down: it has no other member.")
    if primary := seen.primary:
        best = max((member.conf.priority for member in seen.others(primary)), default=0)
        if not best:
            raise Refusal("no_successor", "No other member can become primary.")
        if best < primary.conf.priority:
            cause = f"{primary.address} has the highest priority, and would become primary again at once."
            raise Refusal("preferred_primary", cause)
    require_one_version(deployment, seen)
    found = [checks.health(seen), checks.lag(seen), checks.index_builds(seen)]
    vacate = primary.address if primary else ""
    return RollPlan([Hop(deployment.version)], found, restarts=False, vacate=vacate)


def _restart(deployment: Deployment, seen: Observation) -> RollPlan:
    """Plans a restart. An unhealthy member does not block it but goes first, since a restart may fix it."""
    generation = max(member.assigned.generation for member in seen.members if member.assigned) + 1
    found = [checks.index_builds(seen), checks.write_pause(seen)]
    return RollPlan([Hop(deployment.version)], found, generation=generation, repairing=True)


def require_one_version(deployment: Deployment, seen: Observation) -> None:
    if not all(deployment.spec.is_met_by(m.stamp or m.assigned) for m in seen.members):
        raise Refusal(
            "members_differ",
            f"An earlier operation left the members different ({seen.member_summary}). "
            f"Restart the database first, which brings them all to {deployment.version}.",
        )
