"""Restart one member: reroute replication around it, stop it, start it, verify it."""

import signal
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from django.conf import settings
from django.utils import timezone
from pymongo.errors import PyMongoError

from provisioning.domain.checks import Result
from provisioning.domain.observation import MemberRole, MemberView, Observation
from provisioning.domain.roll import Restart, next_move
from provisioning.domain.spec import Spec
from provisioning.domain.versions import Series
from provisioning.drivers import connections, replication
from provisioning.drivers.mongod import Mongod
from provisioning.engine.outcomes import DISK_FULL, Next, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import Member, OperationState
from provisioning.rolling import canary, decide, drain
from provisioning.rolling.rules.forecast import restart_title
from provisioning.rolling.state import Roll, turn_back
from provisioning.runtime import host_checks, loans, members, sync_sources

MAX_STARTS = 3
MAX_RECOVERIES = 2
# What mongod says when it does not accept the FCV in its data folder.
WRONG_FCV = "log id 20573"


def _member(roll: Roll) -> Member:
    return roll.member(roll.memory["move"]["address"])


def _to_stop(run: Run, reason: str = "") -> Next:
    roll = Roll(run)
    return roll.go("roll_stop", _member(roll).address)


@step(_to_stop, lambda run: sync_sources.REROUTE_SECONDS)
def roll_reroute(run: Run) -> Outcome:
    roll, asked_at = Roll(run), run.memory["move"].setdefault("rerouted_at", {})
    return sync_sources.around(roll.deployment, roll.observe(), _member(roll).address, asked_at) or _to_stop(
        run
    )


@step(turn_back, lambda run: settings.MEMBER_DEADLINE_SECONDS + settings.DRAIN_SECONDS)
def roll_stop(run: Run) -> Outcome:
    roll = Roll(run)
    member, goal = _member(roll), roll.goal
    mongod = members.mongod_of(member)
    seen = roll.observe(thorough=True)
    view = seen[member.address]
    if "stopped_at" in run.memory["move"] and (not view.answers or goal.spec.is_met_by(mongod.stamp)):
        return roll.go("roll_start", member.address)  # A worker died just after the signal.
    move = Restart(member.address)
    if roll.is_interrupted or next_move(seen, goal) != move or decide.obstacle(roll, seen, move):
        run.end("Put off, because the set changed or someone asked to.")
        return roll.go("roll_decide")
    if not goal.mending and (disk := host_checks.disk()).result == Result.FAILED:
        return Wait(disk.detail, 1)
    change = f", with TLS {goal.spec.tls}" if roll.hops[0].tls else ""
    run.begin("restart", restart_title(view, goal.spec.version) + change, member.address)
    # An arbiter has no work of the application's, and refuses the question.
    has_clients = not (view.why_not_serving or view.seat.arbiter)
    if has_clients and (wait := drain.drain(roll, member.address, cursors=True)):
        return wait
    return _stop(roll, member, mongod, view)


def _stop(roll: Roll, member: Member, mongod: Mongod, view: MemberView) -> Outcome:
    spec = roll.goal.spec
    with mongod.lock():
        process = mongod.process
        if view.answers and (not process or process.pid != view.pid):
            return Wait(f"{member} is not the process that was observed")
        if view.role == MemberRole.SECONDARY and view.seat.electable:
            # A primary refuses this, and a frozen member cannot become one before the signal arrives.
            loans.freeze(roll.run, [member.address])
        with roll.run.fenced():
            _assign(member, spec)
            roll.memory["move"].update(
                stopped_at=time.time(), led=view.leads, was_lost=not view.answers, log_size=mongod.log_size
            )
            roll.memory["move"]["had_crashed"] = bool(member.last_error)
            # Outside the move, since a member that fails is away until the rollback has brought it back.
            roll.memory.setdefault("away_since", {}).setdefault(member.address, time.time())
        if process and not spec.is_met_by(mongod.stamp):
            process.send(signal.SIGTERM)
    return roll.go("roll_start", member.address)


def _assign(member: Member, spec: Spec) -> None:
    Member.objects.filter(pk=member.pk).update(
        wanted_version=spec.version,
        wanted_options=spec.options,
        wanted_tls=spec.tls,
        generation=spec.generation,
        planned_restart_at=timezone.now(),
        restarts=0,
        last_error="",
    )


@step(turn_back)
def roll_start(run: Run) -> Outcome:
    roll = Roll(run)
    member, move = _member(roll), run.memory["move"]
    mongod = members.mongod_of(member)
    with mongod.lock():
        if (process := mongod.process) and not member.spec.is_met_by(mongod.stamp):
            is_hung = _is_hung(mongod, move)
            run.lease.renew()
            # The journal makes a kill safe; it only costs a longer start.
            process.send(signal.SIGKILL if is_hung else signal.SIGTERM)
            if member.role != MemberRole.DOWN:
                member.record_sighting(MemberRole.DOWN, "", timezone.now())
            if not process.ends_within(0.5):
                return members.await_shutdown(member, move["stopped_at"])
        if not mongod.process and _would_cross_series_unclean(roll, member, mongod):
            _recover_first(roll, member)
        members.start(member)
    if not roll.is_going_back and run.memory.get("recovered", []).count(member.address) > MAX_RECOVERIES:
        return roll.turn_back(OperationState.ROLLED_BACK, f"{member} does not shut down cleanly")
    move.pop("back_at", None)
    move.update(starts=move.get("starts", 0) + 1, log_size=0, heard_at=time.time())
    return roll.go("roll_verify", member.address)


def _is_hung(mongod: Mongod, move: dict[str, Any]) -> bool:
    """One that still logs is never killed, however long it takes."""
    is_deaf = move["was_lost"] and mongod.log_size == move["log_size"]
    patience = min(members.silence_limit(), 5) if is_deaf else members.silence_limit()
    return min(time.time() - move["stopped_at"], mongod.silent_seconds) > patience


def _would_cross_series_unclean(roll: Roll, member: Member, mongod: Mongod) -> bool:
    """Going back, or after a crash, it does so all the same: the other series may be unable to start."""
    has_no_choice = roll.is_going_back or roll.memory["move"].get("had_crashed")
    if has_no_choice or member.spec.is_met_by(mongod.last_stamp):
        return False
    return Series.of(member.wanted_version) != Series.of(roll.deployment.version) and mongod.needs_recovery


def _recover_first(roll: Roll, member: Member) -> None:
    """MongoDB wants a clean shutdown before another series opens the files. The roll returns to it."""
    with roll.run.fenced():
        _assign(member, replace(roll.deployment.spec, generation=member.generation))
        roll.memory.setdefault("recovered", []).append(member.address)
        roll.memory["move"]["note"] = "It had not shut down cleanly, so it first recovered on this version."


def _not_back(run: Run, reason: str) -> Next:
    roll = Roll(run)
    member = _member(roll)
    cause = f"{member} did not come back on {member.wanted_version}: {reason}"
    if not roll.is_going_back and roll.goal.spec.stamp.digest == roll.deployment.spec.stamp.digest:
        run.end(cause, failed=True)
        return roll.give_up(cause)  # A plain restart has no older spec to go back to.
    return roll.turn_back(OperationState.ROLLED_BACK, cause)


@step(lambda run, reason: _not_back(run, f"at its deadline, {reason}"))
def roll_verify(run: Run) -> Outcome:
    roll = Roll(run)
    member = _member(roll)
    mongod = members.mongod_of(member)
    if turned := roll.turn_back_if_crashed():
        return turned
    if not mongod.process:
        return _start_again(roll, member, mongod)
    # Observing the whole set takes CPU from the member that is starting, and from the writers.
    if not connections.listens(member.address):
        return _await_answer(roll, member, mongod)
    # From now on, a driver that looks for it finds it.
    run.memory["move"].setdefault("back_at", time.time())
    seen = roll.observe()
    view = seen[member.address]
    if not view.answers:
        return _await_answer(roll, member, mongod)
    run.memory["move"]["heard_at"] = time.time()
    if view.version != member.wanted_version:
        return _not_back(run, f"it reports {view.version}")
    if view.role == MemberRole.SECONDARY:
        _receive_secondary(roll, seen, view)
    if problem := view.why_unsettled:
        return Wait(problem)
    # Going back, the next member to mend may be what keeps the set from having a primary.
    if not seen.primary and not (roll.goal.mending and any(other.is_lost for other in seen.members)):
        return Wait("there is no primary")
    return _verified(roll, member, view)


def _start_again(roll: Roll, member: Member, mongod: Mongod) -> Outcome:
    """More than one try, so that a member which was killed from outside does not undo the change."""
    with mongod.lock():
        words = mongod.last_words()
        if mongod.process:
            return Wait(f"{member} is starting")
        if settings.HOME.is_disk_full:
            return Wait(DISK_FULL, 1)  # The old version would not start either.
        if roll.memory["move"]["starts"] >= MAX_STARTS:
            return _not_back(roll.run, words or "it ended without a word")
        if member.seat.arbiter and WRONG_FCV in words:
            # An arbiter keeps the FCV that it was first started with, and holds no data.
            mongod.set_data_aside()
    return roll.go("roll_start", member.address)


def _await_answer(roll: Roll, member: Member, mongod: Mongod) -> Outcome:
    move = roll.memory["move"]
    if (size := mongod.log_size) != move["log_size"]:
        move.update(log_size=size, heard_at=time.time())
    if min(time.time() - move["heard_at"], roll.run.waited) > members.silence_limit():
        return _not_back(
            roll.run, f"it neither answered nor logged anything for {members.silence_limit():g} s"
        )
    return Wait(f"{member} is starting")


def _receive_secondary(roll: Roll, seen: Observation, view: MemberView) -> None:
    move = roll.memory["move"]
    if not seen.primary and move["led"]:
        replication.step_up(members.endpoint(roll.deployment, view.address))
    elif seen.primary and view.seat.priority > seen.primary.seat.priority:
        # It would take the primary back by itself, before drivers have found it again.
        with suppress(PyMongoError):
            loans.freeze(roll.run, [view.address])


def _verified(roll: Roll, member: Member, view: MemberView) -> Next:
    move, now = roll.memory["move"], time.time()
    with roll.run.fenced():
        Member.objects.filter(pk=member.pk).update(planned_restart_at=None)
        roll.run.end(f"Verified: {view.role} on {view.version}. {move.get('note', '')}".strip())
    roll.memory.setdefault("back_at", {})[member.address] = move["back_at"]
    canary.count_absence(roll, member.address, now)
    return roll.go("roll_decide")
