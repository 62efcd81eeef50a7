"""A database's Admin page."""

from typing import Any
from uuid import UUID

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from controlplane.accounts import access
from controlplane.accounts.models import Role
from controlplane.accounts.views.conventions import user_of
from provisioning.domain.checks import COPY_COSTS
from provisioning.domain.route import can_go_back
from provisioning.domain.versions import Series, sort_key
from provisioning.models import Database, Deployment, Version
from provisioning.runtime import quotes
from provisioning.web.forms import CloneForm, LifetimeForm, NameConfirmationForm, VersionForm
from provisioning.web.frame import live_database
from provisioning.web.live import render_live


@never_cache
@require_safe
def tab(request: HttpRequest, pk: UUID) -> HttpResponse:
    return admin_page(request, live_database(request, pk, Role.VIEWER))


def admin_page(request: HttpRequest, database: Database, **context: Any) -> HttpResponse:
    """Renders the Admin page. `refused` maps an action's name to the refusal shown beside its button."""
    user, deployment = user_of(request), database.deployment
    defaults = {
        "database": database,
        "deployment": deployment,
        "tab": "admin",
        "may_change": access.may(user, Role.MEMBER, database.team_id),
        "may_delete": access.may(user, Role.OWNER, database.team_id),
        "delete_form": NameConfirmationForm(None, database),
        "lifetime_form": LifetimeForm(),
        "last_backup_days": settings.LAST_BACKUP_DAYS,
    }
    if database.is_sandbox:
        defaults["clone_form"] = CloneForm(None, database)
    elif deployment.managed:
        defaults |= {"version_form": VersionForm(None, deployment)} | _downgrade_context(deployment)
    if deployment.managed and not deployment.is_shared and database.plan:
        defaults["pause_quote"] = (quotes.of_resume if database.is_paused else quotes.of_pause)(database)
    url = reverse("provisioning:admin", args=[database.pk])
    return render_live(request, "provisioning/admin/tab.html", defaults | context, url)


def _downgrade_context(deployment: Deployment) -> dict[str, Any]:
    version, fcv, previous = deployment.version, deployment.fcv, deployment.previous_version
    is_open = can_go_back(version, fcv, previous)
    return {
        "series": Series.of(version),
        "previous": Version.objects.filter(version=previous).first(),
        "is_held": bool(fcv) and Series.of(fcv) < Series.of(version),
        "can_go_back": is_open,
        "copy_costs": COPY_COSTS,
        "is_final": bool(previous) and sort_key(previous) < sort_key(version) and not is_open,
    }
