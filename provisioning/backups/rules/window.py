"""Computes the periods to which a database can be restored, and the gaps between them."""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from provisioning.backups.rules.cut import MARGIN

# The oplog's times are in milliseconds.
TICK = timedelta(milliseconds=1)
ENDLESS, NEVER = 2**63 - 1, datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True)
class Base:
    """A backup that a replay can start from."""

    position: int
    at: datetime


@dataclass(frozen=True)
class Chain:
    """Captured oplog without a gap: the entries that follow `after`, up to `last`."""

    after: int
    last: int
    last_at: datetime

    def continues(self, base: Base) -> bool:
        return self.after <= base.position <= self.last


@dataclass(frozen=True)
class Stretch:
    start: datetime
    # None for a gap that lasts until the next backup.
    end: datetime | None


@dataclass(frozen=True)
class Window:
    restorable: list[Stretch]
    holes: list[Stretch]

    @property
    def in_order(self) -> list[Stretch]:
        return sorted([*self.restorable, *self.holes], key=lambda stretch: stretch.start)


def window(bases: Sequence[Base], chains: Sequence[Chain]) -> Window:
    """Returns the restorable periods and the gaps. Both arguments must be sorted oldest first."""
    restorable: list[Stretch] = []
    holes: list[Stretch] = []
    reached = None
    for chain in chains:
        if before := [base.at for base in bases if base.position < chain.after]:
            reached = reached or before[0]
        if start := next((base.at for base in bases if chain.continues(base)), None):
            holes += [Stretch(reached, start)] if reached and reached < start else []
            reached = max(start, chain.last_at)
            # More entries may have the time of the last one that was captured.
            restorable += [Stretch(start, reached - TICK)] if reached > start else []
        elif reached and chain is chains[-1]:
            holes.append(Stretch(reached, next((b.at for b in bases if b.position > chain.last), None)))
    return Window(restorable, holes)


def periods(bases: Sequence[Base], joins: Sequence[datetime]) -> list[tuple[Base | None, Chain]]:
    """Splits a cluster's past at the times when shards joined, since an earlier backup lacks such a shard.

    Returns each period's first backup, and how far its backups can reach. The last may have none yet.
    """
    firsts: dict[int, Base] = {}
    for base in bases:
        firsts.setdefault(bisect(joins, base.at), base)
    found: list[tuple[Base | None, Chain]] = []
    for count, base in firsts.items():
        last = min((later.position - 1 for n, later in firsts.items() if n > count), default=ENDLESS)
        found.append(
            (base, Chain(base.position, last, joins[count] - MARGIN if count < len(joins) else NEVER))
        )
    if firsts and len(joins) not in firsts:
        found.append((None, Chain(ENDLESS, ENDLESS, joins[-1])))
    return found


def shared(period: Chain, parts: Sequence[Sequence[Chain]]) -> list[Chain]:
    """Returns the stretches of a period that each part has a chain for."""
    found = [period]
    for chains in parts:
        overlaps = (
            Chain(max(a.after, b.after), min(a.last, b.last), min(a.last_at, b.last_at - MARGIN))
            for a in found
            for b in chains
        )
        found = [chain for chain in overlaps if chain.after <= chain.last]
    return found


def base_for(at: datetime, bases: Sequence[Base]) -> Base | None:
    """Returns the newest backup up to `at`. Any chain from an older one to `at` passes through it."""
    return max((base for base in bases if base.at <= at), key=lambda base: base.position, default=None)


def chain_to(at: datetime, base: Base, chains: Sequence[Chain]) -> Chain | None:
    """Returns the chain that leads from `base` past `at`. Only a later entry shows that none is missing."""
    return next((chain for chain in chains if chain.continues(base) and chain.last_at > at), None)


def may_yet_reach(base: Base, chains: Sequence[Chain]) -> bool:
    """Returns whether the capture, if it goes on without a gap, continues this backup."""
    return not chains or chains[-1].after <= base.position
