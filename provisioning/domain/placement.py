"""Chooses hosts for new members."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

LOOPBACK, LOOPBACK_PREFIX = "127.0.0.1", "127."


def is_loopback(address: str) -> bool:
    """Whether a host's or member's address is loopback. MongoDB refuses a set that mixes both kinds."""
    return address.startswith(LOOPBACK_PREFIX)


@dataclass(frozen=True)
class Site:
    """A host that takes new members."""

    host: str
    zone: str = ""
    capacity_mb: int | None = None
    used_mb: int = 0

    def has_room_for(self, memory_mb: int) -> bool:
        return self.capacity_mb is None or self.used_mb + memory_mb <= self.capacity_mb


@dataclass(frozen=True)
class Placed:
    """Where one member of the set is."""

    host: str
    zone: str = ""
    votes: bool = True


def place(
    sites: Sequence[Site], memory_mb: int, votes: Sequence[bool], present: Sequence[Placed] = ()
) -> list[str] | None:
    """Returns a host for each new member, or None if not all fit. Members share a host only if they must."""
    open_sites, placed = {site.host: site for site in sites}, list(present)
    # A host without a limit is filled as if it were the largest.
    largest = max((site.capacity_mb or 0 for site in sites), default=0) or 1
    chosen: dict[int, str] = {}
    # Voters first, since it is their spread that decides which failures the set rides out.
    for index in sorted(range(len(votes)), key=lambda index: not votes[index]):
        if not (roomy := [site for site in open_sites.values() if site.has_room_for(memory_mb)]):
            return None
        best = min(
            roomy,
            key=lambda site: (
                _crowding(site, [other for other in placed if other.votes and votes[index]]),
                _crowding(site, placed),
                (site.used_mb + memory_mb) / (site.capacity_mb or largest),
                site.host,
            ),
        )
        open_sites[best.host] = replace(best, used_mb=best.used_mb + memory_mb)
        placed.append(Placed(best.host, best.zone, votes[index]))
        chosen[index] = best.host
    return [chosen[index] for index in range(len(votes))]


def _crowding(site: Site, placed: Sequence[Placed]) -> tuple[int, int]:
    """Counts the members on the site's host, then in its zone. The host comes first: it fails more often."""
    return sum(other.host == site.host for other in placed), sum(other.zone == site.zone for other in placed)
