"""The pause of TTL expiry after a restore. The caller has checked the role."""

from dataclasses import asdict, replace
from typing import Any

from django.db import transaction
from pymongo.errors import PyMongoError

from controlplane.pool import MEMBERS, take_slot
from controlplane.refusals import Conflict
from provisioning.drivers import contents, expiry
from provisioning.models import Database, DeploymentState, Operation, OperationKind
from provisioning.restores.params import ResumeExpiryParams
from provisioning.restores.workflows import RESUME_EXPIRY
from provisioning.runtime import members, operations, readiness
from provisioning.runtime.members import suspended_in
from provisioning.runtime.operations import Requester


def ttls_of(database: Database) -> list[dict[str, Any]]:
    """Lists each TTL with the number of documents that resuming would delete. Empty unless paused."""
    if not database.any_expiry_paused_at or database.deleted_at or database.state != DeploymentState.READY:
        return []
    take_slot(database.team_id, MEMBERS)
    suspended, is_partial = suspended_in(database), not database.expiry_paused_at
    try:
        server = members.writable(database.deployment)
        own = database.namespace
        found = [
            (ttl if name == own else replace(ttl, collection=f"{name}.{ttl.collection}"), count)
            for name in ([own] if database.is_sandbox else contents.databases(server, own))
            for ttl, count in expiry.expired(
                server, name, expiry.of_database(suspended, name, own), is_partial
            )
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
    if restore := database.operations.unfinished().filter(kind=OperationKind.RESTORE_COLLECTIONS).first():
        # It would resume that one's TTLs too, which nobody has reviewed.
        raise Conflict("restore_in_progress", f"“{restore}” is under way. Resume expiry once it has ended.")
    database.refresh_from_db(fields=["expiry_paused_at", "ttls_suspended_at"])
    if not database.any_expiry_paused_at:
        raise Conflict("not_paused", f"TTL expiry is not paused in {database}.")
    params = ResumeExpiryParams(database.expiry_paused_at)
    return operations.enqueue(by, RESUME_EXPIRY, database, f"Resume expiry in {database}", params)
