"""Resizes one member's oplog while it runs."""

from provisioning.drivers import replication
from provisioning.engine.outcomes import Done, Outcome
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.membership.params import ResizeParams
from provisioning.membership.state import (
    Change,
    MemberTask,
    give_up,
    its_host_if_reachable,
)
from provisioning.models import Deployment
from provisioning.runtime import members


@step("shape_resize_oplog", on=its_host_if_reachable, overdue=give_up)
def resize_oplog(run: Run[MemberTask]) -> Outcome:
    change, size_mb = Change(run), ResizeParams.of(run.operation).size_mb
    member = change.member
    run.begin("resize_oplog", f"Resize the oplog of {member} to {size_mb:,} MB", member.address)
    replication.resize_oplog(members.endpoint(change.deployment, member.address), size_mb)
    with run.fenced():
        Deployment.objects.filter(pk=change.deployment.pk).update(oplog_mb=size_mb)
    return Done()
