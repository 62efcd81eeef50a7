"""What happened to a set, read from its servers' own logs."""

from dataclasses import dataclass, replace
from itertools import combinations
from math import inf

from tests.support.databases import LISTENING, NEW_CONFIG, SIGNALLED, STARTING, STATE_CHANGE

SERVING = ("SECONDARY", "ARBITER")


@dataclass(frozen=True, order=True)
class Stop:
    """A SIGTERM. Tests disturb members with other signals, so each of these is the product's."""

    at: float
    # When it next took its place in the set; for a standalone, when it listened.
    back_at: float
    address: str
    role: str


def stops(hosted, since=0):
    return sorted(stop for server in hosted.servers for stop in _stops_of(server) if stop.at >= since)


def _stops_of(server):
    lines = server.logged(SIGNALLED, STARTING, STATE_CHANGE, LISTENING)
    replicated = any(entry["id"] == STATE_CHANGE for _, entry in lines)
    role, stop, started = "STANDALONE", None, False
    for at, entry in lines:
        state = entry["attr"].get("newState")
        role, started = state or role, started or entry["id"] == STARTING
        if entry["id"] == SIGNALLED and not stop:
            stop, started = Stop(at, inf, server.address, role), False
        # A router does not log that it is starting, and only a new process begins to listen.
        elif stop and (started and state in SERVING if replicated else entry["id"] == LISTENING):
            yield replace(stop, back_at=at)
            stop = None
    if stop:
        yield stop


def unlogged_stop(server, at):
    changes = server.logged(STATE_CHANGE)
    back = (then for then, entry in changes if then > at and entry["attr"]["newState"] in SERVING)
    return Stop(at, next(back, inf), server.address, "unknown")


def overlaps(found):
    pairs = combinations(sorted(found), 2)
    return [(one, other) for one, other in pairs if one.address != other.address and other.at < one.back_at]


def elections_won(hosted, since=0):
    """(time, address), oldest first."""
    return sorted(
        (at, server.address)
        for server in hosted.servers
        for at, entry in server.logged(STATE_CHANGE)
        if entry["attr"]["newState"] == "PRIMARY" and at >= since
    )


def heartbeat_intervals(hosted):
    """In milliseconds: each that any member has used."""
    configs = (entry["attr"]["config"] for server in hosted.servers for _, entry in server.logged(NEW_CONFIG))
    return {config["settings"]["heartbeatIntervalMillis"] for config in configs}
