"""A delete that fails before it has removed anything puts the database back into service."""

from django.utils import timezone

from provisioning.backups import policies
from provisioning.domain.text import listed, sentence
from provisioning.engine.memory import State
from provisioning.engine.outcomes import Fail, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.engine.workflows import kinds
from provisioning.models import (
    Database,
    Deployment,
    DeploymentState,
    Occasion,
    OperationKind,
)
from provisioning.runtime import members, pauses
from provisioning.users import sync

BACKUP_FAILED = "last_backup_failed"
# After this the operation ends, and the automatic restart goes on starting the members.
DEADLINE_SECONDS = 60


class UndoState(State):
    """The database as the delete found it."""

    # The members that were not meant to run.
    idle: list[str] = []
    # The titles of the operations that it pre-empted.
    cancelled: list[str] = []
    was_rolling: bool = False
    # The earlier size, if it pre-empted a change of plan, which stores the size first and the price last.
    size: dict[str, int] = {}
    # By host. It starts a paused cluster for the last backup, which has to be stopped again.
    stopping_since: dict[str, float] = {}


def state_before(database: Database) -> UndoState:
    running = list(database.operations.unfinished().filter(is_aside=False, started_at__isnull=False))
    is_ready = database.state == DeploymentState.READY or database.is_paused
    idle = database.deployment.members.filter(should_run=False) if is_ready else []
    is_resizing = any(each.kind == OperationKind.CHANGE_PLAN for each in running)
    rolls = kinds(lambda workflow: workflow.can_pause)
    return UndoState(
        [str(member.pk) for member in idle],
        [each.title for each in running],
        any(each.kind in rolls for each in running),
        (is_resizing and database.deployment.previous_size) or {},
    )


def _advice(run: Run) -> str:
    if run.failure.code == BACKUP_FAILED:
        return "Delete the database again to try once more, or delete it without a final backup."
    return "Delete the database again to continue."


def _fail(run: Run[UndoState], now: str) -> Fail:
    cancelled = f" The delete cancelled: {listed(run.state.cancelled)}." if run.state.cancelled else ""
    if run.state.was_rolling:
        cancelled += f" A restart brings every member to {run.operation.deployment.version}."
    return Fail(f"{sentence(run.failure.reason)} {now}{cancelled} {_advice(run)}")


def _not_serving_yet(run: Run[UndoState], reason: str) -> Fail:
    if run.state.stopping_since:
        return _fail(run, sentence(f"Nothing was removed, and the database is still paused, but {reason}"))
    return _fail(run, sentence(f"Nothing was removed, and the database is being started again, but {reason}"))


@step("delete_undo", deadline=lambda run: DEADLINE_SECONDS, overdue=_not_serving_yet)
def undo(run: Run[UndoState]) -> Outcome:
    """Marks the members to be run, and waits while the hosts that can be reached start them."""
    database = Database.objects.select_related("deployment").get(pk=run.operation.database_id)
    if database.is_removal_begun or not database.has_served:
        return Fail(f"{sentence(run.failure.reason)} {_advice(run)}")
    if database.paused_periods.filter(until=None).exists():
        return _pause_again(run, database)
    run.begin("undo", "Put the database back into service")
    if database.state == DeploymentState.DELETING:
        _reopen(run, database)
    if not database.deployment.members.filter(should_run=True, host__written_off_at=None).exists():
        return _fail(run, "Nothing was removed.")
    seen = members.observe(database.deployment)
    if not (seen.primary and seen.primary.writable):
        return Wait(seen.why_unsettled or "there is no primary", 0.5)
    sync.apply_pending(database)
    if database.users.filter(check_at__lte=timezone.now()).exists():
        return Wait("its users have yet to get their roles back", 0.5)
    run.end()
    return _fail(run, "Nothing was removed, and the database is serving.")


def _pause_again(run: Run[UndoState], database: Database) -> Outcome:
    run.begin("undo", "Pause the database again")
    if database.state == DeploymentState.DELETING:
        _reopen(run, database, DeploymentState.PAUSED)
    if outcome := pauses.stop(run, database.deployment.members.all(), run.state.stopping_since):
        return outcome
    run.end()
    return _fail(run, "Nothing was removed, and the database is still paused.")


def _reopen(run: Run[UndoState], database: Database, state: DeploymentState = DeploymentState.READY) -> None:
    with run.fenced():
        if database.is_sandbox:
            Database.objects.filter(pk=database.pk).update(sandbox_state=DeploymentState.READY)
        else:
            row = Deployment.objects.filter(pk=database.deployment_id)
            row.update(state=state, previous_size=None, **run.state.size)
            if state == DeploymentState.READY:
                database.deployment.members.update(is_final_source=False)
            wanted = database.deployment.members.exclude(address="").exclude(pk__in=run.state.idle)
            wanted.update(should_run=True, planned_restart_at=None)
        database.users.update(check_at=timezone.now())
        # Writes go on, so the next delete must not take it for the last.
        database.backups.filter(occasion=Occasion.BEFORE_DELETE).update(occasion=Occasion.REQUESTED)
        Database.objects.filter(pk=database.pk).update(has_final_backup=False)
        policies.replan(database)
