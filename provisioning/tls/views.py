"""A database's Security page: TLS and the allow-list."""

from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path, reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from controlplane.accounts import access
from controlplane.accounts.models import Role
from controlplane.accounts.views.conventions import posted, refusals_in, user_of
from controlplane.refusals import Refusal
from provisioning.domain.tls import CA_FILE, TlsMode
from provisioning.models import Database
from provisioning.tls import allow_lists, host_certificates, services
from provisioning.tls.downloads import ca_file_response
from provisioning.tls.rules.allow_list import MAX_ENTRIES
from provisioning.users import services as users
from provisioning.users.views import UNCONFIRMED
from provisioning.web.forms import AS_TYPED
from provisioning.web.frame import database_with_servers, live_database
from provisioning.web.live import render_live
from provisioning.web.page_actions import start

ACCEPT = "Go ahead even if that shuts an application out"


class ModeForm(forms.Form):
    mode = forms.ChoiceField(
        label="Change to",
        widget=forms.RadioSelect,
        choices=[
            (TlsMode.OFF.value, "Off: nothing is encrypted."),
            (TlsMode.OPTIONAL.value, "Optional: applications can connect either way."),
            (TlsMode.REQUIRED.value, "Required: a connection without TLS is refused."),
        ],
    )
    accept_disconnects = forms.BooleanField(label=ACCEPT, required=False)


class AllowListForm(forms.Form):
    addresses = forms.CharField(
        required=False,
        max_length=200 * MAX_ENTRIES,
        widget=forms.Textarea({**AS_TYPED, "rows": 5, "placeholder": "203.0.113.7\n198.51.100.0/24"}),
        help_text=f"Up to {MAX_ENTRIES} addresses or networks, one per line. "
        "An empty list allows any address.",
    )
    accept_disconnects = forms.BooleanField(label=ACCEPT, required=False)


def _page(request: HttpRequest, database: Database, **given: Any) -> HttpResponse:
    allowed = allow_lists.of(database)
    following = TlsMode.REQUIRED if database.deployment.tls == TlsMode.OPTIONAL else TlsMode.OPTIONAL
    context = {
        "database": database,
        "tab": "security",
        "may_change": access.may(user_of(request), Role.MEMBER, database.team_id),
        "tls": host_certificates.of_deployment(database.deployment),
        "ca_file": CA_FILE,
        "allowed": allowed,
        "mode_form": ModeForm(initial={"mode": following}, prefix="tls"),
        "list_form": AllowListForm(initial={"addresses": "\n".join(allowed.addresses)}),
    }
    try:
        users.require_ready(database)
    except Refusal:
        context["is_closed"] = True
    return render_live(
        request,
        "provisioning/security/tab.html",
        context | given,
        reverse("provisioning:security", args=[database.pk]),
    )


@never_cache
@require_safe
def tab(request: HttpRequest, pk: UUID) -> HttpResponse:
    return _page(request, live_database(request, pk, Role.VIEWER))


@never_cache
def change_tls(request: HttpRequest, pk: UUID) -> HttpResponse:
    database, form = database_with_servers(request, pk, Role.MEMBER), ModeForm(posted(request), prefix="tls")
    if not form.is_bound:
        return redirect("provisioning:security", pk)
    if form.is_valid():
        with refusals_in(form):
            return start(request, lambda by: services.change(by, database.deployment, **form.cleaned_data))
    return _page(request, database, mode_form=form)


@never_cache
@require_safe
def clients(request: HttpRequest, pk: UUID) -> HttpResponse:
    database = database_with_servers(request, pk, Role.VIEWER)
    try:
        found = services.clients_of(database.deployment)
    except Refusal as refusal:
        return _page(request, database, clients_unknown=refusal)
    rows = [(client, client.seen_at and datetime.fromtimestamp(client.seen_at, UTC)) for client in found]
    return _page(request, database, clients=rows, has_looked=True)


@never_cache
def change_allow_list(request: HttpRequest, pk: UUID) -> HttpResponse:
    database, form = live_database(request, pk, Role.MEMBER), AllowListForm(posted(request))
    if not form.is_bound:
        return redirect("provisioning:security", pk)
    if form.is_valid():
        with refusals_in(form):
            given = form.cleaned_data
            lines = given["addresses"].splitlines()
            stored = allow_lists.replace(user_of(request), database, lines, given["accept_disconnects"])
            if stored.is_applied:
                messages.success(
                    request, "The allow-list is in force." if stored.addresses else "Any address may log in."
                )
            else:
                messages.warning(request, f"Stored the allow-list. {UNCONFIRMED}")
            return redirect("provisioning:security", pk)
    return _page(request, database, list_form=form)


@never_cache
@require_safe
def authorities(request: HttpRequest) -> HttpResponse:
    return ca_file_response()


urlpatterns = [
    path("databases/<uuid:pk>/security/", tab, name="security"),
    path("databases/<uuid:pk>/security/tls/", change_tls, name="change_tls"),
    path("databases/<uuid:pk>/security/clients/", clients, name="tls_clients"),
    path("databases/<uuid:pk>/security/allow-list/", change_allow_list, name="allow_list"),
    path(f"tls/{CA_FILE}", authorities, name="authorities"),
]
