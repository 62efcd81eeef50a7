"""Plans the upgrade path from one version to another."""

from collections.abc import Sequence
from dataclasses import dataclass

from controlplane.refusals import Refusal
from provisioning.domain.versions import Series, sort_key


@dataclass(frozen=True)
class Hop:
    version: str
    # The FCV that has to be set before this hop. That cannot be undone.
    raise_fcv: str | None = None
    # The TLS mode that it leads to, if that changes.
    tls: str | None = None


def route(current: str, fcv: str, target: str, stable_versions: Sequence[str]) -> list[Hop]:
    wanted, held = Series.of(target), Series.of(fcv)
    if wanted.reads(held):
        return [Hop(target)]
    if wanted < Series.of(current):
        raise Refusal(
            "no_way_back",
            f"{target} cannot read this data, which is at compatibility version {fcv}: it was created on "
            f"{fcv} or finalized there. To use {wanted}, clone the database to it.",
            field="version",
        )
    hops: list[Hop] = []
    while current != target:
        running = Series.of(current)
        current = target if wanted.reads(running) else _next_intermediate(running, target, stable_versions)
        hops.append(Hop(current, None if Series.of(current).reads(held) else str(running)))
        held = running if hops[-1].raise_fcv else held
    return hops


def _next_intermediate(running: Series, target: str, candidates: Sequence[str]) -> str:
    between = [version for version in candidates if running < Series.of(version) < Series.of(target)]
    if reachable := [version for version in between if Series.of(version).reads(running)]:
        return max(reachable, key=sort_key)
    raise Refusal(
        "no_route",
        f"{target} cannot read data at compatibility version {running}, and the catalogue has no stable "
        f"version between the two. Ask an operator to add the series that follows {running}.",
        field="version",
    )


def final_fcv(fcv: str, hops: Sequence[Hop]) -> str:
    return next((hop.raise_fcv for hop in reversed(hops) if hop.raise_fcv), fcv)


def lost_downgrades(fcv: str, hops: Sequence[Hop]) -> list[str]:
    """Returns the series that can be run now or on the way, but cannot be downgraded to afterwards."""
    return [fcv, *(hop.raise_fcv for hop in hops if hop.raise_fcv)][:-1]


def can_go_back(current: str, fcv: str, previous: str) -> bool:
    if not (previous and fcv):
        return False
    return sort_key(previous) < sort_key(current) and Series.of(previous).reads(Series.of(fcv))
