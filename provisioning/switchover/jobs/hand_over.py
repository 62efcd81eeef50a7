"""Turns the running stand-in into the new set, within the pause that follows the seal.

A member reads its stored configuration and term only when it starts. So they are written while it runs, and
that also tells the jobs on other hosts of the seal, without the control plane.
"""

import signal
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pymongo.errors import PyMongoError

from controlplane.files import write_atomically
from controlplane.refusals import Refusal
from provisioning.drivers import data_files, local_database, replication, scratch, trial, write_lock
from provisioning.drivers.connections import Endpoint, command
from provisioning.drivers.job_context import Disturbed, JobContext
from provisioning.switchover.jobs import seal, standing_by, verdicts
from provisioning.switchover.jobs.types import SEAL_BROKEN, Place, SwapArgs

LOOK_SECONDS, FLUSH_SECONDS = 1, 60
# The old secondaries must not elect one of themselves if their host is slow to switch.
FREEZE_SECONDS = 3600
ADOPTED = "adopted"


def await_seal(context: JobContext[SwapArgs]) -> int:
    """Seals the old set, or waits until another host has. Returns the new set's term."""
    args, live = context.args, context.args.live
    assert live
    assert args.new_set
    folder = Path(live.verdicts)
    here = [place.launch.endpoint for place in args.places]
    terms = _terms_of(here)
    if live.following and not verdicts.sealed_term(folder):
        term, is_fresh = seal.seal(context, live.following, folder), True
    elif is_fresh := bool(term := standing_by.await_term(context)):
        verdicts.seal(verdicts.new_path(folder), term)
    else:
        # This seal may be from before a crash, which ends the lock.
        term = verdicts.sealed_term(folder)
    # Other hosts' members are being killed, so asking them would hold up the switch. But an election
    # needs a majority of the old members, so one of any majority of hosts has seen its term rise.
    is_calm = is_fresh and all(terms) and terms == _terms_of(here)
    everywhere = [replace(here[0], address=member["host"]) for member in args.new_set.config["members"]]
    if is_serving_again(here if is_calm else everywhere, args.new_set.id, term):
        raise Refusal(SEAL_BROKEN, "The switch was interrupted, and the old members have taken writes since.")
    if live.following:
        # After a restart of this job, the old addresses may be the new members'.
        _tell_other_hosts(args, term, freezes=is_fresh)
    return term


def _terms_of(members: Sequence[Endpoint]) -> list[int]:
    """Returns 0 for a member that does not answer."""

    def term_of(member: Endpoint) -> int:
        with suppress(PyMongoError):
            return command(member, {"replSetGetStatus": 1}, LOOK_SECONDS)["term"]
        return 0

    return [*map(term_of, members)]


def is_serving_again(members: Sequence[Endpoint], new_set_id: str, term: int) -> bool:
    """Whether the old set has elected or been unlocked since it was sealed, in the term after `term`."""

    def has_moved(member: Endpoint) -> bool:
        with suppress(PyMongoError):
            config = command(member, {"replSetGetConfig": 1}, LOOK_SECONDS)["config"]
            if str(config["settings"]["replicaSetId"]) != new_set_id:
                hello = command(member, {"hello": 1}, LOOK_SECONDS)
                is_later = hello.get("lastWrite", {}).get("opTime", {}).get("t", 0) > term + 1
                return is_later or (hello["isWritablePrimary"] and not write_lock.is_locked(member))
        return False

    with ThreadPoolExecutor(len(members)) as pool:
        return any(pool.map(has_moved, members))


def _tell_other_hosts(args: SwapArgs, term: int, freezes: bool) -> None:
    """The control plane tells those that this does not reach."""
    live, new_set = args.live, args.new_set
    assert live
    assert live.following
    assert new_set
    following, here = live.following, {p.launch.address for p in args.places}
    here |= {place.beside.address for place in args.places if place.beside}
    assert following.origin.own
    old, new = following.origin.own.access, following.target.access

    def tell(address: str) -> None:
        with suppress(PyMongoError):
            if address in live.members:
                local_database.adopt(new.member(address), new_set.first_config(live.heartbeat_ms), term)
            elif freezes:
                replication.freeze(old.member(address), FREEZE_SECONDS)

    addresses = [*live.members, *(member["host"] for member in new_set.config["members"])]
    with ThreadPoolExecutor(len(addresses)) as pool:
        list(pool.map(tell, (address for address in addresses if address not in here)))


def stop_stand_in(context: JobContext[SwapArgs], places: Sequence[Place], term: int) -> None:
    """Leaves these members of the stand-in stopped, with the files of the new set's."""
    live, new_set = context.args.live, context.args.new_set
    assert live
    assert new_set

    def adopt(member: Endpoint) -> None:
        local_database.adopt(member, new_set.first_config(live.heartbeat_ms), term)

    def stop(place: Place) -> None:
        server, launch = replace(context.server(place.incoming), is_member=True), place.beside
        assert launch
        is_done = place.is_arbiter or (server.folder / ADOPTED).exists()
        if process := server.process:
            with suppress(PyMongoError):
                if not is_done:
                    adopt(launch.endpoint)
                    # It also stores each collection's count, which recovery does not work out.
                    command(launch.endpoint, {"fsync": 1}, FLUSH_SECONDS)
                    is_done = True
            process.send(signal.SIGKILL)
            if not process.ends_within(60):
                raise Disturbed("a member of the copy did not stop")
        if place.is_arbiter:
            data_files.make_empty(server)
        elif not is_done:
            trial.kill(alone := context.server(place.incoming))  # An earlier try's.
            as_standalone = replace(launch, replica_set="", oplog_mb=None, tls_files=None, ca_file="")
            with scratch.running(alone, as_standalone) as endpoint:
                adopt(endpoint)
        write_atomically(server.folder / ADOPTED, "")

    with ThreadPoolExecutor(max(1, len(places))) as pool:
        list(pool.map(stop, places))
