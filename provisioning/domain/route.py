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
    """Returns the hops of a change, on the paths that MongoDB's manual supports.

    That is fewer than start. Every upgrade begins at the FCV of the running series, though 9.0 would also
    start on the data of an 8.3 that is still at 8.0. A downgrade leads only to the FCV's own series.
    """
    running, wanted, held = Series.of(current), Series.of(target), Series.of(fcv)
    if wanted in (running, held):
        return [Hop(target)]
    if wanted < running:
        raise _no_way_back(target, held)
    require_supported(current, target)
    hops: list[Hop] = []
    while current != target:
        running = Series.of(current)
        current = target if wanted.reads(running) else _next_intermediate(running, target, stable_versions)
        hops.append(Hop(current, None if held == running else str(running)))
        held = running
    return hops


def require_supported(current: str, target: str) -> None:
    if (wanted := Series.of(target)).is_atlas_only and not Series.of(current).is_atlas_only:
        cause = f"MongoDB supports the rapid release {wanted} only on Atlas."
        raise Refusal("no_route", f"{cause} Choose a version of another series.", field="version")


def _no_way_back(target: str, fcv: Series) -> Refusal:
    wanted = Series.of(target)
    if wanted.reads(fcv):
        cause = f"At feature compatibility version (FCV) {fcv}, MongoDB supports a downgrade only to {fcv}."
    else:
        cause = (
            f"Downgrade not possible: {target} cannot read data at feature compatibility version (FCV) "
            f"{fcv}. The database was created on {fcv} or finalized there."
        )
    return Refusal("no_way_back", f"{cause} To use {wanted}, clone the database to it.", field="version")


def _next_intermediate(running: Series, target: str, candidates: Sequence[str]) -> str:
    def is_next(series: Series) -> bool:
        # One that already runs a rapid release may have no other way out.
        is_allowed = running.is_atlas_only or not series.is_atlas_only
        return is_allowed and running < series < Series.of(target) and series.reads(running)

    if reachable := [version for version in candidates if is_next(Series.of(version))]:
        return max(reachable, key=sort_key)
    raise Refusal(
        "no_route",
        f"{target} cannot read data at feature compatibility version (FCV) {running}, and the catalogue has "
        f"no stable version between the two. Ask an operator to add the series that follows {running}.",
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
    is_supported = Series.of(previous) in (Series.of(current), Series.of(fcv))
    return sort_key(previous) < sort_key(current) and is_supported
