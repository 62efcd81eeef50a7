"""What a host does while another one seals the old set. That host may be lost, and its guard with it."""

import signal
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pymongo.errors import PyMongoError

from provisioning.drivers import local_database, monitors, write_lock
from provisioning.drivers.connections import command
from provisioning.drivers.job_context import Disturbed, JobContext
from provisioning.switchover.jobs import seal, verdicts
from provisioning.switchover.jobs.types import STANDING_BY, Place, SwapArgs

POLL_SECONDS, LOOK_SECONDS = 0.02, 1
# By now the other host has either told of its seal or unlocked.
ABANDONED_SECONDS = 2 * max(seal.HOLD_SECONDS)


def await_term(context: JobContext[SwapArgs]) -> int:
    """Returns the term that the sealing host gave a member here, or 0 once this host has a verdict."""
    args, live = context.args, context.args.live
    assert live
    assert args.new_set
    context.report(STANDING_BY)
    with_data = [place for place in args.places if not place.is_arbiter]
    locks = [_Lock(context, place) for place in with_data]
    while not verdicts.sealed_term(Path(live.verdicts)):
        for beside in filter(None, (place.beside for place in with_data)):
            with suppress(PyMongoError):
                if term := local_database.adopted_term(beside.endpoint, args.new_set.config["_id"]):
                    return term
        for lock in locks:
            lock.end_if_abandoned()
        # While this job runs, nothing restarts a member here.
        if time.time() > live.ends_at + ABANDONED_SECONDS:
            raise Disturbed("the host that runs the switch did not finish it")
        time.sleep(POLL_SECONDS)
    return 0


class _Lock:
    """Follows how long an old member has been locked with no write between."""

    def __init__(self, context: JobContext[SwapArgs], place: Place) -> None:
        self.member, self.launch = place.launch.endpoint, place.before
        self.server = replace(context.server(place.member), is_member=True)
        self.last_write: object = None
        self.since = self.looked_at = time.monotonic()

    def end_if_abandoned(self) -> None:
        if (now := time.monotonic()) < self.looked_at + LOOK_SECONDS:
            return
        self.looked_at = now
        with suppress(PyMongoError):
            last_write = command(self.member, {"hello": 1}, LOOK_SECONDS).get("lastWrite")
            if last_write != self.last_write or not write_lock.is_locked(self.member):
                self.last_write, self.since = last_write, now
            elif now > self.since + ABANDONED_SECONDS and (process := self.server.process):
                # Not an unlock, since the set may be sealed. After a kill, a write needs an election,
                # which shows a majority of hosts that the seal is broken.
                with suppress(PyMongoError):
                    monitors.freeze_and_hang_up(self.member, process)
                process.send(signal.SIGKILL)
                assert self.launch
                if process.ends_within(60):
                    self.server.start(self.launch)
