"""The main loop of a roll: observes the members, then makes at most one move (a restart or stepdown)."""

from provisioning.domain.observation import MemberRole, Observation
from provisioning.domain.roll import Blocked, Finished, Restart, Stepdown, next_move, restarts_beside
from provisioning.engine.outcomes import Call, Outcome, Pause, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import Task, step
from provisioning.models import OperationState
from provisioning.rolling import canary, discovery, hops, restart, stepdown
from provisioning.rolling.obstacles import hold_takeovers, obstacle
from provisioning.rolling.state import Roll, home, roll_back
from provisioning.runtime import loans

# An undisturbed hop takes one restart per member and two stepdowns.
MOVES_PER_MEMBER = 10


def _overdue(run: Run, reason: str) -> Outcome:
    roll = Roll(run)
    if roll.is_rolling_back and not any(map(roll.goal.needs_restart, roll.observe().members)):
        return _finish(roll)
    last_error = next((member.last_error for member in roll.members if member.last_error), None)
    return roll_back(run, f"{reason}. Last fatal log line: {last_error}" if last_error else reason)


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
            if roll.state.frozen_for:
                # The stepdown that they were frozen for has to wait, and its successor may be the cause.
                loans.unfreeze_all(roll.deployment)
                roll.state.frozen_for.clear()
            if seen.has_every_primary:
                hold_takeovers(roll, seen)
            else:
                loans.unfreeze_all(roll.deployment)
            unreachable = roll.why_host_unreachable
            return Wait(
                f"{reason}; {unreachable}" if unreachable else reason, is_progressing=roll.is_catching_up
            )
    wait = obstacle(roll, seen, move) or _await_discovery(roll, seen, move)
    return wait or canary.ensure_started(roll, seen) or _start_move(roll, seen, move)


def _interruption(roll: Roll) -> Outcome | None:
    if roll.operation.cancel_requested:
        return roll.roll_back(OperationState.CANCELLED, "It was cancelled")
    if turned := roll.roll_back_if_crashed():
        return turned
    if roll.operation.pause_requested:
        canary.suspend(roll)
        roll.state.builds_awaited_at = None
        return Pause()
    # A roll that raises the FCV has already begun, with its backup.
    has_begun = roll.state.moves or roll.deployment.version != roll.state.from_version or roll.raises_fcv
    return None if has_begun else roll.cancel_if_too_late()


def _await_discovery(roll: Roll, seen: Observation, move: Restart | Stepdown) -> Wait | None:
    """Delays a router's restart until its clients have found the router that was restarted before it."""
    if isinstance(move, Restart) and seen[move.address].role == MemberRole.ROUTER:
        for router in seen.others(seen[move.address]):
            is_back = router.role == MemberRole.ROUTER and router.address in roll.state.back_at
            if is_back and (wait := discovery.await_drivers(roll, move.address, router)):
                return wait
    return None


def _start_move(roll: Roll, seen: Observation, move: Restart | Stepdown) -> Outcome:
    roll.state.moves += 1
    if roll.state.moves > MOVES_PER_MEMBER * len(roll.members):
        return roll.roll_back(OperationState.ROLLED_BACK, "The members' roles or health kept changing")
    if isinstance(move, Stepdown):
        state = stepdown.StepdownState(move.primary, move.successor, part=roll.member(move.primary).part)
        return Call([Task(stepdown.prepare, state)], then=decide)
    addresses = [move.address, *_company(roll, seen, move)]
    states = (
        restart.RestartState(address, part=roll.member(address).part, has_company=len(addresses) > 1)
        for address in addresses
    )
    return Call([Task(restart.reroute, state) for state in states], then=decide, side_by_side=True)


def _company(roll: Roll, seen: Observation, move: Restart) -> list[str]:
    """Lists other shards' members to restart meanwhile. One with work to wait for is restarted alone."""
    hosts, busy = {member.address: member.host_id for member in roll.members}, roll.state.drained_seconds
    others = [] if move.address in busy else restarts_beside(seen, roll.goal, move, hosts)
    return [other.address for other in others if other.address not in busy]


def _finish(roll: Roll) -> Outcome:
    if not (turned := roll.state.turned):
        return hops.finish_hop(roll)
    where = roll.summary
    if problem := roll.observe().why_unsettled:
        where = f"Every member is set to run {roll.deployment.version}, but {problem}."
    return roll.end(turned.state, f"{turned.reason} {where}")
