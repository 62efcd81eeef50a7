"""Bringing back the sandboxes of a shared deployment whose server is lost. Operators only."""

from uuid import UUID

from django.db import transaction

from controlplane.pool import MEMBERS, take_slot
from controlplane.refusals import Conflict, Refusal
from provisioning.backups import services as backups
from provisioning.databases import services as databases
from provisioning.databases.adoption import lost_sandboxes
from provisioning.databases.workflows import CREATE, CreateParams
from provisioning.models import Database, Operation
from provisioning.restores import services as restores
from provisioning.restores.params import RestoreParams
from provisioning.restores.workflows import RESTORE
from provisioning.runtime import operations, readiness, shared
from provisioning.runtime.operations import Requester
from provisioning.users import inventory


def recover(by: Requester, lost: Database, backup: UUID | None = None) -> Operation:
    """Queues the creation of a new shared deployment, which takes over the lost sandboxes at its end."""
    readiness.require_changeable(lost.deployment)
    take_slot(lost.team_id, MEMBERS)
    if not (sandboxes := lost_sandboxes(lost.deployment)):
        raise Conflict(
            "nothing_lost",
            f"No sandbox of {lost} is lost: it holds none, or its server answers and has them all.",
        )
    if not backup and lost.backups.sound().exists():
        # The newest may be of a server that had started afresh on an empty disk.
        raise Refusal("required", "Name the backup to recover from.", field="backup")
    assert lost.plan
    with transaction.atomic():
        shared.lock_plan(lost.plan)
        if earlier := Operation.objects.unfinished().filter(params__recovers=str(lost.deployment_id)).first():
            raise Conflict("already_requested", f"“{earlier}” is already doing this. Wait for it to finish.")
        base = backups.lock_backup(restores.backup_named(lost, backup)) if backup else None
        version, origin = (
            (base.version, f"as of {base}") if base else (lost.deployment.version, "without data")
        )
        for sandbox in sandboxes:
            inventory.prepare_recovery(sandbox)
        replacement = databases.new_shared(lost.plan, version)
        # In an outage, applications should need nothing new but the address.
        databases.start_with_tls(replacement, lost.deployment.tls)
        title = f"Recover the sandboxes of {lost} {origin} on {replacement}"
        if not base:
            return operations.enqueue(by, CREATE, replacement, title, CreateParams(lost.deployment_id))
        params = RestoreParams(base.pk, source=lost.pk, recovers=lost.deployment_id)
        return operations.enqueue(by, RESTORE, replacement, title, params)
