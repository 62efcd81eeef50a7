"""The forms for service accounts on a team's page."""

from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_POST

from controlplane.accounts.forms import ExpiryForm, RoleForm, ServiceAccountForm
from controlplane.accounts.models import Role, Team
from controlplane.accounts.services import service_accounts
from controlplane.accounts.views import shown_once
from controlplane.accounts.views.conventions import refusals_as_messages, refusals_in, user_of
from controlplane.accounts.views.teams import team_of, team_page


@require_POST
def create(request: HttpRequest, team_id: UUID) -> HttpResponse:
    team, form = team_of(request, team_id, Role.OWNER), ServiceAccountForm(request.POST)
    if form.is_valid():
        with refusals_in(form):
            return _show(request, team, service_accounts.create(user_of(request), team, **form.cleaned_data))
    return team_page(request, team, service_account_form=form)


@require_POST
def change_role(request: HttpRequest, team_id: UUID, account_id: int) -> HttpResponse:
    team, form = team_of(request, team_id, Role.OWNER), RoleForm(request.POST)
    if form.is_valid():
        account = service_accounts.change_role(user_of(request), team, account_id, form.cleaned_data["role"])
        messages.success(request, f"The role of {account.user} is now {account.role}.")
    else:
        messages.error(request, "Choose viewer, member or owner.")
    return redirect("accounts:team", team_id)


@require_POST
def delete(request: HttpRequest, team_id: UUID, account_id: int) -> HttpResponse:
    service_accounts.delete(user_of(request), team_of(request, team_id, Role.OWNER), account_id)
    messages.success(
        request, "The service account is deleted. Database passwords that it has read still work."
    )
    return redirect("accounts:team", team_id)


@require_POST
def add_token(request: HttpRequest, team_id: UUID, account_id: int) -> HttpResponse:
    team, form = team_of(request, team_id, Role.OWNER), ExpiryForm(request.POST)
    if not form.is_valid():
        messages.error(request, "Choose when the token expires.")
    else:
        with refusals_as_messages(request):
            issued = service_accounts.add_token(user_of(request), team, account_id, **form.cleaned_data)
            return _show(request, team, issued)
    return redirect("accounts:team", team_id)


@require_POST
def revoke_token(request: HttpRequest, team_id: UUID, account_id: int, token_id: UUID) -> HttpResponse:
    service_accounts.revoke_token(
        user_of(request), team_of(request, team_id, Role.OWNER), account_id, token_id
    )
    messages.success(request, "The token is revoked.")
    return redirect("accounts:team", team_id)


def _show(request: HttpRequest, team: Team, issued: service_accounts.IssuedToken) -> HttpResponse:
    shown = {"new_token": {"name": issued.token.name, "secret": issued.secret}}
    return shown_once.redirect_with(request, reverse("accounts:team", args=[team.pk]), shown)
