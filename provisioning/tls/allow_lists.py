"""Reads and replaces a database's IP allow-list. The caller has checked the user's role."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.utils import timezone

from controlplane.accounts.events import record_event
from controlplane.accounts.models import User
from controlplane.refusals import Conflict
from provisioning.domain import clients
from provisioning.models import Database
from provisioning.tls import services
from provisioning.tls.rules import allow_list
from provisioning.users import services as users


@dataclass(frozen=True)
class AllowList:
    addresses: list[str]
    # Whether MongoDB has confirmed the list for every user.
    is_applied: bool


def of(database: Database) -> AllowList:
    wanted = Database.objects.values_list("allow_list", flat=True).get(pk=database.pk)
    return AllowList(
        wanted, all(applied == wanted for applied in database.users.values_list("allow_list", flat=True))
    )


def replace(
    actor: User, database: Database, addresses: Sequence[str], accept_disconnects: bool = False
) -> AllowList:
    allowed = allow_list.checked(addresses)
    users.require_ready(database)
    if database.holds_sandboxes:
        raise Conflict(
            "shared_deployment", "A shared deployment has no allow-list. Each sandbox has its own."
        )
    if allow_list.narrows(database.allow_list, allowed) and not accept_disconnects:
        _require_all_admitted(database, allowed)
    with users.changing(database):
        if Database.objects.filter(pk=database.pk).exclude(allow_list=allowed).update(allow_list=allowed):
            database.users.update(check_at=timezone.now())
            whom = ", ".join(allowed) or "any address"
            record_event(
                database,
                "database_user.allow_list_changed",
                f"{database} now accepts logins from {whom}.",
                actor,
                addresses=allowed,
            )
    return of(database)


def _require_all_admitted(database: Database, allowed: Sequence[str]) -> None:
    # On a shared server, a client whose user is unknown may belong to another sandbox.
    own = (database.namespace,) if database.is_sandbox else (database.namespace, "")
    found = [client for client in services.clients_of(database.deployment) if client.namespace in own]
    admitted = [client for client in found if allow_list.admits(database.allow_list, client.address)]
    if shut_out := [client for client in admitted if not allow_list.admits(allowed, client.address)]:
        cause = f"This list would shut out {clients.named(shut_out)}."
        advice = "Add what is missing, or accept the disconnects."
        raise Conflict("would_disconnect", f"{cause} {advice}", field="addresses")
