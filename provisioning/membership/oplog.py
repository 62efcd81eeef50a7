"""Before an oplog goes or shrinks: it may be the only one that reaches back to the last captured entry."""

from provisioning.backups import capture, locations
from provisioning.drivers import oplog
from provisioning.engine.outcomes import Next, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.membership.state import Reshaping, skip
from provisioning.models import BackupPolicy
from provisioning.runtime import members

PATIENCE_SECONDS = 30


@step(skip, lambda run: PATIENCE_SECONDS)
def shape_await_capture(run: Run) -> Outcome:
    shaping, database_id = Reshaping(run), run.operation.database_id
    policy = BackupPolicy.objects.filter(pk=database_id).first()
    if not (policy and policy.position and (primary := shaping.roll.observe().primary)):
        return shaping.proceed()
    if run.operation.queue != (queue := locations.capture_queue(shaping.deployment)):
        return Next("shape_await_capture", queue)
    if "position" not in shaping.notes:
        shaping.notes["position"] = oplog.committed(members.endpoint(shaping.deployment, primary.address))
    if policy.position >= shaping.notes["position"]:
        return shaping.proceed()
    capture.hurry(database_id)
    return Wait("the oplog is being captured", 0.3)
