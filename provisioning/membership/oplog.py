"""Waits for oplog capture before an oplog is removed or shrunk.

That oplog may be the only one that reaches back to the last captured entry.
"""

from provisioning.backups import capture, locations
from provisioning.drivers import oplog
from provisioning.engine.outcomes import Done, OnHost, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.membership.state import Change, MemberTask, its_host_if_reachable, skip
from provisioning.models import BackupPolicy
from provisioning.runtime import members

DEADLINE_SECONDS = 30


@step("shape_await_capture", on=its_host_if_reachable, deadline=lambda run: DEADLINE_SECONDS, overdue=skip)
def await_capture(run: Run[MemberTask]) -> Outcome:
    change, database_id = Change(run), run.operation.database_id
    policy = BackupPolicy.objects.filter(pk=database_id).first()
    if not (policy and policy.position and (primary := change.observe().primary)):
        return Done()
    if run.operation.queue != (queue := locations.capture_queue(change.deployment)):
        return OnHost(queue)
    if change.task.position is None:
        change.task.position = oplog.committed(members.endpoint(change.deployment, primary.address))
    if policy.part_positions.get(change.state.part, policy.position) >= change.task.position:
        return Done()
    capture.request_slice(database_id)
    return Wait("the oplog is being captured", 0.3)
