"""Restore in place: a restore to a stand-in, and then a switchover to it."""

from django.utils import timezone

from controlplane.refusals import Refusal
from provisioning.backups import locations, replays
from provisioning.databases import create, scratch
from provisioning.engine import queue
from provisioning.engine.outcomes import Done, Outcome, refused
from provisioning.engine.run import Run
from provisioning.engine.steps import Task, step, with_undo
from provisioning.engine.workflows import try_again, workflow_named
from provisioning.models import Database, OperationKind
from provisioning.restores import seed
from provisioning.restores.params import RestoreParams
from provisioning.runtime import hosts, jobs, readiness
from provisioning.switchover import switch
from provisioning.switchover.state import new_stand_in


@step("in_place_restore", deadline=jobs.deadline)
def restore_stand_in(run: Run) -> Outcome:
    """Not at the request, since an operation ahead of this one may change the members."""
    run.begin("restore", "Restore to a temporary copy while the database stays available")
    if not scratch.child(run, OperationKind.RESTORE):
        try:
            with run.fenced():
                _queue_restore(run)
        except Refusal as refusal:
            return refused(str(refusal))
    return scratch.await_copy(run)


def _queue_restore(run: Run) -> None:
    operation, backup, params = run.operation, seed.required_backup(run), RestoreParams.of(run.operation)
    readiness.require_changeable(operation.deployment)
    for member in operation.deployment.members.select_related("host"):
        if member.host and member.host.is_away:
            raise Refusal(
                "host_away", f"The restore needs every host, and {hosts.why_unreachable(member.host)}"
            )
    version = replays.version_at(backup, params.at) if params.at else backup.version
    copy = new_stand_in(operation.database, version, locations.host_storing(backup))
    Database.objects.filter(pk=copy.pk).update(expiry_paused_at=timezone.now())
    queue.add(workflow_named(OperationKind.RESTORE), copy, "Restore the copy", params, parent=operation)


@step("in_place_end")
def conclude(run: Run) -> Outcome:
    with run.fenced():
        # The restored data has its true TTLs, and a pause of its own.
        Database.objects.filter(pk=run.operation.database_id).update(ttls_suspended_at=None)
    return Done(
        reason=f"{run.memory.frames[-1].result.reason} {create.expiry_note(run.operation.database)}".strip()
    )


def plan(database: Database, params: RestoreParams) -> list[Task]:
    delete_copy = Task(scratch.delete_copy)
    return [
        *with_undo([Task(restore_stand_in), Task(switch.begin)], delete_copy),
        delete_copy,
        Task(conclude),
    ]


def if_stranded(run: Run, cause: str) -> Outcome:
    return switch.if_stranded(run, cause) or try_again(run, cause)
