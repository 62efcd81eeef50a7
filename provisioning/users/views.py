"""The Users page: users, their passwords, and code that connects."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path, reverse
from django.views.decorators.http import require_http_methods

from controlplane.accounts import access
from controlplane.accounts.models import Role
from controlplane.accounts.views.conventions import posted, refusals_as_messages, refusals_in, user_of
from controlplane.refusals import Refusal
from provisioning.domain import grants, usernames
from provisioning.models import Database, Rights
from provisioning.users import services
from provisioning.users.rules import snippets
from provisioning.web.forms import AS_TYPED
from provisioning.web.frame import live_database
from provisioning.web.live import render_live

OVERLAPS = {"": "until it is retired", "60": "for an hour", "1440": "for a day", "10080": "for a week"}
WITHOUT_DNS = "Connection string with host addresses, which change when members move"
UNCONFIRMED = "MongoDB has not confirmed that yet. Changeover tries again every minute."


class UserForm(forms.Form):
    name = forms.CharField(
        max_length=200,
        widget=forms.TextInput(AS_TYPED),
        help_text=f"Up to {usernames.MAX_LENGTH} characters: a-z, 0-9, - and _.",
    )
    rights = forms.ChoiceField(label="Role", choices=Rights.choices)
    databases = forms.CharField(
        required=False,
        max_length=8000,
        widget=forms.TextInput(AS_TYPED),
        help_text="Database names separated by commas, or * for all. An admin gets all by default.",
    )

    def __init__(self, data: Any, database: Database) -> None:
        super().__init__(data)
        self.fields["databases"].widget.attrs["placeholder"] = database.namespace
        if database.deployment.is_shared:
            del self.fields["databases"]
            self.fields["rights"].widget.choices = [
                each for each in Rights.choices if each[0] != Rights.ADMIN
            ]

    def clean_databases(self) -> list[str]:
        return grants.names_in(self.cleaned_data["databases"])


@require_http_methods(["GET", "HEAD", "POST"])
def tab(request: HttpRequest, pk: UUID) -> HttpResponse:
    database = live_database(request, pk, Role.MEMBER if request.method == "POST" else Role.VIEWER)
    user, form = user_of(request), UserForm(posted(request), database)
    if form.is_valid():
        with refusals_in(form):
            login = services.add(user, database, **form.cleaned_data)
            _report(request, login, f"Added {login.name}. Its connection string is below.")
            return _to_tab(pk, login)
    context = {
        "database": database,
        "tab": "users",
        "form": form,
        "logins": services.logins_of(database),
        "may_change": access.may(user, Role.MEMBER, database.team_id),
        "max_users": services.MAX_USERS,
        "overlaps": OVERLAPS,
    }
    try:
        services.require_ready(database)
    except Refusal as refusal:
        context["closed"] = refusal
    else:
        context |= _connection_context(request, database) if context["may_change"] else {}
    return render_live(request, "provisioning/logins/tab.html", context)


def _connection_context(request: HttpRequest, database: Database) -> dict[str, Any]:
    context: dict[str, Any] = {"preferences": snippets.READ_PREFERENCES}
    chosen = {name: request.GET.get(name, "") for name in ("user", "read_preference")}
    try:
        connection = services.connection(database, **chosen)
    except Refusal as refusal:
        # Not another user's password in its place, which could be copied unread.
        return context | {"no_connection": refusal}
    masked = snippets.masked(uri := connection.srv_uri or connection.uri)
    pairs = zip(connection.snippets, snippets.snippets(masked), strict=True)
    return context | {
        "connection": connection,
        "meaning": snippets.READ_PREFERENCES[connection.read_preference],
        "has_secondaries": services.has_secondaries(database),
        "secrets": [
            ("Connection string", uri, masked),
            *([(WITHOUT_DNS, connection.uri, snippets.masked(connection.uri))] if connection.srv_uri else []),
            *((full.title, full.code, shown.code) for full, shown in pairs),
        ],
    }


def _report(request: HttpRequest, login: services.Login | None, done: str) -> None:
    if login and not login.is_settled:
        messages.warning(request, f"Stored the change to {login.name}. {UNCONFIRMED}")
    else:
        messages.success(request, done)


def _to_tab(pk: UUID, login: services.Login | None = None) -> HttpResponse:
    query = f"?{urlencode({'user': login.name})}" if login and login.rows else ""
    return redirect(reverse("provisioning:users", args=[pk]) + query)


def _rotate(request: HttpRequest, database: Database, name: str) -> services.Login:
    if (minutes := request.POST.get("overlap", "")) not in OVERLAPS:
        raise Refusal("invalid_overlap", "Choose how long the old password keeps working.")
    login = services.rotate(user_of(request), database, name, int(minutes or 0))
    done = f"{login.name} has a new connection string, below. The old one works {OVERLAPS[minutes]}."
    _report(request, login, done)
    return login


def _retire(request: HttpRequest, database: Database, name: str) -> services.Login:
    login = services.retire(user_of(request), database, name, request.POST.get("username", ""))
    _report(request, login, f"The old password of {login.name} no longer works.")
    return login


def _remove(request: HttpRequest, database: Database, name: str) -> None:
    _report(request, services.remove(user_of(request), database, name), f"Removed {name}.")


def act(
    request: HttpRequest,
    pk: UUID,
    name: str,
    how: Callable[[HttpRequest, Database, str], services.Login | None],
) -> HttpResponse:
    database = live_database(request, pk, Role.MEMBER)
    if request.method == "POST":
        with refusals_as_messages(request):
            return _to_tab(pk, how(request, database, name))
    return _to_tab(pk)


urlpatterns = [
    path("databases/<uuid:pk>/users/", tab, name="users"),
    path("databases/<uuid:pk>/users/<name>/rotate/", act, {"how": _rotate}, name="rotate_password"),
    path("databases/<uuid:pk>/users/<name>/retire/", act, {"how": _retire}, name="retire_password"),
    path("databases/<uuid:pk>/users/<name>/remove/", act, {"how": _remove}, name="remove_user"),
]
