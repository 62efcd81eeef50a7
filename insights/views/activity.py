"""A database's Running operations page."""

from typing import Any
from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path
from django.views.decorators.http import require_POST, require_safe

from controlplane.accounts import access
from controlplane.accounts.models import Role
from controlplane.accounts.views.conventions import refusals_as_messages, user_of
from controlplane.refusals import Refusal
from insights import activity
from insights.churn import tally
from insights.churn.findings import current_churn
from provisioning.web.frame import live_database
from provisioning.web.live import render_live


@require_safe
def tab(request: HttpRequest, pk: UUID) -> HttpResponse:
    database = live_database(request, pk, Role.VIEWER)
    context: dict[str, Any] = {
        "database": database,
        "tab": "activity",
        "may_change": access.may(user_of(request), Role.MEMBER, database.team_id),
        "churn": current_churn([database.pk]),
        "churn_minutes": tally.WINDOW_SECONDS // 60,
    }
    try:
        context["activity"] = activity.of(database)
    except Refusal as refusal:
        context["trouble"] = refusal
    return render_live(request, "insights/activity.html", context, seconds=3)


@require_POST
def kill(request: HttpRequest, pk: UUID, operation: str) -> HttpResponse:
    database = live_database(request, pk, Role.MEMBER)
    with refusals_as_messages(request):
        killed = activity.kill(user_of(request), database, operation)
        messages.success(request, f"Killed the {killed.title}. It can take a moment to end.")
    return redirect("insights:activity", pk)


urlpatterns = [
    path("databases/<uuid:pk>/activity/", tab, name="activity"),
    path("databases/<uuid:pk>/activity/<str:operation>/kill/", kill, name="kill_operation"),
]
