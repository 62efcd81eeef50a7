"""The Admin tab, and the actions on it that need no plan."""

from collections.abc import Callable
from typing import Any
from uuid import UUID

from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from controlplane.accounts import access
from controlplane.accounts.models import Role
from controlplane.accounts.views.conventions import user_of
from controlplane.refusals import Conflict, Refusal
from provisioning.models import Database, Deployment, Operation, Version
from provisioning.rules.route import can_go_back
from provisioning.rules.sandboxes import VERSION_IS_THE_OPERATORS
from provisioning.rules.versions import Series, sort_key
from provisioning.services import databases, rolls
from provisioning.services.operations import Requester
from provisioning.views.databases import FRAMED, to_deletion
from provisioning.views.forms import DeleteForm, VersionForm
from provisioning.views.live import render_live
from provisioning.views.restores import CloneForm
from provisioning.views.starting import start

Work = Callable[[Requester, Deployment], Operation]


def live_database(request: HttpRequest, pk: UUID, role: Role) -> Database:
    return access.fetch(user_of(request), FRAMED.live(), pk, role)


def database_with_servers(request: HttpRequest, pk: UUID, role: Role) -> Database:
    """For pages about a deployment. Not even an operator changes a shared one by way of a sandbox."""
    database = live_database(request, pk, role)
    if database.is_sandbox:
        raise PermissionDenied(VERSION_IS_THE_OPERATORS)
    return database


@never_cache
@require_safe
def tab(request: HttpRequest, pk: UUID) -> HttpResponse:
    return admin_page(request, live_database(request, pk, Role.VIEWER))


def admin_page(request: HttpRequest, database: Database, **context: Any) -> HttpResponse:
    """`refused` maps an action's name to its refusal, which is shown beside its button."""
    user, deployment = user_of(request), database.deployment
    defaults = {
        "database": database,
        "deployment": deployment,
        "tab": "admin",
        "may_change": access.may(user, Role.MEMBER, database.team_id),
        "may_delete": access.may(user, Role.OWNER, database.team_id),
        "delete_form": DeleteForm(None, database),
        "last_backup_days": settings.LAST_BACKUP_DAYS,
    }
    if database.is_sandbox:
        defaults["clone_form"] = CloneForm(None, database)
    elif deployment.managed:
        defaults |= {"version_form": VersionForm(None, deployment)} | _way_back(deployment)
    url = reverse("provisioning:admin", args=[database.pk])
    return render_live(request, "provisioning/admin/tab.html", defaults | context, url)


def _way_back(deployment: Deployment) -> dict[str, Any]:
    version, fcv, previous = deployment.version, deployment.fcv, deployment.previous_version
    is_open = can_go_back(version, fcv, previous)
    return {
        "series": Series.of(version),
        "previous": Version.objects.filter(version=previous).first(),
        "is_held": bool(fcv) and Series.of(fcv) < Series.of(version),
        "can_go_back": is_open,
        "is_final": bool(previous) and sort_key(previous) < sort_key(version) and not is_open,
    }


def require_as_shown(request: HttpRequest, deployment: Deployment) -> None:
    """Consent that was given on a page left open is not consent to what the same button would do now."""
    if request.POST.get("running") != deployment.version:
        cause = f"The database has changed to {deployment.version} since that page was shown."
        raise Conflict("page_outdated", f"{cause} Nothing was started. Read this one, and confirm again.")


def restart(request: HttpRequest, pk: UUID) -> HttpResponse:
    return _act(request, pk, "restart", rolls.restart)


def step_down(request: HttpRequest, pk: UUID) -> HttpResponse:
    return _act(request, pk, "step_down", rolls.step_down)


def finalize(request: HttpRequest, pk: UUID) -> HttpResponse:
    def if_accepted(by: Requester, deployment: Deployment) -> Operation:
        require_as_shown(request, deployment)
        if not request.POST.get("accept_irreversible"):
            raise Refusal("irreversible_not_accepted", "Finalizing cannot be undone. Tick the box to go on.")
        return rolls.finalize_version(by, deployment, not request.POST.get("decline_backup"))

    return _act(request, pk, "finalize", if_accepted)


@never_cache
def _act(request: HttpRequest, pk: UUID, action: str, work: Work) -> HttpResponse:
    database = database_with_servers(request, pk, Role.MEMBER)
    # A refusal leaves this address in the browser's bar, and a login leads back to it.
    if request.method != "POST":
        return redirect("provisioning:admin", pk)
    try:
        return start(request, lambda by: work(by, database.deployment))
    except Refusal as refusal:
        return admin_page(request, database, refused={action: refusal})


@never_cache
def delete(request: HttpRequest, pk: UUID) -> HttpResponse:
    database = access.fetch(user_of(request), FRAMED.filter(is_scratch=False), pk, Role.OWNER)
    if database.deleted_at:
        return to_deletion(database)
    if request.method != "POST":
        return redirect("provisioning:admin", pk)
    form = DeleteForm(request.POST, database)
    if database.deployment.managed and not form.is_valid():
        return admin_page(request, database, delete_form=form)
    try:
        return start(
            request,
            lambda by: databases.delete_database(by, database, not request.POST.get("decline_backup")),
        )
    except Refusal as refusal:
        return admin_page(request, database, delete_form=form, refused={"delete": refusal})
