"""The list of databases, a new one, and a database's Overview page."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db.models import Q, Value
from django.db.models.functions import Lower
from django.db.models.lookups import Contains
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_safe
from django_htmx.http import HttpResponseClientRefresh

from controlplane.accounts import access
from controlplane.accounts.models import Role, Team, User
from controlplane.accounts.views.conventions import posted, refusals_in, user_of
from controlplane.paging import page_of
from controlplane.refusals import Refusal
from controlplane.text import bare, one_line
from provisioning.databases import lifetimes, sample_data, services
from provisioning.databases import services as databases
from provisioning.models import Backup, Channel, Deployment, DeploymentState, Operation, Version
from provisioning.users import connection_strings
from provisioning.users.rules import snippets
from provisioning.web import admin_tab
from provisioning.web.admin_tab import admin_page
from provisioning.web.forms import CreateDatabaseForm, LifetimeForm, NameConfirmationForm, NewDatabaseForm
from provisioning.web.frame import FRAMED, live_database, redirect_to_deletion
from provisioning.web.live import render_live
from provisioning.web.page_actions import start

RECENT_OPERATIONS = 8


@require_safe
def database_list(request: HttpRequest) -> HttpResponse:
    user, search = user_of(request), bare(one_line(request.GET.get("q", "")))[:100]
    rows = access.visible_to(user, FRAMED.live()).order_by(Lower("name"), "pk")
    team_count = Team.objects.filter(memberships__user=user).count()
    context = {
        "page": page_of(request, rows, matching=_matching(search) if search else None),
        "withdrawn": set(Version.objects.filter(channel=Channel.WITHDRAWN).values_list("version", flat=True)),
        "search": search,
        "has_deleted": access.visible_to(
            user, Backup.objects.good().exclude(database__deleted_at=None)
        ).exists,
        "has_team": team_count > 0,
        "shows_team": user.is_operator or team_count > 1,
        "may_create": bool(teams_to_create_in(user)),
    }
    return render_live(request, "provisioning/databases/list.html", context)


def _matching(search: str) -> Q:
    """Builds the search filter, with subqueries so that each team and deployment is compared once."""
    return (
        # The index has the lowered name, where `icontains` would convert each name again.
        Q(Contains(Lower("name"), Lower(Value(search))))
        | Q(namespace=search)
        | Q(team__in=Team.objects.filter(name__icontains=search))
        | Q(deployment__in=Deployment.objects.filter(version__startswith=search))
    )


def teams_to_create_in(user: User) -> list[Team]:
    roles = [role for role in Role if user.is_operator or role.includes(Role.MEMBER)]
    return list(Team.objects.filter(memberships__user=user, memberships__role__in=roles).order_by("name"))


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def new(request: HttpRequest) -> HttpResponse:
    return creation_page(
        request, "provisioning/databases/new.html", CreateDatabaseForm, services.create_database
    )


class DemoForm(CreateDatabaseForm):
    contents = sample_data.CONTENTS

    def __init__(self, data: Any, teams: Sequence[Team]) -> None:
        super().__init__(data, teams)
        cheapest = min(self.plans, key=lambda plan: plan.price, default=None)
        self.initial = {**self.initial, "name": "demo", "plan": cheapest.slug if cheapest else ""}


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def demo(request: HttpRequest) -> HttpResponse:
    create = partial(services.create_database, with_sample_data=True)
    return creation_page(request, "provisioning/databases/demo.html", DemoForm, create)


def required_teams(user: User) -> list[Team]:
    if not (teams := teams_to_create_in(user)):
        raise PermissionDenied("This needs the member role in a team. Ask an owner, or create a team.")
    return teams


def creation_page(
    request: HttpRequest, template: str, form_class: type[NewDatabaseForm], create: Callable[..., Operation]
) -> HttpResponse:
    user = user_of(request)
    teams = required_teams(user)
    form = form_class(posted(request), teams)
    if form.is_valid():
        given = dict(form.cleaned_data)
        team = access.acting_team(user, given.pop("team", teams[0].pk))
        with refusals_in(form):
            return start(request, lambda by: create(by, team, **given))
    return render(request, template, {"form": form})


@require_safe
def overview(request: HttpRequest, pk: UUID) -> HttpResponse:
    user = user_of(request)
    database = access.fetch(user, FRAMED, pk)
    if database.deleted_at:
        return (
            HttpResponseClientRefresh() if "HX-Request" in request.headers else redirect_to_deletion(database)
        )
    deployment = database.deployment
    context = {
        "database": database,
        "tab": "overview",
        "release": Version.objects.filter(version=deployment.version).first(),
        "recent": database.operations.select_related("requested_by").order_by("-created_at")[
            :RECENT_OPERATIONS
        ],
    }
    is_reachable = deployment.managed and (database.state == DeploymentState.READY or database.is_paused)
    if is_reachable and access.may(user, Role.MEMBER, database.team_id):
        uri = connection_strings.srv_uri(database) or connection_strings.connection_uri(database)
        context |= {"uri": uri, "masked_uri": snippets.masked(uri)}
    return render_live(request, "provisioning/databases/overview.html", context)


@never_cache
@require_safe
def heading(request: HttpRequest, pk: UUID) -> HttpResponse:
    database = access.fetch(user_of(request), FRAMED, pk)
    return render(request, "provisioning/databases/heading.html", {"database": database})


@never_cache
def delete(request: HttpRequest, pk: UUID) -> HttpResponse:
    database = access.fetch(user_of(request), FRAMED.filter(is_scratch=False), pk, Role.OWNER)
    if database.deleted_at:
        return redirect_to_deletion(database)
    if request.method != "POST":
        return redirect("provisioning:admin", pk)
    form = NameConfirmationForm(request.POST, database)
    if database.deployment.managed and not form.is_valid():
        return admin_page(request, database, delete_form=form)
    try:
        return start(
            request,
            lambda by: databases.delete_database(by, database, not request.POST.get("decline_backup")),
        )
    except Refusal as refusal:
        return admin_page(request, database, delete_form=form, refused={"delete": refusal})


@never_cache
def lifetime(request: HttpRequest, pk: UUID) -> HttpResponse:
    database, form = live_database(request, pk, Role.MEMBER), LifetimeForm(posted(request))
    if form.is_valid():
        with refusals_in(form):
            lifetimes.change(user_of(request), database, form.cleaned_data["expires_in_minutes"])
            messages.success(request, "Saved.")
    if form.errors:
        return admin_page(request, database, lifetime_form=form)
    return redirect("provisioning:admin", pk)


urlpatterns = [
    path("", database_list, name="databases"),
    path("databases/new/", new, name="new_database"),
    path("databases/demo/", demo, name="demo"),
    path("databases/<uuid:pk>/", overview, name="database"),
    path("databases/<uuid:pk>/heading/", heading, name="heading"),
    path("databases/<uuid:pk>/admin/", admin_tab.tab, name="admin"),
    path("databases/<uuid:pk>/admin/lifetime/", lifetime, name="lifetime"),
    path("databases/<uuid:pk>/admin/delete/", delete, name="delete"),
]
