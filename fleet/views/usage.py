"""The Usage pages."""

from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils import timezone
from django.views.decorators.http import require_http_methods, require_safe

from controlplane.accounts import access
from controlplane.accounts.models import Team
from controlplane.accounts.views.conventions import posted, refusals_as_messages, refusals_in, user_of
from controlplane.text import one_line
from fleet import usage
from fleet.rules.cost import Month
from provisioning.catalogue import plans
from provisioning.models import Plan

PAGE_SIZE = 50


class LimitForm(forms.Form):
    database_limit = forms.IntegerField(label="Maximum number of databases", required=False)


def _months(request: HttpRequest) -> dict[str, Any]:
    month = present = Month.of(timezone.now())
    with refusals_as_messages(request):
        month = Month.typed(request.GET.get("month", ""), timezone.now())
    return {"month": month, "next_month": None if month == present else Month(month.end)}


@require_safe
def of_teams(request: HttpRequest) -> HttpResponse:
    user, sought = user_of(request), one_line(request.GET.get("q", ""))[:80]
    teams = access.visible_to(user, Team.objects.filter(name__icontains=sought)).order_by("name", "pk")
    page = Paginator(teams, PAGE_SIZE).get_page(request.GET.get("page"))
    if page.paginator.count == 1 and not sought:
        return of_team(request, page[0].pk)
    months = _months(request)
    context = {"page": page, "sought": sought, "statements": usage.statements(list(page), months["month"])}
    return render(request, "fleet/usage/teams.html", context | months)


@require_http_methods(["GET", "HEAD", "POST"])
def of_team(request: HttpRequest, pk: UUID) -> HttpResponse:
    team = access.fetch(user_of(request), Team.objects.all(), pk)
    if (form := LimitForm(posted(request), initial={"database_limit": team.database_limit})).is_valid():
        with refusals_in(form):
            plans.set_limit(user_of(request), team, **form.cleaned_data)
            messages.success(request, f"Saved the limit of {team}.")
            return redirect("fleet:team_usage", pk)
    months = _months(request)
    hosted = usage.hosted_in(month := months["month"]).filter(team=team).select_related("plan")
    page = Paginator(hosted.order_by("is_sandbox", "name", "pk"), PAGE_SIZE).get_page(request.GET.get("page"))
    context = {"statement": usage.statements([team], month)[0], "rows": usage.with_charges(page, month)}
    context["plan_names"] = dict(Plan.objects.values_list("slug", "name"))
    return render(request, "fleet/usage/team.html", context | months | {"page": page, "form": form})


urlpatterns = [path("usage/", of_teams, name="usage"), path("usage/<uuid:pk>/", of_team, name="team_usage")]
