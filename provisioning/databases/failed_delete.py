"""A delete that fails before it has removed anything puts the database back into service."""

from typing import Any

from django.utils import timezone

from provisioning.backups import schedule
from provisioning.domain.text import listed, sentence
from provisioning.engine.outcomes import Fail, Next, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import Database, Deployment, DeploymentState, Occasion, OperationKind, Step
from provisioning.models.operations import ROLLS
from provisioning.runtime import members
from provisioning.users import sync

# The timeline's line that every delete begins before it removes its first byte.
REMOVING = "remove"
# After this the operation ends, and upkeep goes on starting the members.
DEADLINE_SECONDS = 60


def state_before(database: Database) -> dict[str, Any]:
    """What a delete remembers of the database that it is about to pre-empt."""
    running = database.operations.unfinished().filter(is_aside=False, started_at__isnull=False)
    is_ready = database.state == DeploymentState.READY
    idle = database.deployment.members.filter(should_run=False) if is_ready else []
    resizing = next((each for each in running if each.step == "plan_resize"), None)
    return {
        "idle": [str(member.pk) for member in idle],
        "cancelled": [each.title for each in running],
        "was_rolling": any(each.kind in ROLLS for each in running),
        # A change of plan stores the new size first, and its price last.
        "size": resizing.memory["before"] if resizing else {},
    }


def give_up(run: Run, reason: str, advice: str = "Delete the database again to go on.") -> Next | Fail:
    deletes = run.operation.database.operations.filter(kind=OperationKind.DELETE)
    has_served = run.operation.database.operations.good_creates().exists()
    if not has_served or Step.objects.filter(operation__in=deletes, name=REMOVING).exists():
        return Fail(f"{sentence(reason)} {advice}")
    run.end(failed=True)
    run.memory["undo"] = {"reason": sentence(reason), "advice": advice}
    return Next("delete_undo")


def _fail(run: Run, state: str) -> Fail:
    undo, titles = run.memory["undo"], run.memory.get("cancelled")
    cancelled = f" The delete cancelled: {listed(titles)}." if titles else ""
    if run.memory.get("was_rolling"):
        cancelled += f" A restart brings every member to {run.operation.deployment.version}."
    return Fail(f"{undo['reason']} {state}{cancelled} {undo['advice']}")


def _not_serving_yet(run: Run, reason: str) -> Fail:
    return _fail(run, sentence(f"Nothing was removed, and the database is being started again, but {reason}"))


@step(_not_serving_yet, lambda run: DEADLINE_SECONDS)
def delete_undo(run: Run) -> Outcome:
    """Upkeep starts the members, on whichever hosts can be reached."""
    run.begin("undo", "Put the database back into service")
    database = Database.objects.select_related("deployment").get(pk=run.operation.database_id)
    if database.state == DeploymentState.DELETING:
        _reopen(run, database)
    if not database.deployment.members.filter(should_run=True, host__written_off_at=None).exists():
        return _fail(run, "Nothing was removed.")
    seen = members.observe(database.deployment)
    if not (seen.primary and seen.primary.writable):
        return Wait(seen.why_unsettled or "there is no primary", 0.5)
    sync.settle(database)
    if database.users.filter(check_at__lte=timezone.now()).exists():
        return Wait("its users have yet to get their roles back", 0.5)
    run.end()
    return _fail(run, "Nothing was removed, and the database is serving.")


def _reopen(run: Run, database: Database) -> None:
    with run.fenced():
        if database.is_sandbox:
            Database.objects.filter(pk=database.pk).update(sandbox_state=DeploymentState.READY)
        else:
            row = Deployment.objects.filter(pk=database.deployment_id)
            row.update(state=DeploymentState.READY, **run.memory.get("size", {}))
            wanted = database.deployment.members.exclude(address="").exclude(
                pk__in=run.memory.get("idle", ())
            )
            wanted.update(should_run=True, planned_restart_at=None)
        database.users.update(check_at=timezone.now())
        # Writes go on, so the next delete must not take it for the last.
        database.backups.filter(occasion=Occasion.BEFORE_DELETE).update(occasion=Occasion.REQUESTED)
        schedule.replan(database)
