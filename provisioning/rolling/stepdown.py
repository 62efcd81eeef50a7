"""Moves the primary to a chosen successor, without force, while writers wait as briefly as they can."""

import time
from contextlib import suppress
from dataclasses import replace

from django.conf import settings
from pymongo.errors import PyMongoError

from provisioning.domain.observation import MemberRole, MemberView, Observation
from provisioning.domain.roll import Stepdown, next_move
from provisioning.drivers import replication
from provisioning.engine.outcomes import Ask, Done, Next, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.rolling import discovery, drain
from provisioning.rolling.obstacles import hold_takeovers, obstacle
from provisioning.rolling.rules.forecast import stepdown_title
from provisioning.rolling.state import Move, Roll, home, roll_back
from provisioning.runtime import loans, members

# The primary learns from heartbeats who is frozen, and then picks the successor itself.
FREEZE_AHEAD_SECONDS, SLOW_FREEZE_AHEAD_SECONDS = 0.25, 0.5
# It tells the successor in one message. If that is lost, an election waits 10 s unless we call one.
NUDGE_AFTER_SECONDS = 0.3
# Observing takes CPU from the election, at the one moment when writers are waiting for it.
ELECTION_SECONDS = 0.15
UNFREEZE_AFTER_SECONDS = 3


class StepdownState(Move):
    primary: str
    successor: str
    asked_at: float | None = None
    nudged_at: float = 0
    # The successor outranks the primary, and is frozen while the application's work is waited for.
    is_held: bool = False

    @property
    def move(self) -> Stepdown:
        return Stepdown(self.primary, self.successor)


def _start_over(roll: Roll) -> Done:
    loans.unfreeze_all(roll.deployment)
    roll.state.frozen_for.clear()
    return roll.put_off()


def _still_wanted(roll: Roll, seen: Observation, move: Stepdown) -> bool:
    return not roll.is_interrupted and next_move(seen, roll.goal) == move


def _other_candidates(seen: Observation, move: Stepdown) -> list[str]:
    secondaries = [m for m in seen.members if m.role == MemberRole.SECONDARY and m.conf.electable]
    return [member.address for member in secondaries if member.address != move.successor]


@step(
    "roll_prepare_hand_over",
    on=home,
    deadline=lambda run: settings.MEMBER_DEADLINE_SECONDS + settings.DRIVER_DISCOVERY_SECONDS,
    overdue=roll_back,
)
def prepare(run: Run[StepdownState]) -> Outcome:
    roll, move = Roll(run), run.state.move
    seen = roll.observe()
    if not _still_wanted(roll, seen, move):
        return _start_over(roll)
    successor = seen[move.successor]
    if wait := discovery.await_drivers(roll, move.primary, successor):
        run.begin("discovery", f"Wait for drivers to reconnect to {move.successor}", move.successor)
        if successor.conf.priority > seen[move.primary].conf.priority:
            loans.freeze(run, [move.successor])
        return wait
    run.begin("step_down", stepdown_title(move), move.primary)
    loans.freeze(run, _other_candidates(seen, move))
    _free_successor(roll, move)
    return Next(step_down)


def _free_successor(roll: Roll, move: Stepdown) -> None:
    loans.unfreeze(roll.deployment, [move.successor])
    since = time.time() - roll.state.frozen_for.pop(move.successor, 0)
    needed = FREEZE_AHEAD_SECONDS if roll.state.quickened else SLOW_FREEZE_AHEAD_SECONDS
    time.sleep(max(0.0, needed - since) if since < loans.FREEZE_SECONDS else needed)


def freeze_ahead(roll: Roll, seen: Observation, restarted: MemberView) -> None:
    """Freezes the other candidates early if a stepdown follows this restart.

    The heartbeat that tells the primary of the member's return then tells it of the freeze too.
    """
    members_then = tuple(replace(m, role_seen_by_set=None) if m == restarted else m for m in seen.members)
    move = next_move(replace(seen, members=members_then), roll.goal)
    if isinstance(move, Stepdown) and not (seen.outranking or move.successor in roll.state.frozen_for):
        with suppress(PyMongoError):
            loans.freeze(roll.run, _other_candidates(seen, move))
            roll.state.frozen_for[move.successor] = time.time()


@step("roll_step_down", on=home, deadline=drain.deadline, overdue=roll_back)
def step_down(run: Run[StepdownState]) -> Outcome:
    roll, move = Roll(run), run.state.move
    seen = roll.observe(thorough=True)
    if run.state.asked_at and not seen[move.primary].leads:
        return Next(await_primary)  # A worker died just after the command.
    if not _still_wanted(roll, seen, move) or obstacle(roll, seen, move):
        return _start_over(roll)
    loans.freeze(run, _other_candidates(seen, move))
    if outcome := drain.await_work(roll, move.primary, run.state, cursors=False):
        run.state.is_held = isinstance(outcome, Wait | Ask) and hold_takeovers(roll, seen)
        return outcome
    if run.state.is_held:
        _free_successor(roll, move)
    with run.fenced():
        run.state.asked_at = time.time()
    if refusal := replication.step_down(
        members.endpoint(roll.deployment, move.primary), seen[move.successor].lag
    ):
        # Each try blocks writes for a moment, so wait between tries.
        return Wait(f"{move.primary} did not step down: {refusal}", 5)
    return Next(await_primary)


@step("roll_await_primary", on=home, overdue=roll_back)
def await_primary(run: Run[StepdownState]) -> Outcome:
    roll, move = Roll(run), run.state.move
    if rollback := roll.roll_back_if_crashed():
        loans.unfreeze(roll.deployment, [move.primary])
        return rollback
    time.sleep(max(0.0, ELECTION_SECONDS - run.waited))
    seen = roll.observe()
    if seen.primary and seen.primary.writable:
        loans.unfreeze_all(roll.deployment)
        roll.state.builds_awaited_at = None
        run.end(f"{seen.primary.address} takes writes. {run.state.note}".strip())
        return Done()
    if run.waited >= NUDGE_AFTER_SECONDS and not any(member.leads for member in seen.members):
        _call_election(roll, seen, run.state)
    return Wait("no member takes writes yet")


def _call_election(roll: Roll, seen: Observation, move: StepdownState) -> None:
    candidate = move.successor
    if roll.run.waited > UNFREEZE_AFTER_SECONDS or not seen[candidate].answers:
        # Any primary is better than none: the old one too, which a stepdown leaves frozen.
        loans.unfreeze_all(roll.deployment)
        loans.unfreeze(roll.deployment, [move.primary])
        candidate = move.primary
    if time.time() - move.nudged_at > 1:
        replication.step_up(members.endpoint(roll.deployment, candidate))
        move.nudged_at = time.time()
