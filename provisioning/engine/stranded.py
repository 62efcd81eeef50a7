"""Steps that replace an operation's own step when its host is lost or the step is broken."""

from provisioning.engine.outcomes import Outcome
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.engine.workflows import try_again, workflow_of

HOST_LOST = "The host that ran this operation has been decommissioned or removed."


@step("host_lost", overdue=lambda run, reason: try_again(run, HOST_LOST))
def host_lost(run: Run) -> Outcome:
    return _leave_to_workflow(run, HOST_LOST)


@step("operation_broken", overdue=lambda run, reason: try_again(run, run.memory.broken))
def broken(run: Run) -> Outcome:
    return _leave_to_workflow(run, run.memory.broken)


def _leave_to_workflow(run: Run, cause: str) -> Outcome:
    workflow = workflow_of(run.operation)
    return (workflow.if_stranded if workflow else try_again)(run, cause)
