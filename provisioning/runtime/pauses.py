"""What a pause, a failed delete and a restore of the control plane share."""

import time

from django.db.models import QuerySet
from django.utils import timezone

from provisioning.domain.observation import MemberRole
from provisioning.engine.outcomes import Outcome, Wait
from provisioning.engine.run import Run
from provisioning.models import Deployment, DeploymentState, Host, Member, PausedPeriod
from provisioning.runtime import hosts, members, processes


def stop(run: Run, which: QuerySet[Member], since: dict[str, float]) -> Outcome | None:
    """Shuts members down cleanly, and returns None once all have ended. `since` is kept by host."""

    def stop_here(host: Host) -> Wait | None:
        began, waits = since.setdefault(host.pk, time.time()), []
        for member in which.filter(host=host):
            with members.mongod_of(member).lock():
                waits.append(processes.stop(member, began, processes.silence_limit()))
            if not waits[-1]:
                member.record_observation(MemberRole.DOWN, "", timezone.now())
        return next(filter(None, waits), None)

    return hosts.on_each_host(run, stop_here)


def end(deployment: Deployment) -> None:
    """Puts it back into service, and on its plan's price. Hosts then start any member that is stopped."""
    deployment.state = DeploymentState.READY
    deployment.save(update_fields=["state"])
    deployment.members.update(is_final_source=False)
    PausedPeriod.objects.filter(database__deployment=deployment, until=None).update(until=timezone.now())
