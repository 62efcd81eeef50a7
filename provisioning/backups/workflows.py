"""The operations on backups: take one, test its restore, prepare its download."""

from provisioning.backups import take, verify
from provisioning.engine.outcomes import Call, Done, Fail, Outcome
from provisioning.engine.run import Run
from provisioning.engine.steps import Task, step
from provisioning.engine.workflows import Cancel, Params, Workflow
from provisioning.models import DeploymentState, Occasion, OperationKind, OperationState
from provisioning.runtime.params import BackupSource


class BackupParams(Params):
    occasion: Occasion


@step("backup_start")
def start(run: Run) -> Outcome:
    if run.operation.database.is_paused:
        return Done(OperationState.CANCELLED, "The database was paused.")
    if run.operation.database.state != DeploymentState.READY:
        return Fail("The database could not be created.")
    return Call(take.tasks(BackupParams.of(run.operation).occasion))


BACKUP = Workflow(
    OperationKind.BACKUP,
    BackupParams,
    lambda database, params: [Task(start)],
    cancel=Cancel.ALWAYS,
    runs_on_clusters=True,
    keeps_connection_string=True,
    wakes="start_backups",
)
DRILL = Workflow(
    OperationKind.DRILL,
    BackupSource,
    lambda database, params: [Task(verify.drill)],
    cancel=Cancel.ALWAYS,
    is_aside=True,
    runs_on_clusters=True,
    keeps_connection_string=True,
    wakes="start_backups",
)
PREPARE_DOWNLOAD = Workflow(
    OperationKind.PREPARE_DOWNLOAD,
    BackupSource,
    lambda database, params: [Task(verify.prepare_download)],
    cancel=Cancel.ALWAYS,
    is_aside=True,
    runs_on_clusters=True,
    keeps_connection_string=True,
)
