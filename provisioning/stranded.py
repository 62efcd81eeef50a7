"""Ends an operation that cannot go on where it is: its host is gone, or its step is unknown or broken."""

from provisioning.databases import create, failed_delete
from provisioning.engine.outcomes import Fail, Next, Outcome
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.membership.state import Reshaping
from provisioning.models import OperationKind
from provisioning.models.operations import CREATES, ROLLS
from provisioning.restores import resume_expiry

LOST = "The host that was working on it has been written off or removed."


@step(lambda run, reason: Fail(LOST))
def host_lost(run: Run) -> Outcome:
    if "tasks" in run.memory.get("shape", {}):
        return Reshaping(run).go_on_without_host(LOST)
    return _end(run, LOST, "Once its members are replaced, a restart")


@step(lambda run, reason: Fail(run.memory["broken"]))
def operation_broken(run: Run) -> Outcome:
    if run.memory.get("shape", {}).get("tasks"):
        return Reshaping(run).give_up(run.memory["broken"])
    return _end(run, run.memory["broken"], "A restart")


def _end(run: Run, cause: str, restart: str) -> Outcome:
    operation, deployment = run.operation, run.operation.deployment
    # A new shard that has yet to form is removed again, or it would fail every later check.
    if operation.kind in CREATES or (operation.kind == OperationKind.ADD_SHARD and run.memory.get("parts")):
        return create.give_up(run, cause)
    if operation.kind == OperationKind.CHANGE_PLAN and "before" in run.memory:
        # The size is stored, and some members have it. Ending here would leave it with another plan's price.
        return Next("plan_resize")
    if operation.kind == OperationKind.RESUME_EXPIRY:
        return resume_expiry.pause_again(run, cause)
    if operation.kind == OperationKind.DELETE:
        return failed_delete.give_up(run, cause)
    if operation.kind not in ROLLS:
        return Fail(f"{cause} Try again.")
    with run.fenced():
        deployment.members.update(planned_restart_at=None)
    return Fail(f"{cause} {restart} brings every member to {deployment.version}.")
