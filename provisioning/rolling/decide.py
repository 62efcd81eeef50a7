"""Look afresh, then make at most one move."""

import time

from django.conf import settings

from provisioning.domain import checks
from provisioning.domain.observation import MemberRole, Observation
from provisioning.domain.roll import Finished, HandOver, Hold, Restart, next_move
from provisioning.engine.outcomes import Next, Outcome, Pause, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import OperationState
from provisioning.rolling import canary, hops, preflight
from provisioning.rolling.state import Roll, turn_back
from provisioning.runtime import loans

INDEX_BUILD_DEADLINE_SECONDS = 24 * 3600
# An undisturbed hop takes one move per member and two handovers.
MOVES_PER_MEMBER = 10


def _overdue(run: Run, reason: str) -> Outcome:
    roll = Roll(run)
    if roll.is_going_back and not any(map(roll.goal.needs_restart, roll.observe().members)):
        return _finish(roll)
    words = next((member.last_error for member in roll.members if member.last_error), None)
    return turn_back(run, f"{reason}. Its last words: {words}" if words else reason)


@step(_overdue)
def roll_decide(run: Run) -> Outcome:
    roll = Roll(run)
    if "verdict" in run.memory:
        return roll.go("roll_end")
    if not roll.is_going_back:
        if roll.operation.cancel_requested:
            return roll.turn_back(OperationState.CANCELLED, "It was cancelled")
        if turned := roll.turn_back_if_crashed():
            return turned
        if roll.operation.pause_requested:
            canary.rest(roll)
            return Pause()
        if late := preflight.too_late_to_move(roll):
            return late
    seen = roll.observe(thorough=True)
    match move := next_move(seen, roll.goal):
        case Finished():
            return _finish(roll)
        case Hold(reason):
            if not seen.has_every_primary:
                loans.thaw_all(roll.deployment)
            silence = roll.why_out_of_reach
            return Wait(f"{reason}; {silence}" if silence else reason)
    wait = obstacle(roll, seen, move) or _await_discovery(roll, seen, move)
    return wait or canary.watch(roll, seen) or _begin(roll, move)


def _await_discovery(roll: Roll, seen: Observation, move: Restart | HandOver) -> Wait | None:
    """Before a router stops, drivers need the time to find the one that was restarted before it."""
    if isinstance(move, Restart) and seen[move.address].role == MemberRole.ROUTER:
        for router in seen.others(seen[move.address]):
            back_for = time.time() - roll.memory.get("back_at", {}).get(router.address, 0)
            if router.role == MemberRole.ROUTER and back_for < settings.DRIVER_DISCOVERY_SECONDS:
                return Wait(f"drivers are finding {router.address} again", 0.5)
    return None


def obstacle(roll: Roll, seen: Observation, move: Restart | HandOver) -> Outcome | None:
    """The checks that can change, beyond what `next_move` looks at."""
    if isinstance(move, Restart) and not roll.is_going_back and (problem := roll.why_out_of_reach):
        return Wait(problem, 0.5)  # Its member may serve, but could be neither changed nor restarted.
    if isinstance(move, Restart) and seen[move.address].why_unsettled:
        return None  # Mending it disturbs nobody, and an index build may be waiting for its vote.
    if seen.index_builds:
        return roll.go("roll_await_index_builds")
    if roll.goal.mending:
        return None
    # A handover stops nobody, so no member has to catch up after it.
    found = [c for c in checks.live_checks(seen) if isinstance(move, Restart) or c.name != "oplog_window"]
    failure = checks.first_failure(found)
    return Wait(failure.detail, 0.5) if failure else None


def _begin(roll: Roll, move: Restart | HandOver) -> Next:
    roll.memory["moves"] += 1
    if roll.memory["moves"] > MOVES_PER_MEMBER * len(roll.members):
        return roll.turn_back(OperationState.ROLLED_BACK, "The set kept changing under the roll")
    if isinstance(move, HandOver):
        roll.memory["move"] = {"primary": move.primary, "successor": move.successor}
        roll.memory["move"]["part"] = roll.member(move.primary).part
        return roll.go("roll_prepare_hand_over")
    roll.memory["move"] = {"address": move.address, "part": roll.member(move.address).part}
    return roll.go("roll_reroute", move.address)


def _finish(roll: Roll) -> Next:
    if not roll.is_going_back:
        return hops.finish_hop(roll)
    turned = roll.memory["turned"]
    where = roll.standing
    if problem := roll.observe().why_unsettled:
        where = f"No member is left on anything but {roll.deployment.version}, but {problem}."
    return roll.end(OperationState(turned["state"]), f"{turned['reason']} {where}")


@step(lambda run, reason: Roll(run).give_up(reason), lambda run: INDEX_BUILD_DEADLINE_SECONDS)
def roll_await_index_builds(run: Run) -> Outcome:
    roll = Roll(run)
    seen = roll.observe(thorough=True)
    if seen.index_builds and not seen.why_unsettled and not roll.is_interrupted:
        if run.waited > canary.CANARY_START_SECONDS:
            canary.rest(roll)
        return Wait(f"an index is being built on {seen.index_builds[0]}", 0.5)
    return roll.go(run.memory.pop("after_index_builds", "roll_decide"))
