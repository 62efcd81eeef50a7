"""The switch itself. Once `commit` has stored it, it is finished or, if no new primary comes, reversed."""

from dataclasses import replace

from django.utils import timezone

from provisioning.backups import policies, take
from provisioning.databases import scratch
from provisioning.domain.observation import MemberRole
from provisioning.domain.spec import Spec
from provisioning.domain.text import sentence
from provisioning.domain.versions import Series
from provisioning.drivers import data_files, replication
from provisioning.engine.outcomes import Call, Done, Fail, Next, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import Task, step
from provisioning.models import BackupPolicy, Database, Deployment, Host, OperationState
from provisioning.runtime import hosts, jobs, members, processes
from provisioning.runtime.params import VersionChange
from provisioning.switchover import old_files, prepare
from provisioning.switchover.jobs.types import SWAP, Place, SwapArgs, SwapResult
from provisioning.switchover.state import SwitchState, pairs_on, replaced_folder, stand_in
from provisioning.users import sync

LAST_CHANCE_SECONDS = 30
TITLE = "Switch over: stop the old members, and start the new ones in their place"


@step("switch_begin")
def begin(run: Run[SwitchState]) -> Outcome:
    """The first step. The operation's scratch copy has to be ready, and to come from `new_stand_in`."""
    return Call([Task(prepare.copy_identity), Task(prepare.stop_stand_in), *_readdressing(run)], then=commit)


def _readdressing(run: Run) -> list[Task]:
    steps = (prepare.read_set, prepare.readdress, prepare.await_capture)
    return [Task(each) for each in steps] if run.operation.deployment.replica_set else []


@step("switch_commit")
def commit(run: Run[SwitchState]) -> Outcome:
    live, state = run.operation.deployment, run.state
    if state.switched_at:
        return Next(swap)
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
        _store(run, live.spec if is_same_series else replace(new.spec, tls=live.tls), new.fcv)
        Database.objects.filter(pk=run.operation.database_id).update(expiry_paused_at=copy.expiry_paused_at)
        # The new oplog does not continue the old. Its capture begins with its first backup.
        BackupPolicy.objects.filter(pk=run.operation.database_id).update(position=None, captured_at=None)
    return Next(swap)


def _store(run: Run, spec: Spec, fcv: str) -> None:
    deployment = run.operation.deployment
    deployment.version, deployment.options, deployment.fcv = spec.version, spec.options, fcv
    deployment.save(update_fields=["version", "options", "fcv"])
    afresh = {"restarts": 0, "last_error": "", "is_too_stale": False, "planned_restart_at": timezone.now()}
    deployment.members.update(should_run=True, **deployment.member_fields, **afresh)


def _args(run: Run[SwitchState], host: Host) -> SwapArgs:
    rows, old_primary = list(run.operation.deployment.members.all()), run.state.old_primary
    last = _last_host(run)
    # One on the host that switches last would hold up the election.
    rows.sort(key=lambda m: (m.conf.arbiter, -m.conf.priority, m.host_id == last, m.address != old_primary))
    voters = [member for member in rows if member.conf.votes]
    majority = voters[: len(voters) // 2 + 1]
    places = [
        Place(
            str(old.pk), str(new.pk), replaced_folder(run, old), processes.next_launch(old), old in majority
        )
        for old, new in pairs_on(run, host)
    ]
    return SwapArgs(places, run.state.new_set, rows[0].address)


def _last_host(run: Run[SwitchState]) -> str | None:
    primary = run.operation.deployment.members.filter(address=run.state.old_primary).first()
    return primary.host_id if primary else None


@step("switch_swap", deadline=jobs.deadline)
def swap(run: Run[SwitchState]) -> Outcome:
    """Swaps host by host. The old primary goes last, so that it has every write that its set acknowledged."""
    run.begin("switch", TITLE)

    def swap_here(host: Host) -> Outcome | None:
        outcome = jobs.follow(run, SWAP, lambda: _args(run, host))
        if not any(members.mongod_of(new).data.exists() for _, new in pairs_on(run, host)):
            return None
        if not isinstance(outcome, Fail):
            return Wait("the old members are being stopped", 0.02)
        if not run.memory.task.hosts_done[swap.name]:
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
        if isinstance(outcome, SwapResult):
            state.is_open, state.highest_term = True, max(state.highest_term, outcome.old_term)
        elif isinstance(outcome, Fail):
            state.failure = outcome.reason
        return Wait("the new members are starting", 0.1) if isinstance(outcome, Wait) else None

    return hosts.on_each_host(run, follow_here) or Next(settle if state.is_open else await_primary)


def _go_back(run: Run[SwitchState], reason: str) -> Next:
    run.state.failure = run.state.failure or sentence(reason)
    return Next(put_back)


@step("switch_await_primary", deadline=lambda run: LAST_CHANCE_SECONDS, overdue=_go_back)
def await_primary(run: Run[SwitchState]) -> Outcome:
    """Every job has failed, but the members are on their new files, and may come up all the same."""
    if members.observe(run.operation.deployment).primary:
        return Next(settle)
    return Wait("the new members have no primary", 0.25)


@step("switch_settle", overdue=lambda run, reason: Next(old_files.back_up))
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
        return Wait("the new set's term is being raised to the old one's", 0.1)
    if not state.has_users:
        sync.match_rows(primary, run.operation.database)
        state.has_users = True
    if problem := seen.why_unsettled:
        return Wait(problem, 0.25)
    with run.fenced():
        Deployment.objects.filter(pk=deployment.pk).update(term=seen.term)
    return Next(old_files.back_up)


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
        else Wait("it has no primary", 0.5)
    )
