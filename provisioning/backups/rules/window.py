"""Computes the periods to which a database can be restored, and the gaps between them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

# The oplog's times are in milliseconds.
TICK = timedelta(milliseconds=1)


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


def base_for(at: datetime, bases: Sequence[Base]) -> Base | None:
    """Returns the newest backup up to `at`. Any chain from an older one to `at` passes through it."""
    return max((base for base in bases if base.at <= at), key=lambda base: base.position, default=None)


def chain_to(at: datetime, base: Base, chains: Sequence[Chain]) -> Chain | None:
    """Returns the chain that leads from `base` past `at`. Only a later entry shows that none is missing."""
    return next((chain for chain in chains if chain.continues(base) and chain.last_at > at), None)


def may_yet_reach(base: Base, chains: Sequence[Chain]) -> bool:
    """Returns whether the capture, if it goes on without a gap, continues this backup."""
    return not chains or chains[-1].after <= base.position
