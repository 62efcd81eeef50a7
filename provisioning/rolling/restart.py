"""Restarts one member: reroutes replication around it, stops it, starts it and verifies it."""

import math
import time
from contextlib import suppress
from dataclasses import replace

from django.conf import settings
from django.utils import timezone

from controlplane.times.durations import duration
from provisioning.domain.checks import Result
from provisioning.domain.observation import MemberRole, MemberView, Observation
from provisioning.domain.roll import Restart, next_move
from provisioning.domain.spec import Spec
from provisioning.domain.versions import Series
from provisioning.drivers import connections, replication
from provisioning.drivers.mongod import Mongod
from provisioning.engine.outcomes import DISK_FULL, Ask, Done, Next, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import Host, Member, OperationState
from provisioning.rolling import canary, drain, stepdown
from provisioning.rolling.obstacles import hold_takeovers, obstacle
from provisioning.rolling.rules.forecast import restart_title
from provisioning.rolling.state import Move, Roll, roll_back
from provisioning.runtime import host_checks, loans, members, processes, sync_sources

MAX_RECOVERIES = 2
LONGEST_RECOVERY_SECONDS = 6 * 3600
# What mongod logs when it does not accept the FCV in its data folder.
WRONG_FCV = "log id 20573"


class RestartState(Move):
    address: str
    rerouted_at: dict[str, float] = {}
    # When the member was sent SIGTERM, and its condition at that time.
    stopped_at: float = 0
    led: bool = False
    was_lost: bool = False
    had_crashed: bool = False
    starts: int = 0
    # The member's last sign of life.
    log_size: int = 0
    heard_at: float = 0
    back_at: float | None = None


def _move(roll: Roll) -> RestartState:
    return roll.run.enclosing(RestartState)


def _member(roll: Roll) -> Member:
    return roll.member(_move(roll).address)


def _its_host(run: Run) -> str:
    return Host(pk=_member(Roll(run)).host_id).queue


def _stop_anyway(run: Run, reason: str) -> Next:
    return Next(stop)


@step(
    "roll_reroute",
    on=_its_host,
    deadline=lambda run: sync_sources.REROUTE_SECONDS,
    overdue=_stop_anyway,
)
def reroute(run: Run[RestartState]) -> Outcome:
    roll, move = Roll(run), run.state
    return sync_sources.sync_from_primary(
        roll.deployment, roll.observe(), move.address, move.rerouted_at
    ) or Next(stop)


@step("roll_stop", on=_its_host, deadline=drain.deadline, overdue=roll_back)
def stop(run: Run[RestartState]) -> Outcome:
    roll = Roll(run)
    member, goal = _member(roll), roll.goal
    mongod = members.mongod_of(member)
    seen = roll.observe(thorough=True)
    view = seen[member.address]
    if run.state.stopped_at and (not view.answers or goal.spec.is_met_by(mongod.stamp)):
        return Next(start)  # A worker died just after the signal.
    move = Restart(member.address)
    if roll.is_interrupted or next_move(seen, goal) != move or obstacle(roll, seen, move):
        drain.let_work_back(member, run.state)
        return roll.put_off()
    if not goal.repairing and (disk := host_checks.disk()).result == Result.FAILED:
        return Wait(disk.detail, 1)
    change = f", with TLS {goal.spec.tls}" if roll.hop.tls else ""
    run.begin("restart", restart_title(view, goal.spec.version) + change, member.address)
    # An arbiter has no application work to drain, and refuses the query for it.
    has_clients = not (view.why_not_serving or view.conf.arbiter)
    return (has_clients and _drain(roll, member, seen)) or _stop(roll, member, mongod, view)


def _drain(roll: Roll, member: Member, seen: Observation) -> Outcome | None:
    move = _move(roll)
    outcome = drain.await_work(roll, member.address, move, cursors=True)
    if not outcome and drain.move_streams(member, seen):
        outcome = drain.await_work(roll, member.address, move, cursors=True)
    if isinstance(outcome, Ask) and move.has_company:
        # A wait for a person would hold up the restarts beside this one.
        roll.run.end("Postponed: the application has work open on it.")
        return Done()
    if isinstance(outcome, Wait | Ask):
        drain.keep_new_work_away(member, seen, move)
    elif outcome:
        drain.let_work_back(member, move)
    return outcome


def _stop(roll: Roll, member: Member, mongod: Mongod, view: MemberView) -> Outcome:
    spec, move = roll.goal.spec, _move(roll)
    with mongod.lock():
        process = mongod.process
        if view.answers and (not process or process.pid != view.pid):
            return Wait(f"{member} is not the process that was observed")
        if view.role == MemberRole.SECONDARY and view.conf.electable:
            # A primary refuses this, and a frozen member cannot become one before the signal arrives.
            loans.freeze(roll.run, [member.address])
        with roll.run.fenced():
            _assign(member, spec)
            move.stopped_at, move.log_size, move.led = time.time(), mongod.log_size, view.leads
            move.was_lost, move.had_crashed = not view.answers, bool(member.last_error)
            # Kept in the roll's state: a member that fails is away until the rollback brings it back.
            roll.state.away_since.setdefault(member.address, time.time())
        if process and not spec.is_met_by(mongod.stamp):
            processes.signal_to_stop(mongod, process, 0, None)
    return Next(start)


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


@step("roll_start", on=_its_host, overdue=roll_back)
def start(run: Run[RestartState]) -> Outcome:
    roll = Roll(run)
    member, move = _member(roll), run.state
    mongod = members.mongod_of(member)
    with mongod.lock():
        if mongod.process and not member.spec.is_met_by(mongod.stamp):
            if member.role != MemberRole.DOWN:
                member.record_observation(MemberRole.DOWN, "", timezone.now())
            run.lease.renew()
            if wait := processes.stop(member, move.stopped_at, _kill_after(mongod, move)):
                return wait
        if not mongod.process and _would_cross_series_unclean(roll, member, mongod):
            _recover_first(roll, member)
        processes.start(member)
    if not roll.is_rolling_back and roll.state.recovered.count(member.address) > MAX_RECOVERIES:
        return roll.roll_back(OperationState.ROLLED_BACK, f"{member} does not shut down cleanly")
    move.starts += 1
    move.back_at, move.log_size, move.heard_at = None, 0, time.time()
    return Next(verify)


def _kill_after(mongod: Mongod, move: RestartState) -> float:
    """Returns the seconds of silence before a kill. A member that already hung before SIGTERM gets fewer."""
    is_hung = move.was_lost and mongod.log_size == move.log_size
    return min(processes.silence_limit(), 5) if is_hung else processes.silence_limit()


def _would_cross_series_unclean(roll: Roll, member: Member, mongod: Mongod) -> bool:
    """Whether another series would open unclean files. In a rollback or after a crash there is no choice."""
    has_no_choice = roll.is_rolling_back or _move(roll).had_crashed
    if has_no_choice or member.spec.is_met_by(mongod.last_stamp):
        return False
    return Series.of(member.wanted_version) != Series.of(roll.deployment.version) and mongod.needs_recovery


def _recover_first(roll: Roll, member: Member) -> None:
    """Assigns the old version again: MongoDB wants a clean shutdown before another series starts."""
    with roll.run.fenced():
        _assign(member, replace(roll.deployment.spec, generation=member.generation))
        roll.state.recovered.append(member.address)
        _move(roll).note = "The member had not shut down cleanly, so it first recovered on this version."


def _fail_restart(run: Run, reason: str) -> Outcome:
    roll = Roll(run)
    member = _member(roll)
    cause = f"{member} did not come back on {member.wanted_version}: {reason}"
    if not roll.is_rolling_back and roll.goal.spec.stamp.digest == roll.deployment.spec.stamp.digest:
        run.end(cause, failed=True)
        return roll.give_up(cause)  # A plain restart has no older spec to go back to.
    return roll.roll_back(OperationState.ROLLED_BACK, cause)


@step(
    "roll_verify", on=_its_host, overdue=lambda run, reason: _fail_restart(run, f"at its deadline, {reason}")
)
def verify(run: Run[RestartState]) -> Outcome:
    roll = Roll(run)
    member = _member(roll)
    mongod = members.mongod_of(member)
    if rollback := roll.roll_back_if_crashed():
        return rollback
    if run.state.has_company and roll.is_rolling_back:
        run.end("Not verified, since the change is being rolled back.")
        return Done()
    if not mongod.process:
        return _start_again(roll, member, mongod)
    # Observing the whole set takes CPU from the member that is starting, and from the writers.
    if not connections.listens(member.address):
        return _await_answer(roll, member, mongod, is_listening=False)
    if not run.state.back_at:
        # From now on, a driver that looks for it finds it.
        run.state.back_at = time.time()
        with suppress(OSError):
            processes.restore_cpu_weight(member)
    seen = roll.observe()
    view = seen[member.address]
    if not view.answers:
        return _await_answer(roll, member, mongod)
    run.state.heard_at = time.time()
    if view.version != member.wanted_version:
        return _fail_restart(run, f"it reports {view.version}")
    if view.role == MemberRole.SECONDARY:
        _steer_election(roll, seen, view)
    if problem := view.why_unsettled:
        return Wait(problem, is_progressing=roll.is_catching_up)
    # In a repair or rollback, the set may lack a primary because of the next member to restart.
    if not seen.primary and not (roll.goal.repairing and any(other.is_lost for other in seen.members)):
        return Wait("there is no primary")
    return _finish_restart(roll, member, view)


def _start_again(roll: Roll, member: Member, mongod: Mongod) -> Outcome:
    """Starts the member again, so that a kill from outside does not roll the change back."""
    with mongod.lock():
        last_error = processes.why_ended(member)
        if mongod.process:
            return Wait(f"{member} is starting")
        if settings.HOME.is_disk_full:
            return Wait(DISK_FULL, 1)  # The old version would not start either.
        if _move(roll).starts >= processes.MAX_STARTS:
            return _fail_restart(roll.run, last_error)
        if member.conf.arbiter and WRONG_FCV in last_error:
            # An arbiter keeps the FCV that it was first started with, and holds no data.
            mongod.set_data_aside()
    return Next(start)


def _await_answer(roll: Roll, member: Member, mongod: Mongod, is_listening: bool = True) -> Outcome:
    move = _move(roll)
    if has_logged := (size := mongod.log_size) != move.log_size:
        move.log_size, move.heard_at = size, time.time()
    # Moves that take turns on several hosts never stay with one worker for long.
    watched = math.inf if move.has_company else roll.run.waited
    if min(time.time() - move.heard_at, watched) > processes.silence_limit():
        return _fail_restart(
            roll.run, f"it neither answered nor logged anything for {processes.silence_limit():g} s"
        )
    # Recovery logs its progress. Once it listens, our own connections make it log.
    away = time.time() - move.stopped_at
    is_recovering = has_logged and not is_listening and away < LONGEST_RECOVERY_SECONDS
    figure = f" (stopped {duration(away)} ago)" if away > 10 else ""
    return Wait(f"{member} is starting{figure}", is_progressing=is_recovering)


def _steer_election(roll: Roll, seen: Observation, view: MemberView) -> None:
    move = _move(roll)
    if not seen.primary and move.led:
        replication.step_up(members.endpoint(roll.deployment, view.address))
    elif not hold_takeovers(roll, seen):
        stepdown.freeze_ahead(roll, seen, view)


def _finish_restart(roll: Roll, member: Member, view: MemberView) -> Done:
    move, now = _move(roll), time.time()
    with roll.run.fenced():
        Member.objects.filter(pk=member.pk).update(planned_restart_at=None)
        roll.run.end(f"Verified: {view.role} on {view.version}. {move.note}".strip())
    roll.state.back_at[member.address], roll.state.builds_awaited_at = move.back_at or now, None
    canary.count_absence(roll, member.address, now)
    return Done()
