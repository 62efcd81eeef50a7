"""Makes the copy what a source that is being written to was at one moment."""

from contextlib import closing

from provisioning.drivers.definitions import FUNCTIONS
from provisioning.follower import catch_up
from provisioning.follower.changes import WIRE_5, WRITES, Changes
from provisioning.follower.documents import Reading
from provisioning.follower.follower import Follower
from provisioning.follower.state import Name

# How long after a transaction's commit a shard may log it: longer than an election.
LATE_COMMIT_SECONDS = 15


def reach(follower: Follower) -> list[Name]:
    """Tries for the present moment. Returns the collections that kept the copy from it, if any."""
    mirror = follower.mirror
    if unsettled := [*mirror.stale, *mirror.unfinished()]:
        return unsettled
    moment, follower.has_read_ahead = follower.now(), False
    reading = Reading.at(moment, in_transaction=follower.wire_version < WIRE_5)
    if follower.is_cluster:
        _hold_late_commits(follower, moment)
    while (follower.position < moment or follower.holds_documents) and not mirror.stale:
        follower.apply_next(catch_up.POLL_SECONDS, reading, moment)
        follower.meter.repeat()
    if mirror.stale or follower.has_read_ahead:
        return list(mirror.stale) or [name for name, each in mirror.wanted.items() if each.is_capped]
    for name in catch_up.changed_unseen(follower):
        mirror.forget(name)
        # No snapshot can be read of system.js.
        if name[1] != FUNCTIONS:
            follower.link.pair(name)[1].drop()
            del mirror.stale[name]
            follower.link.side_by_side([lambda: mirror.copy(name, reading)], follower.meter.repeat)  # noqa: B023
    mirror.look_soon()
    return mirror.reconcile(moment)


def _hold_late_commits(follower: Follower, moment: int) -> None:
    """A transaction across shards can be in the snapshot though some of its changes bear a later time."""
    link, state, until = follower.link, follower.state, moment + (LATE_COMMIT_SECONDS << 32)
    keys: dict[Name, set[bytes]] = {}
    with closing(Changes(link.reader, sorted(state.databases), moment + 1, link.route.has_all)) as later:
        while later.position < until:
            for change in later.read(0.5, until):
                if change.kind in WRITES and change.in_transaction:
                    keys.setdefault((change.database, change.collection), set()).add(change.key)
            follower.meter.repeat()
    for name, some in keys.items():
        if (copied := state.get(name)) and not copied.tally:
            copied.held += some
