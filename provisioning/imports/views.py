"""The pages that make a database from another: a copy-in and a live migration."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods

from controlplane.accounts import access
from controlplane.accounts.models import Role, Team
from controlplane.accounts.views.conventions import posted, refusals_in, user_of
from provisioning.databases.views import creation_page, required_teams
from provisioning.domain.grants import names_in
from provisioning.imports import migration_requests
from provisioning.imports.services import copy_in
from provisioning.models import Database
from provisioning.web.forms import AS_TYPED, NewDatabaseForm, SecretTextarea
from provisioning.web.frame import live_database
from provisioning.web.page_actions import start

EXAMPLE = "mongodb+srv://reader:password@cluster.example.com/shop"


class CopyInForm(NewDatabaseForm):
    uri = forms.CharField(
        label="Connection string of the source",
        widget=SecretTextarea(AS_TYPED | {"rows": "3", "placeholder": EXAMPLE}),
        help_text="Include the database name, and a user that can read that database. "
        "It is never shown again, and is forgotten when the copy ends.",
    )
    accept_inconsistent = forms.BooleanField(
        required=False,
        label="Keep the copy even if a standalone source is written to meanwhile",
        help_text="The copy then lacks some of those writes. A replica set or cluster has no such risk.",
    )


class MigrateForm(NewDatabaseForm):
    uri = forms.CharField(
        label="Connection string of the source",
        widget=SecretTextarea(AS_TYPED | {"rows": "3", "placeholder": EXAMPLE.removesuffix("shop")}),
        help_text="Include a user that can read the data. The string is never shown again.",
    )
    databases = forms.CharField(
        required=False,
        widget=forms.TextInput(AS_TYPED),
        help_text="Names, with commas between them. Leave it empty for all that the user can read.",
    )
    users = forms.BooleanField(required=False, initial=True, label="Copy the users, with their passwords")

    def __init__(self, data: Any, teams: Sequence[Team], source: Database | None) -> None:
        super().__init__(data, teams)
        self.plans = [plan for plan in self.plans if not plan.is_shared]
        if source:
            del self.fields["uri"], self.fields["databases"]
            if any(each.version == source.deployment.version for each in self.versions):
                self.initial["version"] = source.deployment.version

    def clean_databases(self) -> list[str] | None:
        return names_in(self.cleaned_data["databases"]) or None


@sensitive_post_parameters("uri")
@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def page(request: HttpRequest) -> HttpResponse:
    return creation_page(request, "provisioning/databases/copy_in.html", CopyInForm, copy_in)


@sensitive_post_parameters("uri")
@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def migrate(request: HttpRequest, pk: UUID | None = None) -> HttpResponse:
    """Shows the check first. The browser keeps the string meanwhile, since no page repeats it."""
    user = user_of(request)
    source = live_database(request, pk, Role.MEMBER) if pk else None
    teams = [source.team] if source else required_teams(user)
    form, preview = MigrateForm(posted(request), teams, source), None
    if form.is_valid():
        given = dict(form.cleaned_data)
        team = source.team if source else access.acting_team(user, given.pop("team", teams[0].pk))
        order = migration_requests.Order(team, source=source, **given)
        with refusals_in(form):
            if "start" in request.POST:
                return start(request, lambda by: migration_requests.migrate(by, order))
            preview = migration_requests.check(user, order)
    whole = "migrate_from" if source else "migrate"
    template = "migration_check" if "HX-Request" in request.headers else whole
    context = {"form": form, "preview": preview, "source": source, "database": source, "tab": "backups"}
    return render(request, f"provisioning/databases/{template}.html", context)


urlpatterns = [
    path("databases/migrate/", migrate, name="migrate"),
    path("databases/<uuid:pk>/migrate/", migrate, name="migrate_from"),
    path("databases/copy-in/", page, name="copy_in"),
]
