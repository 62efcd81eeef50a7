"""The steps of a live migration: an empty database is filled, and kept up to date until the cutover."""

from controlplane.files import write_atomically
from provisioning.databases import create, deletion
from provisioning.databases import workflows as databases
from provisioning.databases.workflows import DELETE, DeleteParams
from provisioning.engine import queue
from provisioning.engine.memory import State
from provisioning.engine.outcomes import Ask, Done, Fail, Next, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import Task, same_host, step, with_undo
from provisioning.imports import following, gate, source_watch, users
from provisioning.imports.jobs.types import CUT_OVER, DECLINED, MIGRATION, ImportArgs, ImportResult
from provisioning.imports.params import MigrateParams
from provisioning.models import Database, DeploymentState, Operation, OperationState
from provisioning.runtime import hosts, jobs

# Longer than a step sleeps in place, so that a copy of hours holds no thread.
POLL_SECONDS = 2
BRISK_FOR_SECONDS = 30
# For a job that is starting again, or cannot reach the source.
CUTOVER_SECONDS = 120


class FollowState(State):
    # Once it has caught up, it keeps asking, also through an election or a burst of writes.
    is_ready: bool = False
    # Why the last cutover did not happen.
    declined: str = ""
    result: ImportResult | None = None


def source_of(operation: Operation) -> Database | None:
    source = MigrateParams.of(operation).source
    return Database.objects.select_related("deployment").get(pk=source) if source else None


def _args(operation: Operation) -> ImportArgs:
    params = MigrateParams.of(operation)
    origin = following.origin(operation.secret, params.by_operator, source_of(operation))
    return following.import_args(operation, origin, params.databases, params.has_all)


@step("migrate_open")
def open_for_reads(run: Run) -> Outcome:
    if wait := create.open_deployment(run):
        return wait
    with run.fenced():
        # Until the cutover it holds nothing of its own, which a delete would have to back up.
        Database.objects.filter(pk=run.operation.database_id).update(has_served=False)
    return Done()


def _watch(run: Run[FollowState]) -> ImportResult | Outcome:
    if run.operation.cancel_requested:
        return _discard(run)
    if (source := source_of(run.operation)) and (
        source.deleted_at or source.state == DeploymentState.DELETING
    ):
        return Fail(f"The source, {source}, was deleted before the cutover.")
    return following.watch(run, MIGRATION, lambda: _args(run.operation))


@step("migrate_follow", on=hosts.first_host, deadline=jobs.deadline)
def follow(run: Run[FollowState]) -> Outcome:
    if not run.line:
        run.begin("connect", "Connect to the source")
    state, outcome = run.state, _watch(run)
    if isinstance(outcome, ImportResult):
        # Of a cutover that was called off, after which the application may have written again.
        jobs.clear(run.operation.pk)
        return Wait("the copy is reconnecting to the source")
    if isinstance(outcome, Wait) and run.is_approved:
        return Next(cut_over)
    if not isinstance(outcome, Wait):
        return outcome
    state.is_ready |= (run.operation.progress or {}).get("phase") == "following"
    if not state.is_ready:
        return Wait(
            outcome.reason, 0.2 if run.waited < BRISK_FOR_SECONDS else POLL_SECONDS, outcome.is_progressing
        )
    advice = state.declined or "stop your application's writes to the source, and then cut over"
    return Ask(advice, "Cut over", POLL_SECONDS)


def _decline(run: Run[FollowState], why: str) -> Outcome:
    folder = jobs.job_of(run.operation.pk).folder
    (folder / CUT_OVER).unlink(missing_ok=True)
    run.state.declined = f"the cutover failed, because {why}. The copy still follows, so cut over again"
    run.end(f"No cutover, because {why}.", failed=True)
    run.begin("follow", "Follow the source's changes")
    (folder / DECLINED).unlink(missing_ok=True)
    return Next(follow)


def _give_up(run: Run[FollowState], why: str) -> Outcome:
    jobs.clear(run.operation.pk)  # It might yet finish.
    return _decline(run, f"it took too long: {why}")


@step("migrate_cut_over", on=same_host, deadline=lambda run: CUTOVER_SECONDS, overdue=_give_up)
def cut_over(run: Run[FollowState]) -> Outcome:
    folder = jobs.job_of(run.operation.pk).folder
    if (folder / DECLINED).exists():
        return _decline(run, (folder / DECLINED).read_text("utf-8"))
    if folder.exists() and not (folder / CUT_OVER).exists():
        write_atomically(folder / CUT_OVER, "")
    run.begin("cut_over", "Cut over: apply the last changes, and verify")
    outcome = _watch(run)
    if isinstance(outcome, Wait):
        is_connected = (run.operation.progress or {}).get("phase") != "connecting"
        return Wait(outcome.reason, 0.02, outcome.is_progressing and is_connected)
    if not isinstance(outcome, ImportResult):
        return outcome
    with run.fenced():
        if not run.operation.cancel_requested:
            run.memory.is_ending, run.state.result = True, outcome
            run.end(outcome.checked)
            Database.objects.filter(pk=run.operation.database_id).update(has_served=True)
            _watch_source(run.operation, outcome)
    return Done(reason=outcome.checked) if run.state.result else _discard(run)


def _watch_source(operation: Operation, result: ImportResult) -> None:
    source_watch.begin(
        operation.database,
        result.databases,
        result.position,
        uri=operation.secret,
        by_operator=MigrateParams.of(operation).by_operator,
        source=source_of(operation),
    )


def _discard(run: Run) -> Outcome:
    """Queues the new database's delete, which ends this operation as cancelled."""
    database = run.operation.database
    jobs.clear(run.operation.pk)
    jobs.kept_file(run.operation.pk).unlink(missing_ok=True)
    with run.fenced():
        run.end()
        params = DeleteParams(backup=False)
        deletion.begin(database, lambda: queue.add(DELETE, database, f"Delete {database}", params))
    return Done(OperationState.CANCELLED)


def plan(database: Database, params: MigrateParams) -> list[Task]:
    empty = [*databases.prepare(database), *databases.start_empty(database, Task(gate.hold_writes))]
    # The users of a source of our own were copied with the request.
    first_users = [Task(users.bring)] if params.users and not params.source else []
    last_users = [Task(users.bring, users.BringState(is_cut_over=True))] if params.users else []
    copying = with_undo([*empty, *first_users, Task(open_for_reads), Task(follow)], Task(create.abandon))
    # From here on the database is the application's, and nothing abandons it.
    return [*copying, Task(gate.open_writes), *last_users]
