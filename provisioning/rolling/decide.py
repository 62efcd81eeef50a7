"""The main loop of a roll: observes the members, then makes at most one move (a restart or stepdown)."""

import time

from django.conf import settings

from provisioning.domain.observation import MemberRole, Observation
from provisioning.domain.roll import Blocked, Finished, Restart, Stepdown, next_move
from provisioning.engine.outcomes import Call, Outcome, Pause, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import Task, step
from provisioning.models import OperationState
from provisioning.rolling import canary, hops, restart, stepdown
from provisioning.rolling.obstacles import obstacle
from provisioning.rolling.state import Roll, home, roll_back
from provisioning.runtime import loans

# An undisturbed hop takes one restart per member and two stepdowns.
MOVES_PER_MEMBER = 10


def _overdue(run: Run, reason: str) -> Outcome:
    roll = Roll(run)
    if roll.is_rolling_back and not any(map(roll.goal.needs_restart, roll.observe().members)):
        return _finish(roll)
    last_error = next((member.last_error for member in roll.members if member.last_error), None)
    return roll_back(run, f"{reason}. Its last words: {last_error}" if last_error else reason)


@step("roll_decide", on=home, overdue=_overdue)
def decide(run: Run) -> Outcome:
    roll = Roll(run)
    if outcome := roll.state.verdict or (None if roll.is_rolling_back else _interruption(roll)):
        return outcome
    seen = roll.observe(thorough=True)
    match move := next_move(seen, roll.goal):
        case Finished():
            return _finish(roll)
        case Blocked(reason):
            if not seen.has_every_primary:
                loans.unfreeze_all(roll.deployment)
            unreachable = roll.why_host_unreachable
            return Wait(f"{reason}; {unreachable}" if unreachable else reason)
    wait = obstacle(roll, seen, move) or _await_discovery(roll, seen, move)
    return wait or canary.ensure_started(roll, seen) or _start_move(roll, move)


def _interruption(roll: Roll) -> Outcome | None:
    if roll.operation.cancel_requested:
        return roll.roll_back(OperationState.CANCELLED, "It was cancelled")
    if turned := roll.roll_back_if_crashed():
        return turned
    if roll.operation.pause_requested:
        canary.suspend(roll)
        return Pause()
    # A roll that raises the FCV has already begun, with its backup.
    has_begun = roll.state.moves or roll.deployment.version != roll.state.from_version or roll.raises_fcv
    return None if has_begun else roll.cancel_if_too_late()


def _await_discovery(roll: Roll, seen: Observation, move: Restart | Stepdown) -> Wait | None:
    """Delays a router's restart until drivers have had time to find the router restarted before it."""
    if isinstance(move, Restart) and seen[move.address].role == MemberRole.ROUTER:
        for router in seen.others(seen[move.address]):
            back_for = time.time() - roll.state.back_at.get(router.address, 0)
            if router.role == MemberRole.ROUTER and back_for < settings.DRIVER_DISCOVERY_SECONDS:
                return Wait(f"drivers are finding {router.address} again", 0.5)
    return None


def _start_move(roll: Roll, move: Restart | Stepdown) -> Outcome:
    roll.state.moves += 1
    if roll.state.moves > MOVES_PER_MEMBER * len(roll.members):
        return roll.roll_back(OperationState.ROLLED_BACK, "The set kept changing under the roll")
    task: Task
    if isinstance(move, Stepdown):
        part = roll.member(move.primary).part
        task = Task(stepdown.prepare, stepdown.StepdownState(move.primary, move.successor, part=part))
    else:
        task = Task(restart.reroute, restart.RestartState(move.address, part=roll.member(move.address).part))
    return Call([task], then=decide)


def _finish(roll: Roll) -> Outcome:
    if not (turned := roll.state.turned):
        return hops.finish_hop(roll)
    where = roll.summary
    if problem := roll.observe().why_unsettled:
        where = f"No member is left on anything but {roll.deployment.version}, but {problem}."
    return roll.end(turned.state, f"{turned.reason} {where}")
