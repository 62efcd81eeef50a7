"""The switch itself. Once `commit` has stored it, it is finished or, if no new primary comes, reversed."""

from contextlib import suppress
from dataclasses import replace

from django.utils import timezone
from pymongo.errors import PyMongoError

from provisioning.backups import policies, take
from provisioning.databases import scratch
from provisioning.domain.observation import MemberRole
from provisioning.domain.spec import Spec
from provisioning.domain.text import sentence
from provisioning.domain.versions import Series
from provisioning.drivers import data_files, replication, switched_version, write_lock
from provisioning.engine.outcomes import Call, Done, Fail, Next, Outcome, Wait, refused
from provisioning.engine.run import Run
from provisioning.engine.steps import STEPS, Task, step
from provisioning.engine.stranded import HOST_LOST
from provisioning.models import BackupPolicy, Database, Deployment, Host, OperationState
from provisioning.runtime import hosts, jobs, members, processes
from provisioning.runtime.params import VersionChange
from provisioning.switchover import live as live_steps
from provisioning.switchover import old_files, prepare
from provisioning.switchover.jobs import verdicts
from provisioning.switchover.jobs.types import (
    HAS_STARTED,
    SEAL_BROKEN,
    STANDING_BY,
    SWAP,
    Place,
    SwapArgs,
    SwapResult,
)
from provisioning.switchover.state import SwitchState, pairs_on, replaced_folder, stand_in, verdict_folder
from provisioning.users import sync

LAST_CHANCE_SECONDS = 30
TITLE = "Switch over: stop the old members, and start the new ones in their place"
LIVE_TITLE = "Switch over: pause writes, copy the last changes, and replace the old members"


@step("switch_begin")
def begin(run: Run[SwitchState]) -> Outcome:
    """The first step. The operation's scratch copy has to be ready, and to come from `new_stand_in`."""
    stop = [Task(prepare.copy_identity), Task(prepare.stop_stand_in)]
    if run.state.follows_on:
        stop.insert(1, Task(live_steps.date_oplog))
        stop += [Task(prepare.readdress), Task(live_steps.restart_stand_in)]
    return Call([*stop, *_readdressing(run)], then=commit)


def _readdressing(run: Run) -> list[Task]:
    rewrite = () if run.state.follows_on else (prepare.readdress,)
    steps = (prepare.read_set, *rewrite, prepare.await_capture)
    return [Task(each) for each in steps] if run.operation.deployment.replica_set else []


@step("switch_commit")
def commit(run: Run[SwitchState]) -> Outcome:
    live, state = run.operation.deployment, run.state
    if state.switched_at:
        return Next(stand_by if state.follows_on else swap)
    if away := next((host for host in hosts.hosts_of(live) if host.is_away), None):
        return prepare.cancelled(run) or Wait(hosts.why_unreachable(away), 0.5)
    if wait := take.announce(run):
        return wait
    seen = members.observe(live)
    if state.new_set and seen.primary and seen.term != state.old_term:
        return Call(_readdressing(run), then=commit)
    new, copy = stand_in(run), scratch.copy_of(run)
    # Within a series, the database keeps its patch and its options.
    is_same_series = Series.of(new.version) == Series.of(live.version)
    with run.fenced():
        if cancel := prepare.cancelled(run):
            return cancel
        run.memory.is_ending, state.switched_at = True, timezone.now()
        state.old_spec, state.old_fcv = live.spec, seen.fcv or live.fcv
        state.old_primary = seen.primary.address if seen.primary else ""
        state.old_expiry_paused_at = run.operation.database.expiry_paused_at
        if not is_same_series:
            # A restore to an earlier time has to know which version ran then.
            run.lease.row.update(
                params=run.operation.params | VersionChange(new.version, live.version).as_json()
            )
        if state.follows_on:
            # The old members may serve for minutes yet, and one that restarts has to keep its version.
            _store(run, live.spec, state.old_fcv)
        else:
            _store(run, live.spec if is_same_series else replace(new.spec, tls=live.tls), new.fcv)
            rows = Database.objects.filter(pk=run.operation.database_id)
            rows.update(expiry_paused_at=copy.expiry_paused_at)
        # The new oplog does not continue the old. Its capture begins with its first backup.
        policy = BackupPolicy.objects.filter(pk=run.operation.database_id)
        state.old_capture = policy.values_list("position", "captured_at").first() or (None, None)
        policy.update(position=None, captured_at=None)
    return Next(stand_by if state.follows_on else swap)


def _store(run: Run, spec: Spec, fcv: str) -> None:
    deployment = run.operation.deployment
    deployment.version, deployment.options, deployment.fcv = spec.version, spec.options, fcv
    deployment.save(update_fields=["version", "options", "fcv"])
    afresh = {"restarts": 0, "last_error": "", "is_too_stale": False, "planned_restart_at": timezone.now()}
    deployment.members.update(should_run=True, **deployment.member_fields, **afresh)


def _store_new_version(run: Run) -> None:
    if (new := stand_in(run)).version != (live := run.operation.deployment).version:
        with run.fenced():
            _store(run, replace(live.spec, version=new.version), new.fcv)


def _args(run: Run[SwitchState], host: Host) -> SwapArgs:
    rows, old_primary = list(run.operation.deployment.members.all()), run.state.old_primary
    last = _last_host(run)
    # One on the host that switches last would hold up the election.
    rows.sort(key=lambda m: (m.conf.arbiter, -m.conf.priority, m.host_id == last, m.address != old_primary))
    voters = [member for member in rows if member.conf.votes]
    majority = voters[: len(voters) // 2 + 1]
    pairs = pairs_on(run, host)
    before = {}
    if run.state.follows_on:
        for old, new in pairs:
            before[old.pk] = members.launch(old.deployment, old.address, old.spec)
            old.wanted_version = new.wanted_version
    places = [
        Place(
            str(old.pk),
            str(new.pk),
            replaced_folder(run, old),
            processes.next_launch(old),
            old in majority,
            members.launch(new.deployment, new.address, new.spec) if run.state.follows_on else None,
            old.conf.arbiter,
            before.get(old.pk),
        )
        for old, new in pairs
    ]
    live = live_steps.job_args(run, host) if run.state.follows_on else None
    return SwapArgs(places, run.state.new_set, rows[0].address, live)


def _last_host(run: Run[SwitchState]) -> str | None:
    primary = run.operation.deployment.members.filter(address=run.state.old_primary).first()
    return primary.host_id if primary else None


@step("switch_stand_by", overdue=lambda run, reason: _give_up(run, reason))
def stand_by(run: Run[SwitchState]) -> Outcome:
    """Starts the other hosts' jobs first, so that the pause does not depend on the control plane."""
    run.begin("switch", LIVE_TITLE)

    def start_here(host: Host) -> Outcome | None:
        if host.pk == run.state.follows_on:
            return None
        if isinstance(outcome := jobs.follow(run, SWAP, lambda: _args(run, host)), Fail):
            return _give_up(run, outcome.reason)
        is_ready = jobs.job_of(run.operation.pk).progress.get("doing") == STANDING_BY
        return None if is_ready else Wait(f"the host at {host.address} is getting ready")

    return hosts.on_each_host(run, start_here) or Next(seal)


@step(
    "switch_seal",
    on=lambda run: Host(pk=run.state.follows_on).queue,
    deadline=jobs.deadline,
    overdue=lambda run, reason: _give_up(run, reason),
)
def seal(run: Run[SwitchState]) -> Outcome:
    host = Host.objects.get(pk=run.state.follows_on)
    outcome = jobs.follow(run, SWAP, lambda: _args(run, host))
    if term := verdicts.sealed_term(verdict_folder(run, host)):
        run.state.sealed_term, run.state.switched_at = term, timezone.now()
        return Next(swap)
    return _give_up(run, outcome.reason) if isinstance(outcome, Fail) else Wait(_doing(outcome), 0.05)


def _doing(outcome: SwapResult | Wait) -> str:
    return outcome.reason if isinstance(outcome, Wait) else "the members are switching"


def _give_up(run: Run[SwitchState], reason: str) -> Next:
    run.state.failure = sentence(reason)
    return Next(call_off)


@step("switch_call_off", deadline=jobs.deadline)
def call_off(run: Run[SwitchState]) -> Outcome:
    """Stops every host's job. If one has learnt of a seal by then, all have to go on."""
    state = run.state

    def stop_here(host: Host) -> None:
        jobs.clear(run.operation.pk)
        state.sealed_term = state.sealed_term or verdicts.sealed_term(verdict_folder(run, host))
        for old, new in pairs_on(run, host):
            if not members.mongod_of(new).data.exists():
                state.swapped[str(old.pk)] = old.conf.votes

    if outcome := hosts.on_each_host(run, stop_here):
        return outcome
    votes = sum(member.conf.votes for member in run.operation.deployment.members.all())
    state.may_have_served |= 2 * sum(state.swapped.values()) > votes
    if state.is_seal_broken and state.may_have_served:
        return _leave_both(run, state.failure)
    return Next(swap if state.sealed_term and not state.is_seal_broken else unlock)


def _leave_both(run: Run[SwitchState], cause: str) -> Fail:
    with run.fenced():
        run.operation.deployment.members.update(planned_restart_at=None)
    kept = "The new members may have taken writes, so nothing was put back. The old files stay on the hosts."
    return Fail(f"{sentence(cause)} {kept}")


@step("switch_unlock", deadline=jobs.deadline)
def unlock(run: Run[SwitchState]) -> Outcome:
    """On each member's own host, where no answer means no process. A lost host takes its guard with it."""
    state, deployment, old_spec = run.state, run.operation.deployment, run.state.old_spec
    assert old_spec

    def unlock_here(host: Host) -> Outcome | None:
        for member in deployment.members.filter(host=host):
            try:
                write_lock.unlock(endpoint := members.endpoint(deployment, member.address))
            except write_lock.StillLocking as error:
                return Wait(str(error), 0.5)
            with suppress(PyMongoError):
                replication.freeze(endpoint, 0)
            # Its folder has noted the new version since the job's arguments were made.
            member.wanted_version = old_spec.version
            processes.next_launch(member)
        return None

    if outcome := hosts.on_each_host(run, unlock_here):
        return outcome
    with run.fenced():
        _store(run, old_spec, state.old_fcv)
        deployment.members.update(planned_restart_at=None)
        position, captured_at = state.old_capture
        policy = BackupPolicy.objects.filter(pk=run.operation.database_id)
        policy.update(position=position, captured_at=captured_at)
    return Next(put_back) if state.swapped else refused(state.failure)


@step("switch_swap", deadline=jobs.deadline)
def swap(run: Run[SwitchState]) -> Outcome:
    """Swaps host by host. The old primary goes last, so that it has every write that its set acknowledged."""
    term = run.state.sealed_term
    run.begin("switch", LIVE_TITLE if term else TITLE)
    if term:
        _store_new_version(run)

    def swap_here(host: Host) -> Outcome | None:
        if term and not verdicts.sealed_term(folder := verdict_folder(run, host)):
            verdicts.seal(verdicts.new_path(folder), term)
        outcome = jobs.follow(run, SWAP, lambda: _args(run, host))
        if not any(members.mongod_of(new).data.exists() for _, new in pairs_on(run, host)):
            return None
        if not isinstance(outcome, Fail):
            return Wait("the old members are being stopped", 0.02)
        if outcome.code == SEAL_BROKEN:
            run.state.is_seal_broken = True
            run.memory.task.hosts_done.pop(call_off.name, None)
            return _give_up(run, outcome.reason)
        if not (term or run.memory.task.hosts_done[swap.name]):
            return _go_back(run, outcome.reason)
        # The new members on other hosts may serve already, so this host has to follow.
        jobs.clear(run.operation.pk)
        return Wait(f"the host at {host.address} could not switch. {outcome.reason.rstrip('.')}", 10)

    return hosts.on_each_host(run, swap_here, last=_last_host(run)) or Next(follow)


@step("switch_follow", deadline=jobs.deadline)
def follow(run: Run[SwitchState]) -> Outcome:
    state = run.state

    def follow_here(host: Host) -> Outcome | None:
        outcome = jobs.follow(run, SWAP, lambda: _args(run, host))
        if state.follows_on:
            state.may_have_served |= (verdict_folder(run, host) / HAS_STARTED).exists()
        if isinstance(outcome, SwapResult):
            state.is_open, state.highest_term = True, max(state.highest_term, outcome.old_term)
        elif isinstance(outcome, Fail):
            state.failure = outcome.reason
        return Wait("the new members are starting", 0.1) if isinstance(outcome, Wait) else None

    return hosts.on_each_host(run, follow_here) or Next(settle if state.is_open else await_primary)


def _go_back(run: Run[SwitchState], reason: str) -> Outcome:
    run.state.failure = run.state.failure or sentence(reason)
    return _leave_both(run, run.state.failure) if run.state.may_have_served else Next(put_back)


@step("switch_await_primary", deadline=lambda run: LAST_CHANCE_SECONDS, overdue=_go_back)
def await_primary(run: Run[SwitchState]) -> Outcome:
    """Every job has failed, but the members are on their new files, and may come up all the same."""
    if members.observe(run.operation.deployment).primary:
        return Next(settle)
    return Wait("the new members have no primary", 0.25)


@step("switch_settle", overdue=lambda run, reason: _keep_old_files(run))
def settle(run: Run[SwitchState]) -> Outcome:
    """The new members may hold writes by now, so nothing goes back. One that is sick gets an alert."""
    deployment, state = run.operation.deployment, run.state
    run.begin("verify", "Verify every member")
    seen = members.observe_and_record(deployment, list(deployment.members.all()))
    if not seen.primary:
        return Wait("there is no primary", 0.25)
    primary = members.endpoint(deployment, seen.primary.address)
    if state.new_set and seen.config_version == 1:
        replication.overtake(primary, state.new_set.config)
    if seen.term < state.highest_term:
        # The old set had an election at the last moment, so drivers take this term for a stale one.
        candidates = (m for m in seen.members if m.role == MemberRole.SECONDARY and m.conf.electable)
        if candidate := next(candidates, None):
            replication.step_up(members.endpoint(deployment, candidate.address))
        return Wait("the new members are holding an election, so that drivers accept them", 0.1)
    if not state.has_users:
        sync.match_rows(primary, run.operation.database)
        state.has_users = True
    if problem := seen.why_unsettled:
        return Wait(problem, 0.25)
    with run.fenced():
        Deployment.objects.filter(pk=deployment.pk).update(term=seen.term)
    return _keep_old_files(run)


def _keep_old_files(run: Run[SwitchState]) -> Outcome:
    if name := run.state.once_open:
        return Call([Task(STEPS[name])], then=old_files.back_up, otherwise=old_files.back_up)
    return Next(old_files.back_up)


def if_stranded(run: Run, cause: str) -> Outcome | None:
    """Carries a committed switch on, on the hosts that are left, or ends it. None if there is no such one."""
    steps = [STEPS.get(frame.tasks[0].step) for frame in run.memory.frames]
    depth = next((n for n, each in enumerate(steps) if each and each.state_type is SwitchState), None)
    if depth is None or not run.enclosing(SwitchState).switched_at:
        return None
    if depth == len(steps) - 1:
        if run.step in (stand_by, seal):
            return _give_up(run, cause)
        if cause == HOST_LOST:
            return Next(run.step)
    if (state := run.enclosing(SwitchState)).sealed_term and not state.is_seal_broken:
        _store_new_version(run)
    run.leave_calls(depth)
    return Fail(
        f"{cause} The switch had begun, so check which data the database serves. The old files are kept."
    )


def _gone_back(run: Run[SwitchState], trouble: str = "") -> Done:
    with run.fenced():
        run.operation.deployment.members.update(planned_restart_at=None)
        policies.replan(run.operation.database)
    but = f", but {trouble}" if trouble else ""
    return Done(OperationState.ROLLED_BACK, f"{run.state.failure} The database has its old data again{but}.")


@step("switch_put_back", overdue=_gone_back)
def put_back(run: Run[SwitchState]) -> Outcome:
    state = run.state
    assert state.old_spec
    if not (run.line and run.line.name == "put_back"):
        with run.fenced():
            run.end(state.failure, failed=True)
            run.begin("put_back", "Start the members on their old files again")
            _store(run, state.old_spec, state.old_fcv)
            rows = Database.objects.filter(pk=run.operation.database_id)
            rows.update(expiry_paused_at=state.old_expiry_paused_at)

    def put_back_here(host: Host) -> Outcome | None:
        jobs.clear(run.operation.pk)
        for old, new in pairs_on(run, host):
            with (mongod := members.mongod_of(old)).lock():
                switched_version.forget(mongod.folder)
                if (kept := old_files.of(run, old)).data.exists():
                    if wait := processes.kill(old):
                        return wait
                    data_files.exchange(mongod, kept, members.mongod_of(new))
                processes.start(old)
        return None

    if outcome := hosts.on_each_host(run, put_back_here):
        return outcome
    return (
        _gone_back(run)
        if members.observe(run.operation.deployment).primary
        else Wait("there is no primary", 0.5)
    )
