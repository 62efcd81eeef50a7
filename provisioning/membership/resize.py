"""Resize one member's oplog while it runs."""

from provisioning.drivers import replication
from provisioning.engine.outcomes import Outcome
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.membership.state import Reshaping, give_up
from provisioning.models import Deployment
from provisioning.runtime import members


@step(give_up)
def shape_resize_oplog(run: Run) -> Outcome:
    shaping, size_mb = Reshaping(run), run.operation.params["size_mb"]
    member = shaping.member
    run.begin("resize_oplog", f"Resize the oplog of {member} to {size_mb:,} MB", member.address)
    replication.resize_oplog(members.endpoint(shaping.deployment, member.address), size_mb)
    with run.fenced():
        Deployment.objects.filter(pk=shaping.deployment.pk).update(oplog_mb=size_mb)
    return shaping.proceed()
