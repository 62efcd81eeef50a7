"""The pause of TTL expiry after a restore. The caller has checked the role."""

from dataclasses import asdict, replace
from typing import Any

from django.db import transaction
from pymongo.errors import PyMongoError

from controlplane.pool import MEMBERS, take_slot
from controlplane.refusals import Conflict
from provisioning.domain import cluster
from provisioning.drivers import contents, expiry
from provisioning.models import Database, DeploymentState, Operation, OperationKind
from provisioning.restores.params import ResumeExpiryParams
from provisioning.restores.workflows import RESUME_EXPIRY
from provisioning.runtime import members, operations, readiness
from provisioning.runtime.members import suspended_in
from provisioning.runtime.operations import Requester


def ttls_of(database: Database) -> list[dict[str, Any]]:
    """Lists each TTL with the number of documents that resuming would delete. Empty unless paused."""
    if not database.expiry_paused_at or database.deleted_at or database.state != DeploymentState.READY:
        return []
    take_slot(database.team_id, MEMBERS)
    deployment = database.deployment
    try:
        server = members.leader(deployment, cluster.ROUTERS if deployment.is_sharded else "")
        own = database.namespace
        found = [
            (ttl if name == own else replace(ttl, collection=f"{name}.{ttl.collection}"), count)
            for name in ([own] if database.is_sandbox else contents.databases(server, own))
            for ttl, count in expiry.expired(server, name, suspended_in(database))
        ]
    except PyMongoError as error:
        cause = f"{database} does not answer, so its TTL indexes cannot be listed. Try again later."
        raise Conflict("unreachable", cause) from error
    return [asdict(ttl) | {"expired_documents": count} for ttl, count in found]


@transaction.atomic
def resume(by: Requester, database: Database) -> Operation:
    readiness.lock_changeable(database)
    if same := database.operations.unfinished().filter(kind=OperationKind.RESUME_EXPIRY).first():
        return same
    database.refresh_from_db(fields=["expiry_paused_at"])
    if not database.expiry_paused_at:
        raise Conflict("not_paused", f"Expiry is not paused in {database}.")
    params = ResumeExpiryParams(database.expiry_paused_at)
    return operations.enqueue(by, RESUME_EXPIRY, database, f"Resume expiry in {database}", params)
