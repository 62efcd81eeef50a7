"""Pausing a dedicated database, which stops its members and keeps their files and ports, and resuming it."""

from provisioning.databases.workflows import fail_if_stranded
from provisioning.engine.steps import Task, with_undo
from provisioning.engine.workflows import Cancel, Params, Workflow
from provisioning.models import Database, OperationKind
from provisioning.pausing import pause, resume
from provisioning.runtime import quotes


class PauseParams(Params):
    backup: bool = True


def _pause_plan(database: Database, params: PauseParams) -> list[Task]:
    stops = [
        Task(pause.stop, pause.StopState(parts, primaries))
        for parts in reversed(resume.tiers(database.deployment))
        for primaries in (False, True)
    ]
    return [
        *([Task(pause.back_up)] if params.backup else []),
        Task(pause.await_capture, pause.CaptureState()),
        *with_undo([Task(pause.begin), *stops, Task(pause.finish)], Task(pause.undo)),
    ]


PAUSE = Workflow(
    OperationKind.PAUSE,
    PauseParams,
    _pause_plan,
    stops_members=True,
    runs_on_clusters=True,
    keeps_connection_string=True,
    quote=lambda database, params: quotes.of_pause(database),
    if_stranded=fail_if_stranded,
)
RESUME = Workflow(
    OperationKind.RESUME,
    Params,
    lambda database, params: with_undo([Task(resume.prepare, resume.ResumeState())], Task(resume.undo)),
    cancel=Cancel.NEVER,
    runs_on_clusters=True,
    keeps_connection_string=True,
    quote=lambda database, params: quotes.of_resume(database),
    if_stranded=fail_if_stranded,
)
