"""The canary and the other loans, from the first move to the last."""

import logging
import time
from typing import Any

from django.conf import settings
from pymongo.errors import PyMongoError

from provisioning.domain import heartbeats
from provisioning.domain.observation import Observation
from provisioning.domain.tls import is_spoken
from provisioning.engine.outcomes import Wait
from provisioning.rolling.rules.forecast import STOP_BALANCER
from provisioning.rolling.rules.impact import Watch, impact
from provisioning.rolling.state import Roll
from provisioning.runtime import loans

logger = logging.getLogger(__name__)

# A roll goes ahead without its canary after this long; the report then shows the time as not covered.
CANARY_START_SECONDS = 10


def watch(roll: Roll, seen: Observation) -> Wait | None:
    """Before each move. None once everything is in place."""
    if wait := _stop_balancer(roll):
        return wait
    canary = loans.canary_of(roll.deployment)
    with loans.lock(roll.deployment):
        # Like an application, it has to change its way of connecting before the old one is closed.
        tls = is_spoken(roll.deployment.tls)
        if not (
            canary.process
            and roll.memory.get("canary_started_at")
            and roll.memory.get("canary_tls", False) == tls
        ):
            _collect(roll)
            roll.memory.update(canary_started_at=time.time(), canary_tls=tls)
            loans.start_canary(roll.run)
            roll.memory.pop("quickened", None)
        canary.attend()
        _quicken_heartbeats(roll, seen)
    starting = time.time() - roll.memory["canary_started_at"] < CANARY_START_SECONDS
    if not canary.progress and starting and not seen.why_unsettled:
        roll.run.begin("canary", "Start the canary, which measures what writers see")
        return Wait("the canary is starting", 0.02)
    roll.memory.setdefault("began_at", time.time())
    if seen.has_every_primary:
        roll.memory.setdefault("first_term", seen.term)
    return None


def _stop_balancer(roll: Roll) -> Wait | None:
    if not roll.deployment.is_sharded or roll.memory.get("balancer_rests"):
        return None
    roll.run.begin("balancer", STOP_BALANCER)
    try:
        if not loans.stop_balancer(roll.run):
            return Wait("the balancer is finishing its move", 0.5)
    except PyMongoError:
        if not (roll.goal.mending and roll.observe().why_unsettled):
            raise
        # What keeps it from answering may be what this roll is about to mend.
        roll.run.end("Put off, because the cluster does not answer.")
        return None
    roll.run.end()
    roll.memory["balancer_rests"] = True
    return None


def _quicken_heartbeats(roll: Roll, seen: Observation) -> None:
    if roll.memory.get("quickened") or not settings.FAST_HEARTBEATS:
        return
    hosts = {member.address: member.host_id for member in roll.members}
    sets = [[hosts.get(member.address) for member in part.members] for part in seen.sets.values()]
    if seen.primary and not seen.why_unsettled and heartbeats.may_be_fast(sets):
        try:
            for name, part in seen.sets.items():
                if part.primary and len(part.members) > 1:
                    loans.quicken_heartbeats(roll.run, part.primary.address, name)
            roll.memory["quickened"] = True
        except PyMongoError as error:
            logger.info("Going on with the usual heartbeats: %s", error)


def _collect(roll: Roll) -> None:
    """Ends this operation's canary, and keeps what it saw."""
    if not roll.memory.get("canary_started_at"):
        return
    canary = loans.canary_of(roll.deployment)
    canary.stop()
    with roll.run.fenced():
        if report := canary.progress:
            roll.memory.setdefault("watches", []).append(report)
        del roll.memory["canary_started_at"]


def give_back(roll: Roll, is_resting: bool = False) -> None:
    _collect(roll)
    loans.give_back(roll.deployment, is_resting)


def rest(roll: Roll) -> None:
    """Before a wait that may last hours. What cannot be given back now is left to upkeep, or the end."""
    try:
        give_back(roll, is_resting=True)
    except (PyMongoError, loans.NotReturned) as error:
        logger.info("Could not give everything back yet: %s", error)


def count_absence(roll: Roll, address: str, until: float) -> None:
    if since := roll.memory.get("away_since", {}).pop(address, None):
        seconds = roll.memory.setdefault("member_seconds", {})
        seconds[address] = seconds.get(address, 0) + until - since


def report(roll: Roll, seen: Observation) -> dict[str, Any] | None:
    """None if the operation never got as far as a move."""
    if "began_at" not in roll.memory:
        return None
    for address in list(roll.memory.get("away_since", {})):
        count_absence(roll, address, roll.memory["ended_at"])
    first_term = roll.memory.get("first_term")
    return impact(
        [Watch(**watch) for watch in roll.memory.get("watches", [])],
        roll.memory["began_at"],
        roll.memory["ended_at"],
        seen.term - first_term if seen.has_every_primary and first_term is not None else None,
        roll.memory.get("member_seconds", {}),
    )
