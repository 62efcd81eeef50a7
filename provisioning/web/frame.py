"""Loads the database that a page is about, with everything that its heading and tabs show."""

from uuid import UUID

from django.core.exceptions import PermissionDenied
from django.db.models import Prefetch
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from controlplane.accounts import access
from controlplane.accounts.models import Role
from controlplane.accounts.views.conventions import user_of
from provisioning.domain.sandboxes import VERSION_IS_THE_OPERATORS
from provisioning.models import Database, Operation

# All that a database's frame and its badge read.
FRAMED = Database.objects.select_related("deployment", "plan", "team").prefetch_related(
    "deployment__members",
    Prefetch("operations", Operation.objects.unfinished().order_by("created_at"), to_attr="unfinished"),
)


def redirect_to_deletion(database: Database) -> HttpResponse:
    """Redirects to a deleted database's last operation, since old links and events still lead to it."""
    return redirect("provisioning:operation", database.operations.latest("created_at").pk)


def live_database(request: HttpRequest, pk: UUID, role: Role) -> Database:
    return access.fetch(user_of(request), FRAMED.live(), pk, role)


def database_with_servers(request: HttpRequest, pk: UUID, role: Role) -> Database:
    """Returns the database for a page about its deployment. Refuses a sandbox, even to an operator."""
    database = live_database(request, pk, role)
    if database.is_sandbox:
        raise PermissionDenied(VERSION_IS_THE_OPERATORS)
    return database


def backed_up_database(request: HttpRequest, pk: UUID, role: Role) -> Database:
    """Returns the database for a backup page, even if it is deleted: its backups outlast it."""
    return access.fetch(user_of(request), FRAMED.filter(is_scratch=False), pk, role)


def unfinished(database: Database) -> list[Operation]:
    """Returns a database's unfinished operations, oldest first. Uses the prefetched ones if there are any."""
    if hasattr(database, "unfinished"):
        return database.unfinished
    return list(database.operations.unfinished().order_by("created_at"))
