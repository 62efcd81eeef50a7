"""Changeover's own return to the previous version, when members crash on the new one."""

from django.db import transaction

from controlplane.refusals import Conflict
from provisioning.domain.route import can_go_back
from provisioning.domain.versions import Series
from provisioning.models import Deployment, Operation
from provisioning.rolling import services
from provisioning.rolling.params import ChangeVersionParams
from provisioning.rolling.workflows import CHANGE_VERSION
from provisioning.runtime import operations, readiness


@transaction.atomic
def go_back(deployment: Deployment, reason: str) -> Operation:
    """Queues the change. It does not wait for healthy members: those that are down are changed first."""
    deployment = Deployment.locked(deployment.pk)
    database, previous = readiness.database_of(deployment), deployment.previous_version
    if not can_go_back(deployment.version, deployment.fcv, previous):
        cause = f"No earlier version can read this data, at feature compatibility version {deployment.fcv}."
        raise Conflict("no_way_back", cause)
    # By the stored attempt, since the members that could say may be down.
    if deployment.attempted_fcv and Series.of(previous) < Series.of(deployment.attempted_fcv):
        raise Conflict(
            "no_way_back", f"The FCV is being raised, after which {previous} may not read this data."
        )
    services.target_version(previous)  # It may have been withdrawn.
    services.refuse_conflicting_change(deployment, previous)
    params = ChangeVersionParams(previous, deployment.version, False, repairing=True, reason=reason)
    title = f"Take {database} back from {deployment.version} to {previous}"
    return operations.enqueue(operations.Requester(None), CHANGE_VERSION, database, title, params)
