"""Runs a follower until it has reached a position."""

import time
from collections.abc import Callable
from functools import partial

from provisioning.follower import first_copy
from provisioning.follower.documents import Reading
from provisioning.follower.follower import Follower
from provisioning.follower.state import Name

POLL_SECONDS = 0.005
STALL_SECONDS = 30


class Stalled(Exception):
    """The change stream does not advance."""


def until(follower: Follower, is_done: Callable[[], bool], position: int) -> list[Name]:
    """Runs rounds until the position is reached and `is_done`. Returns the names that were redefined."""
    differed: list[Name] = []
    seen, idle_rounds, seen_at = follower.position, 0, time.monotonic()
    while True:
        differed += follower.advance(POLL_SECONDS, is_hurried=True)
        if follower.position >= position and is_done():
            return differed
        if follower.position != seen or follower.position >= position:
            seen, idle_rounds, seen_at = follower.position, 0, time.monotonic()
        elif (idle_rounds := idle_rounds + 1) > 10 and time.monotonic() - seen_at > STALL_SECONDS:
            raise Stalled("a majority of the source's members has not confirmed its last writes")


def changed_unseen(follower: Follower, but: Callable[[Name], bool] = lambda name: False) -> list[Name]:
    """Reads the collections that have no change stream, and names those that differ from their copies."""
    link, wanted, reading = follower.link, follower.mirror.wanted, Reading.since(follower.position)
    copies = {name: copied for name, copied in follower.state.all() if copied.tally and not but(name)}
    work = [partial(first_copy.tally_of, link.pair(name)[0], wanted[name], reading) for name in copies]
    tallies = link.side_by_side(work, follower.meter.repeat)
    return [name for name, tally in zip(copies, tallies, strict=True) if str(tally) != copies[name].tally]
