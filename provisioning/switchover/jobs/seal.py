"""Ends the old set's writes at a moment when the stand-in has them all, and none can be applied twice."""

import fcntl
import itertools
import time
from math import inf
from pathlib import Path

from pymongo.errors import OperationFailure, PyMongoError

from controlplane.refusals import Refusal
from provisioning.domain import open_work
from provisioning.domain.open_work import WorkKind
from provisioning.domain.text import counted, some
from provisioning.drivers import activity, guard, identity, oplog, write_lock
from provisioning.drivers.connections import Client, Endpoint, command
from provisioning.drivers.job_context import JobContext
from provisioning.follower import endings
from provisioning.follower.follower import Follower, follow
from provisioning.follower.state import Checkpoint
from provisioning.follower.status import Status
from provisioning.imports.jobs.types import ImportArgs
from provisioning.switchover.jobs import verdicts
from provisioning.switchover.jobs.follow import route_of
from provisioning.switchover.jobs.types import SwapArgs

# For how long each try may hold up writes. The last figure is for all further tries.
HOLD_SECONDS = (2.0, 2.0, 3.0, 3.0, 5.0)
ACQUIRE_SECONDS = 0.5
# For how long a try looks for a gap between the application's long writes.
GAP_SECONDS = 10
BETWEEN_TRIES_SECONDS = 2
# A round of the follower that is this short had little to apply.
BRISK_ROUND_SECONDS = 0.25
# The last try begins this long before the old set's clock reaches the new oplog's first entry.
MARGIN_SECONDS = 10
FLUSH_SECONDS, POLL_SECONDS = 120, 0.005


class NotNow(Exception):
    """This try is given up. The message completes "because ..."."""


def seal(context: JobContext[SwapArgs], following: ImportArgs, folder: Path) -> int:
    """Leaves the old primary locked, and returns the new set's term. Or raises, and has changed nothing."""
    with (folder / "seal.lock").open("w") as turn:
        # A killed job's guard still has this, and would undo our lock too.
        fcntl.flock(turn, fcntl.LOCK_EX)
    sealer = _Sealer(context, following, folder)
    return follow(route_of(following), Checkpoint(Path(following.checkpoint)), sealer.report, sealer.work)


class _Sealer:
    def __init__(self, context: JobContext[SwapArgs], following: ImportArgs, folder: Path) -> None:
        assert following.origin.own
        assert context.args.live
        self.context, self.folder, self.live = context, folder, context.args.live
        self.old, self.new = following.origin.own.access, following.target.access
        self.holds = itertools.chain(HOLD_SECONDS, itertools.repeat(HOLD_SECONDS[-1]))
        self.why = ""

    def report(self, status: Status) -> None:
        why = self.why or "the copy has not caught up with the writes"
        if time.time() > self.live.ends_at - MARGIN_SECONDS:
            advice = "Try again at a quieter time."
            raise Refusal(
                "no_quiet_moment", f"There was no safe moment to switch over, because {why}. {advice}"
            )
        self.context.report(f"it is not safe to switch over yet, because {why}")

    def work(self, follower: Follower) -> int:
        while True:
            endings.await_ready(follower)
            try:
                return self._try(follower)
            except NotNow as error:
                self.why = str(error)
                print(f"{time.time():.3f} Not now: {error}.", flush=True)
            # It may have been given its caps and TTLs.
            follower.mirror.look_soon()
            again_at = time.monotonic() + BETWEEN_TRIES_SECONDS
            while time.monotonic() < again_at:
                follower.advance()

    def _try(self, follower: Follower) -> int:
        old, new = (
            self.old.member(_primary(follower.link.reader)),
            self.new.member(_primary(follower.link.writer)),
        )
        _await_gap(follower, old)
        identity.copy(old, new)
        # Most of each flush, before writes have to wait for it.
        for member in (*map(self.new.member, self.live.members), old):
            command(member, {"fsync": 1}, FLUSH_SECONDS)
        verdict, seconds = verdicts.new_path(self.folder), next(self.holds)
        with (self.folder / "seal.lock").open("w") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            with guard.standing_by(verdicts.release, old, str(verdict), seconds, [turn.fileno()]) as arm:
                _await_gap(follower, old)
                arm()
                ends_at = time.monotonic() + seconds
                _lock(old, seconds)
                term = self._drain(follower, old, new, ends_at)
                if not verdicts.seal(verdict, term):
                    raise NotNow(f"the last writes took more than {seconds:.0f} s to copy")
        print(f"{time.time():.3f} Sealed in {time.monotonic() - ends_at + seconds:.3f} s.", flush=True)
        return term

    def _drain(self, follower: Follower, old: Endpoint, new: Endpoint, ends_at: float) -> int:
        _require_no_write_in_doubt(old, ends_at)
        head = follower.now()
        if endings.drain(follower, 0) or time.monotonic() > ends_at:
            raise NotNow("the last writes took too long to copy")
        follower.mirror.activate()
        last = oplog.mark(new, "switchover")
        for member in map(self.new.member, self.live.members):
            while oplog.position_of(command(member, {"hello": 1})["lastWrite"]["opTime"]["ts"]) < last:
                if time.monotonic() > ends_at:
                    raise NotNow(f"the copy's member {member.address} is behind")
                time.sleep(POLL_SECONDS)
        # Again, since a bulk that is between two statements looks for an instant as if it had not begun.
        _require_no_write_in_doubt(old, ends_at)
        old_term, new_term = (command(each, {"replSetGetStatus": 1})["term"] for each in (old, new))
        if _primary(follower.link.reader) != old.address or _primary(follower.link.writer) != new.address:
            raise NotNow("there was an election")
        if not write_lock.is_locked(old) or follower.now() != head or head >> 32 >= self.live.ends_at:
            raise NotNow("the primary did not stay locked")
        return max(old_term - 1, new_term)


def _primary(client: Client) -> str:
    return client.admin.command("hello")["me"]


def _catch_up(follower: Follower) -> None:
    """Runs until the last changes will take little time, or on a busy host as little as they can."""
    earlier = inf
    while True:
        began, head = time.monotonic(), follower.now()
        while follower.position < head or not follower.is_compared:
            follower.advance(POLL_SECONDS, is_hurried=True)
        took = time.monotonic() - began
        if took < BRISK_ROUND_SECONDS or earlier <= took < HOLD_SECONDS[0]:
            return
        earlier = took


def _await_gap(follower: Follower, primary: Endpoint) -> None:
    """During a long write, a try would hold up every other one, and then be given up."""
    ends_at = time.monotonic() + GAP_SECONDS
    while True:
        _catch_up(follower)
        work = activity.open_work(primary, cursors=False)
        long = [w for w in work if w.kind != WorkKind.OPERATION and w.seconds >= open_work.BRIEF_SECONDS]
        if not long:
            return
        if time.monotonic() > ends_at:
            raise NotNow(f"the application has {open_work.count(long)} open")
        follower.advance(0.05, is_hurried=True)


def _lock(primary: Endpoint, seconds: float) -> None:
    try:
        write_lock.lock(primary, seconds, ACQUIRE_SECONDS)
    except PyMongoError as error:
        if error.timeout or isinstance(error, OperationFailure):
            raise NotNow("the primary could not be locked in time") from None
        raise


def _require_no_write_in_doubt(primary: Endpoint, ends_at: float) -> None:
    """The new set has no history of retryable writes, so it would apply the retry of such a one again."""
    while doubtful := write_lock.writes_in_doubt(primary):
        # The others only await their write concern.
        if any(write.is_blocked for write in doubtful) or time.monotonic() > ends_at:
            where = some(sorted({write.namespace for write in doubtful}), endings.MAX_NAMED)
            raise NotNow(f"the application had {counted(len(doubtful), 'write')} half done ({where})")
        time.sleep(POLL_SECONDS)
