"""The workflow that rehearses a version change."""

from insights.rehearsal import copy_steps, read_steps
from insights.rehearsal.params import RehearsalParams
from provisioning.databases import scratch
from provisioning.engine.steps import Step, Task, with_undo
from provisioning.engine.workflows import Cancel, Workflow
from provisioning.models import Database, OperationKind


def _plan(database: Database, params: RehearsalParams) -> list[Task]:
    steps: list[Step] = [copy_steps.change_copy]
    tidy = [Task(scratch.delete_copy)]
    if params.record_reads:
        steps = [read_steps.record, read_steps.replay_before, *steps, read_steps.replay_after]
        tidy.insert(0, Task(read_steps.forget))
    # The copy is made first, so that its backup holds nothing of the recording.
    return [*with_undo(map(Task, [copy_steps.await_restore, *steps]), *tidy), *tidy]


REHEARSE = Workflow(
    OperationKind.REHEARSE,
    RehearsalParams,
    _plan,
    cancel=Cancel.ALWAYS,
    is_aside=True,
    cluster_refusal="rehearsal",
    keeps_connection_string=True,
)
