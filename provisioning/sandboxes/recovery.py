"""Bringing back the sandboxes of a shared deployment whose server is lost. Operators only."""

from uuid import UUID

from django.db import transaction

from controlplane.pool import MEMBERS, take_turn
from controlplane.refusals import Conflict, Refusal
from provisioning.backups import services as backups
from provisioning.databases import services as databases
from provisioning.databases.adoption import lost_sandboxes
from provisioning.models import Database, Operation, OperationKind
from provisioning.restores import services as restores
from provisioning.runtime import operations, readiness, shared
from provisioning.runtime.operations import Requester
from provisioning.users import inventory


def recover(by: Requester, lost: Database, backup: UUID | None = None) -> Operation:
    """The operation is that of a new shared deployment, to which the sandboxes move at its end."""
    readiness.require_changeable(lost.deployment)
    take_turn(lost.team_id, MEMBERS)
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
        shared.hold(lost.plan)
        params = {"recovers": str(lost.deployment_id)}
        if earlier := Operation.objects.unfinished().filter(params__recovers=params["recovers"]).first():
            raise Conflict("already_requested", f"Operation {earlier.pk} is doing this already. Wait for it.")
        kind, version, origin = OperationKind.CREATE, lost.deployment.version, "without data"
        if backup:
            base = backups.held(restores.backup_named(lost, backup))
            kind, version, origin = OperationKind.RESTORE, base.version, f"as of {base}"
            params |= {"source": str(lost.pk), "backup": str(base.pk)}
        for sandbox in sandboxes:
            inventory.prepare_recovery(sandbox)
        heir = databases.new_shared(lost.plan, version)
        # In an outage, applications should need nothing new but the address.
        databases.start_with_tls(heir, lost.deployment.tls)
        title = f"Recover the sandboxes of {lost} {origin} on {heir}"
        return operations.enqueue(by, heir, kind, title, "create_install", **params)
