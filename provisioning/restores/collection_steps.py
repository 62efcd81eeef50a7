"""Restores chosen collections into the live database: a job stages them, and then they get their names."""

from dataclasses import replace

from django.utils import timezone
from msgspec import structs, to_builtins

from provisioning.backups import recovery
from provisioning.domain.text import counted, sentence, some
from provisioning.drivers import staging
from provisioning.drivers.connections import Endpoint
from provisioning.drivers.staging import Staged
from provisioning.engine.memory import State
from provisioning.engine.outcomes import Done, Fail, Next, Outcome, Wait, overdue
from provisioning.engine.run import Run
from provisioning.engine.steps import Task, same_host, step
from provisioning.models import Database, OperationState
from provisioning.restores import collection_names as names
from provisioning.restores import multi_host, seed
from provisioning.restores.jobs.types import STAGE, StageArgs
from provisioning.restores.params import CollectionsParams
from provisioning.runtime import jobs, loans, members

# The request's own faults, which page nobody.
REFUSALS = ("unknown_collection", "name_taken", "name_too_long", "over_quota", "not_copyable")
EXPIRY_PAUSED = "The restored TTL indexes delete nothing until you resume expiry."


class StagingState(State):
    staged: list[Staged] = []
    notes: list[str] = []
    # How many of them have their final names.
    published: int = 0
    # Why it ends, once a time series has been set aside.
    refusal: str = ""


def plan(database: Database, params: CollectionsParams) -> list[Task]:
    oplog = [Task(seed.await_oplog)] if params.at else []
    opening = [*oplog, Task(multi_host.check_location), Task(seed.install)]
    return [*opening, Task(stage, undo=[Task(clean_up)]), Task(clean_up)]


def _stop_job(run: Run, reason: str) -> Fail:
    jobs.clear(run.operation.pk)
    return Fail(sentence(overdue(reason)))


@step("collections_stage", on=same_host, deadline=jobs.deadline, overdue=_stop_job)
def stage(run: Run[StagingState]) -> Outcome:
    if run.operation.cancel_requested:
        jobs.clear(run.operation.pk)
        return Done(OperationState.CANCELLED, "Nothing was restored.")
    result = jobs.follow(run, STAGE, lambda: _prepare(run))
    if isinstance(result, Fail):
        return replace(result, was_refused=True) if result.code in REFUSALS else seed.give_up(run, result)
    if isinstance(result, Wait):
        return result
    with run.fenced():
        if run.operation.cancel_requested:
            return Next(stage)
        run.end(result.checked)
        run.state.staged, run.state.notes, run.memory.is_ending = result.staged, result.notes, True
    return Next(publish)


def _prepare(run: Run) -> StageArgs:
    operation, backup, params = run.operation, seed.required_backup(run), CollectionsParams.of(run.operation)
    return StageArgs(
        **structs.asdict(recovery.recovery_args(backup, operation.deployment.memory_mb, params.at)),
        target=jobs.access_to(operation.database),
        collections=params.collections,
        suffix=params.suffix,
        prefix=loans.record_staging(run),
        quota_bytes=operation.database.quota_bytes,
        shard_keys=backup.shard_keys if operation.deployment.is_sharded else None,
    )


def _ended_early(run: Run[StagingState], cause: str, was_refused: bool = False) -> Fail:
    made = _made(run) if run.state.published else "Nothing was restored."
    return Fail(f"{sentence(cause)} {made}", was_refused=was_refused)


@step("collections_publish", overdue=lambda run, reason: _ended_early(run, overdue(reason)))
def publish(run: Run[StagingState]) -> Outcome:
    if run.state.refusal:
        return _ended_early(run, run.state.refusal, was_refused=True)
    state, server = run.state, members.writable(run.operation.deployment)
    run.begin("rename", "Rename the collections to their final names")
    rest = state.staged[state.published :]
    # All are asked first, so that one taken name leaves none restored. But an interrupted one is finished.
    is_interrupted = bool(rest) and staging.is_renamed(server, rest[0])
    taken = [] if is_interrupted else [each for each in rest if staging.is_taken(server, each)]
    while not taken and state.published < len(state.staged):
        staged = state.staged[state.published]
        try:
            is_published = staging.publish(server, _view_maker(run.operation.database, server), staged)
        except staging.Gone:
            return _ended_early(run, f"the temporary collection {staged.temporary} was dropped or renamed")
        if is_published:
            _record(run, staged)
        else:
            taken = [staged]
    if taken:
        suffix = CollectionsParams.of(run.operation).suffix
        refusal = names.taken([_label(run, each) for each in taken], suffix)
        cause = f"The application created a collection with one of the names during the restore. {refusal}"
        if aside := staging.set_aside(server, state.staged[state.published]):
            cause += f" Its latest inserts may be in {_label(run, aside)}."
            state.staged[state.published], state.refusal = aside, cause
            _record(run, aside)
        return _ended_early(run, cause, was_refused=True)
    run.end(_made(run, most=names.MAX_COLLECTIONS))
    return Done(reason=" ".join([_made(run), *state.notes]))


def _view_maker(database: Database, server: Endpoint) -> Endpoint:
    """In a sandbox it is the owner, so that a view can read no more than that login can."""
    if not database.is_sandbox:
        return server
    user = database.default_user
    return members.access(database.deployment).user(
        server.address, database.namespace, user.username, user.password
    )


def _record(run: Run[StagingState], staged: Staged) -> None:
    state, rows = run.state, Database.objects.filter(pk=run.operation.database_id)
    with run.fenced():
        if new := staged.suspended_ttls:
            database = rows.get()
            again = {(ttl.database, ttl.collection, ttl.index) for ttl in new}
            kept = [
                t for t in members.suspended_in(database) if (t.database, t.collection, t.index) not in again
            ]
            paused_at = database.ttls_suspended_at or timezone.now()
            rows.update(suspended_ttls=to_builtins(kept + new), ttls_suspended_at=paused_at)
        state.published += 1
        made = [
            {
                "database": each.database,
                "name": each.name,
                "from": each.source,
                "type": each.kind,
                "documents": each.documents,
                "is_sharded": each.is_sharded,
                "is_expiry_paused": bool(each.suspended_ttls),
            }
            for each in state.staged[: state.published]
        ]
        run.lease.row.update(result={"collections": made, "notes": state.notes})


def _label(run: Run, staged: Staged) -> str:
    return names.label(
        "" if staged.database == run.operation.database.namespace else staged.database, staged.name
    )


def _made(run: Run[StagingState], most: int = 10) -> str:
    made = run.state.staged[: run.state.published]
    shown = [
        f"{_label(run, each)} ({'a view' if each.kind == 'view' else counted(each.documents, 'document')})"
        for each in made
    ]
    is_paused = any(each.suspended_ttls for each in made)
    return f"Restored {some(shown, most)}. {EXPIRY_PAUSED * is_paused}".strip()


def _left_for_later(run: Run, reason: str) -> Done:
    """The loan stays, and is released once the database answers."""
    return Done(
        reason=f"{run.failure.reason} The temporary collections will be dropped later, because {reason}."
    )


@step("collections_clean_up", overdue=_left_for_later)
def clean_up(run: Run) -> Outcome:
    """Also after a success: an earlier try's last insert may have made its collection anew."""
    run.begin("clean_up", "Remove the temporary collections")
    jobs.clear(run.operation.pk)
    is_clean = loans.release_staging(run.operation.deployment, str(run.operation.pk))
    return Done() if is_clean else Wait("temporary collections are being dropped")
