"""Kills this host's old members, starts them on the new files, and opens the new set to drivers.

It is a job so that a control plane that dies meanwhile does not leave the database down.
"""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from pymongo.errors import PyMongoError

from controlplane.refusals import Refusal
from provisioning.drivers import (
    data_files,
    job_context,
    monitors,
    oplog,
    replication,
    switched_version,
    write_lock,
)
from provisioning.drivers.connections import command, listens
from provisioning.drivers.job_context import Disturbed, JobContext
from provisioning.drivers.mongod import Mongod
from provisioning.switchover.jobs import hand_over
from provisioning.switchover.jobs.types import HAS_STARTED, LAST_WRITE, SWAP, Place, SwapArgs, SwapResult

FLUSH_SECONDS, LOCK_SECONDS = 60, 2
POLL_SECONDS = 0.02
# After this long any member stands for election, and those that were held back are started.
PATIENCE_SECONDS = 4
OPEN_SECONDS = 600


def swap(context: JobContext[SwapArgs]) -> SwapResult:
    args = context.args
    servers = {place.member: replace(context.server(place.member), is_member=True) for place in args.places}
    with ExitStack() as locks:
        for server in servers.values():
            locks.enter_context(server.lock())
        old = [place for place in args.places if context.server(place.incoming).data.exists()]
        if args.live and old:
            new_term = hand_over.await_seal(context)
            with ThreadPoolExecutor(1) as pool:
                stopping = pool.submit(hand_over.stop_stand_in, context, old, new_term)
                term = _stop_old(context, old, servers)
                stopping.result()
        else:
            term = _stop_old(context, old, servers)
        for place in old:
            if args.live:
                switched_version.note(
                    servers[place.member].folder, args.live.operation_id, place.launch.spec.version
                )
            folders = (context.server(name) for name in (place.incoming, place.outgoing))
            data_files.exchange(servers[place.member], *folders)
        # A start takes over a second of one core, so on a small host the others would hold these up.
        first = [place for place in args.places if place.is_first] or args.places
        later = [place for place in args.places if place not in first]
        for place in first:
            servers[place.member].start(place.launch)
        began = time.monotonic()
        while not _is_open(args, time.monotonic() - began):
            if later and time.monotonic() - began > PATIENCE_SECONDS:
                servers[later[-1].member].start(later.pop().launch)
            if not any(server.process for server in servers.values()) and not later:
                raise Disturbed(f"MongoDB did not start: {servers[first[0].member].last_error()}")
            if time.monotonic() - began > OPEN_SECONDS:
                raise Refusal("no_primary", f"The new members had no primary after {OPEN_SECONDS} s.")
            time.sleep(POLL_SECONDS)
        for place in later:
            servers[place.member].start(place.launch)
    return SwapResult(term)


def _stop_old(context: JobContext[SwapArgs], places: list[Place], servers: dict[str, Mongod]) -> int:
    """Kills the old members, and returns their term. The lock puts every acknowledged write on disk."""
    term, primaries = 0, []
    for place in places:
        with suppress(PyMongoError):
            member = place.launch.endpoint
            if place.launch.replica_set:
                term = max(term, command(member, {"replSetGetStatus": 1}, LOCK_SECONDS)["term"])
            hello = command(member, {"hello": 1}, LOCK_SECONDS)
            # A locked primary without a majority cannot finish its stepdown, so writes still wait on it.
            if hello["isWritablePrimary"] or "electionId" in hello:
                primaries.append(place)
                if not context.args.live:
                    # Most of the flush, before writes have to wait for it.
                    command(member, {"fsync": 1}, FLUSH_SECONDS)
                    write_lock.lock(member, LOCK_SECONDS)
            if last := command(member, {"hello": 1}, LOCK_SECONDS).get("lastWrite", {}).get("opTime"):
                (folder := context.server(place.outgoing).folder).mkdir(exist_ok=True)
                (folder / LAST_WRITE).write_text(f"{last['t']} {oplog.position_of(last['ts'])}")
    for place in primaries:
        with suppress(PyMongoError):
            if process := servers[place.member].process:
                monitors.freeze_and_hang_up(place.launch.endpoint, process)
    running = [process for place in places if (process := servers[place.member].process)]
    for process in running:
        process.send(signal.SIGKILL)
    if not all(process.ends_within(60) for process in running):
        raise Disturbed("an old member did not stop")
    return term


def _is_open(args: SwapArgs, waited: float) -> bool:
    for member in (place.launch.endpoint for place in args.places if listens(place.launch.address)):
        with suppress(PyMongoError):
            hello = command(member, {"hello": 1})
            if args.live:
                Path(args.live.verdicts, HAS_STARTED).touch()
            if not args.new_set or hello.get("setVersion", 0) > args.new_set.config["version"]:
                return True
            if hello["isWritablePrimary"]:
                replication.overtake(member, args.new_set.config)
                return True
            if hello.get("secondary") and (member.address == args.favourite or waited > PATIENCE_SECONDS):
                replication.step_up(member)
    return False


if __name__ == "__main__":
    job_context.main(SWAP, swap)
