"""Move the primary to a chosen successor, without force, while writers wait as briefly as they can."""

import time

from django.conf import settings

from provisioning.domain.observation import MemberRole, MemberView, Observation
from provisioning.domain.roll import HandOver, next_move
from provisioning.drivers import replication
from provisioning.engine.outcomes import Next, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.rolling import decide, drain
from provisioning.rolling.rules.forecast import hand_over_title
from provisioning.rolling.state import Roll, turn_back
from provisioning.runtime import loans, members

# The primary learns from heartbeats who is frozen, and then picks the successor itself.
FREEZE_AHEAD_SECONDS = 0.5
# It does so with one message, which can be lost; an election then waits 10 s unless someone calls it.
NUDGE_AFTER_SECONDS = 0.3
THAW_AFTER_SECONDS = 3


def _move(run: Run) -> HandOver:
    return HandOver(run.memory["move"]["primary"], run.memory["move"]["successor"])


def _start_over(roll: Roll) -> Next:
    loans.thaw_all(roll.deployment)
    roll.run.end("Put off, because the set changed or someone asked to.")
    return roll.go("roll_decide")


def _still_wanted(roll: Roll, seen: Observation, move: HandOver) -> bool:
    return not roll.is_interrupted and next_move(seen, roll.goal) == move


def _rivals(seen: Observation, move: HandOver) -> list[str]:
    secondaries = [m for m in seen.members if m.role == MemberRole.SECONDARY and m.seat.electable]
    return [member.address for member in secondaries if member.address != move.successor]


def _undiscovered_for(roll: Roll, successor: MemberView) -> float:
    """Drivers look for a restarted member every 10 s. Electing one that they have not found costs 0.5 s."""
    back_for = min(successor.uptime, time.time() - roll.memory.get("back_at", {}).get(successor.address, 0))
    return settings.DRIVER_DISCOVERY_SECONDS - back_for


@step(turn_back, lambda run: settings.MEMBER_DEADLINE_SECONDS + settings.DRIVER_DISCOVERY_SECONDS)
def roll_prepare_hand_over(run: Run) -> Outcome:
    roll, move = Roll(run), _move(run)
    seen = roll.observe()
    if not _still_wanted(roll, seen, move):
        return _start_over(roll)
    successor = seen[move.successor]
    remaining = _undiscovered_for(roll, successor)
    if remaining > FREEZE_AHEAD_SECONDS:
        run.begin("discovery", f"Let drivers find {move.successor} again", move.successor)
        if successor.seat.priority > seen[move.primary].seat.priority:
            loans.freeze(run, [move.successor])
        return Wait(f"drivers are finding {move.successor} again", min(remaining - FREEZE_AHEAD_SECONDS, 0.5))
    run.begin("step_down", hand_over_title(move), move.primary)
    loans.freeze(run, _rivals(seen, move))
    loans.thaw(roll.deployment, [move.successor])
    time.sleep(FREEZE_AHEAD_SECONDS)
    return roll.go("roll_step_down")


@step(turn_back, lambda run: settings.MEMBER_DEADLINE_SECONDS + settings.DRAIN_SECONDS)
def roll_step_down(run: Run) -> Outcome:
    roll, move = Roll(run), _move(run)
    seen = roll.observe(thorough=True)
    if "asked_at" in run.memory["move"] and not seen[move.primary].leads:
        return roll.go("roll_await_primary")  # A worker died just after the command.
    if not _still_wanted(roll, seen, move) or decide.obstacle(roll, seen, move):
        return _start_over(roll)
    loans.freeze(run, _rivals(seen, move))
    if wait := drain.drain(roll, move.primary, cursors=False):
        return wait
    with run.fenced():
        run.memory["move"]["asked_at"] = time.time()
    if refusal := replication.step_down(members.endpoint(roll.deployment, move.primary)):
        # Each try holds writes for a moment, so they are spaced.
        return Wait(f"{move.primary} did not step down: {refusal}", 5)
    return roll.go("roll_await_primary")


@step(turn_back)
def roll_await_primary(run: Run) -> Outcome:
    roll, move = Roll(run), _move(run)
    if turned := roll.turn_back_if_crashed():
        loans.thaw(roll.deployment, [move.primary])
        return turned
    # Observing takes CPU from the election, at the one moment when writers are waiting for it.
    time.sleep(max(0.0, NUDGE_AFTER_SECONDS - run.waited))
    seen = roll.observe()
    if seen.primary and seen.primary.writable:
        loans.thaw_all(roll.deployment)
        run.end(f"{seen.primary.address} takes writes. {run.memory['move'].get('note', '')}".strip())
        return roll.go("roll_decide")
    if not any(member.leads for member in seen.members):
        _call_election(roll, seen, move)
    return Wait("no member takes writes yet")


def _call_election(roll: Roll, seen: Observation, move: HandOver) -> None:
    candidate = move.successor
    if roll.run.waited > THAW_AFTER_SECONDS or not seen[candidate].answers:
        # Any primary is better than none: the old one too, which a stepdown leaves frozen.
        loans.thaw_all(roll.deployment)
        loans.thaw(roll.deployment, [move.primary])
        candidate = move.primary
    if time.time() - roll.memory["move"].get("nudged_at", 0) > 1:
        replication.step_up(members.endpoint(roll.deployment, candidate))
        roll.memory["move"]["nudged_at"] = time.time()
