"""A clone on another version: its backup is opened on a scratch server, and dumped from there."""

from typing import Any

from provisioning.engine.outcomes import Fail, Next, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.workflows import create, hosts, jobs, members
from provisioning.workflows.backups import restoring


@step(create.give_up, lambda run: jobs.DEADLINE_SECONDS)
def clone_fill(run: Run) -> Outcome:
    if run.memory.get("is_seeded"):
        return Next("create_ready")
    if run.operation.queue != (queue := hosts.first_queue(run.operation.deployment)):
        return Next("clone_fill", queue)
    result = jobs.follow(run, "clone", lambda: _orders(run))
    if isinstance(result, Wait | Fail):
        return create.give_up(run, result.reason) if isinstance(result, Fail) else result
    run.end(result["checked"])
    return Next("create_ready")


def _orders(run: Run) -> dict[str, Any]:
    orders = restoring.recovery_orders(restoring.required_backup(run), run.operation.deployment.memory_mb)
    return orders | {"target": members.place_of(run.operation.database)}
