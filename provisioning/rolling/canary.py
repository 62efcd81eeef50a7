"""Starts and ends a roll's loans: the canary writer, fast heartbeats and a stopped balancer."""

import logging
import time
from dataclasses import asdict
from typing import Any

import msgspec
from django.conf import settings
from pymongo.errors import PyMongoError

from controlplane.times.durations import duration
from provisioning.domain import cluster, heartbeats
from provisioning.domain.observation import Observation
from provisioning.domain.tls import connects_with_tls
from provisioning.engine.outcomes import Wait
from provisioning.rolling.jobs.types import CANARY_MODULE, CanaryArgs
from provisioning.rolling.rules.forecast import STOP_BALANCER
from provisioning.rolling.rules.impact import Watch, impact
from provisioning.rolling.state import Roll
from provisioning.runtime import loans, members, signals

logger = logging.getLogger(__name__)

# A roll goes ahead without its canary after this long; the report then shows the time as not covered.
CANARY_START_SECONDS = 10


def ensure_started(roll: Roll, seen: Observation) -> Wait | None:
    """Puts the canary and the other loans in place before a move. Returns None once they are."""
    if wait := _stop_balancer(roll):
        return wait
    canary, state = loans.canary_job(roll.deployment), roll.state
    with loans.lock(roll.deployment):
        # Like an application, the canary has to switch to or from TLS before the old mode is closed.
        tls = connects_with_tls(roll.deployment.tls)
        if not (canary.process and state.canary_started_at and state.canary_tls == tls):
            _collect(roll)
            state.canary_started_at, state.canary_tls = time.time(), tls
            _start(roll)
            state.quickened = False
            if not (state.began_at or roll.goal.repairing):
                # While the canary starts, so that the receivers cost the roll no time.
                signals.roll_begins.send_robust(None, operation=roll.operation)
        canary.keepalive()
        _speed_up_heartbeats(roll, seen)
    starting = time.time() - state.canary_started_at < CANARY_START_SECONDS
    if not canary.progress and starting and not seen.why_unsettled:
        roll.run.begin("canary", "Start test writes, to measure the impact on applications")
        return Wait("the test writes are starting", 0.02)
    state.began_at = state.began_at or time.time()
    if seen.has_every_primary and state.first_term is None:
        state.first_term = seen.term
    return None


def _start(roll: Roll) -> None:
    deployment = roll.deployment
    loans.record_canary(roll.run)
    args = CanaryArgs(
        **asdict(members.access(deployment)),
        addresses=deployment.addresses(cluster.ROUTERS if deployment.is_sharded else ""),
        replica_set=deployment.replica_set,
        shards=loans.canary_shards(deployment),
        # Longer than any one move, since the roll sends a keepalive before each.
        patience=4 * settings.MEMBER_DEADLINE_SECONDS + settings.DRAIN_LIMIT_SECONDS + 60,
    )
    canary = loans.canary_job(deployment)
    canary.discard()
    canary.start(CANARY_MODULE, args)


def _stop_balancer(roll: Roll) -> Wait | None:
    if not roll.deployment.is_sharded or roll.state.balancer_rests:
        return None
    roll.run.begin("balancer", STOP_BALANCER)
    try:
        if not loans.stop_balancer(roll.run):
            roll.state.balancer_awaited_at = since = roll.state.balancer_awaited_at or time.time()
            waited = time.time() - since
            reason = f"the balancer is finishing a chunk migration (for {duration(waited)})"
            return Wait(reason, 0.5, is_progressing=waited < settings.DRAIN_LIMIT_SECONDS)
    except PyMongoError:
        if not (roll.goal.repairing and roll.observe().why_unsettled):
            raise
        # The cluster may be failing because of the member that this roll is about to repair.
        roll.run.end("Postponed: the cluster does not answer.")
        return None
    roll.run.end()
    roll.state.balancer_rests = True
    return None


def _speed_up_heartbeats(roll: Roll, seen: Observation) -> None:
    if roll.state.quickened or not settings.FAST_HEARTBEATS:
        return
    hosts = {member.address: member.host_id for member in roll.members}
    sets = [[hosts.get(member.address) for member in part.members] for part in seen.sets.values()]
    if seen.primary and not seen.why_unsettled and heartbeats.may_be_fast(sets):
        try:
            for name, part in seen.sets.items():
                if part.primary and len(part.members) > 1:
                    loans.shorten_heartbeat_interval(roll.run, part.primary.address, name)
            roll.state.quickened = True
        except PyMongoError as error:
            logger.info("Going on with the usual heartbeats: %s", error)


def _collect(roll: Roll) -> None:
    """Stops this operation's canary, and stores its measurements."""
    if not roll.state.canary_started_at:
        return
    canary = loans.canary_job(roll.deployment)
    canary.stop()
    with roll.run.fenced():
        if report := canary.progress:
            roll.state.watches.append(msgspec.convert(report, Watch))
        roll.state.canary_started_at = None


def release(roll: Roll, is_resting: bool = False) -> None:
    _collect(roll)
    roll.state.frozen_for.clear()
    loans.release(roll.deployment, is_resting)


def suspend(roll: Roll) -> None:
    """Releases the loans before a wait of perhaps hours. Any left are released later, or at the end."""
    try:
        release(roll, is_resting=True)
    except (PyMongoError, loans.NotReleased) as error:
        logger.info("Could not give everything back yet: %s", error)


def count_absence(roll: Roll, address: str, until: float) -> None:
    if since := roll.state.away_since.pop(address, None):
        seconds = roll.state.member_seconds
        seconds[address] = seconds.get(address, 0) + until - since


def report(roll: Roll, seen: Observation) -> dict[str, Any] | None:
    """Reports the roll's impact, or None if it never got as far as a move."""
    state = roll.state
    if not state.began_at:
        return None
    for address in list(state.away_since):
        count_absence(roll, address, state.ended_at)
    elections = (
        seen.term - state.first_term if seen.has_every_primary and state.first_term is not None else None
    )
    return impact(state.watches, state.began_at, state.ended_at, elections, state.member_seconds)
