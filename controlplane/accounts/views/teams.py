from typing import Any
from uuid import UUID

from django.conf import settings
from django.contrib import messages
from django.db.models import Prefetch, prefetch_related_objects
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from controlplane.accounts import access
from controlplane.accounts.forms import ExpiryForm, InvitationForm, RoleForm, ServiceAccountForm, TeamForm
from controlplane.accounts.models import Membership, Role, Team
from controlplane.accounts.services import invitations, service_accounts, suspended, teams, two_factor
from controlplane.accounts.views import shown_once
from controlplane.accounts.views.conventions import posted, refusals_as_messages, refusals_in, user_of
from controlplane.paging import page_of
from controlplane.text import bare, one_line


@require_http_methods(["GET", "HEAD", "POST"])
def team_list(request: HttpRequest) -> HttpResponse:
    user, form = user_of(request), TeamForm(posted(request))
    if form.is_valid():
        with refusals_in(form):
            return redirect("accounts:team", teams.create_team(user, form.cleaned_data["name"]).pk)
    search = bare(one_line(request.GET.get("q", "")))[:80]
    rows = teams.teams_for(user).filter(name__icontains=search) if search else teams.teams_for(user)
    page = page_of(request, rows.order_by("name", "pk"))
    prefetch_related_objects(page, Prefetch("memberships", Membership.objects.of_people()))
    return render(request, "accounts/teams.html", {"page": page, "form": form, "search": search})


@never_cache
@require_safe
def team_detail(request: HttpRequest, team_id: UUID) -> HttpResponse:
    team = team_of(request, team_id, Role.VIEWER)
    return shown_once.show(request, lambda shown: team_page(request, team, **shown or {}))


@require_POST
def rename(request: HttpRequest, team_id: UUID) -> HttpResponse:
    team, form = team_of(request, team_id, Role.OWNER), TeamForm(request.POST)
    if form.is_valid():
        with refusals_in(form):
            teams.rename_team(user_of(request), team, form.cleaned_data["name"])
            messages.success(request, f"The team is now called {team}.")
            return redirect("accounts:team", team.pk)
    return team_page(request, team, rename_form=form)


@require_POST
def require_two_factor(request: HttpRequest, team_id: UUID) -> HttpResponse:
    team, choice = team_of(request, team_id, Role.OWNER), request.POST.get("required")
    if choice in ("true", "false"):
        with refusals_as_messages(request):
            two_factor.set_required(user_of(request), team, choice == "true")
            messages.success(
                request, f"Two-factor login is now {'required' if team.requires_two_factor else 'optional'}."
            )
    return redirect("accounts:team", team.pk)


@require_POST
def change_role(request: HttpRequest, team_id: UUID, user_id: int) -> HttpResponse:
    team, form = team_of(request, team_id, Role.OWNER), RoleForm(request.POST)
    if not form.is_valid():
        messages.error(request, "Choose viewer, member or owner.")
    else:
        with refusals_as_messages(request):
            membership = teams.change_role(user_of(request), team, user_id, form.cleaned_data["role"])
            messages.success(request, f"The role of {membership.user} is now {membership.role}.")
    return redirect("accounts:team", team.pk)


@require_POST
def remove_member(request: HttpRequest, team_id: UUID, user_id: int) -> HttpResponse:
    user, team = user_of(request), team_of(request, team_id, Role.VIEWER)
    with refusals_as_messages(request):
        teams.remove_member(user, team, user_id)
        if user_id == user.pk:
            messages.success(request, f"You have left {team}.")
            return redirect("accounts:teams")
        messages.success(
            request,
            "The teammate is removed. Database passwords and service account tokens that they have seen "
            "still work.",
        )
    return redirect("accounts:team", team.pk)


@require_POST
def readmit(request: HttpRequest, team_id: UUID, user_id: int) -> HttpResponse:
    suspended.readmit(user_of(request), team_of(request, team_id, Role.OWNER), user_id)
    return redirect("accounts:team", team_id)


@require_POST
def dismiss(request: HttpRequest, team_id: UUID, user_id: int) -> HttpResponse:
    suspended.dismiss(user_of(request), team_of(request, team_id, Role.OWNER), user_id)
    return redirect("accounts:team", team_id)


@require_POST
def invite(request: HttpRequest, team_id: UUID) -> HttpResponse:
    team, form = team_of(request, team_id, Role.OWNER), InvitationForm(request.POST)
    if form.is_valid():
        with refusals_in(form):
            issued = invitations.invite(user_of(request), team, **form.cleaned_data)
            shown = {"email": issued.invitation.email, "link": issued.link, "mail": issued.mail}
            return shown_once.redirect_with(
                request, reverse("accounts:team", args=[team.pk]), {"issued": shown}
            )
    return team_page(request, team, invitation_form=form)


@require_POST
def revoke_invitation(request: HttpRequest, team_id: UUID, invitation_id: UUID) -> HttpResponse:
    invitations.revoke(user_of(request), team_of(request, team_id, Role.OWNER), invitation_id)
    messages.success(request, "The invitation is revoked.")
    return redirect("accounts:team", team_id)


def team_of(request: HttpRequest, team_id: UUID, role: Role) -> Team:
    return access.fetch(user_of(request), teams.teams_for(user_of(request)), team_id, role)


def team_page(request: HttpRequest, team: Team, **context: Any) -> HttpResponse:
    people = team.memberships.of_people().select_related("user").order_by("user__email")
    defaults = {
        "team": team,
        "manages": access.may(user_of(request), Role.OWNER, team.pk),
        "memberships": two_factor.with_status(people),
        "installation_requires_two_factor": settings.REQUIRE_TWO_FACTOR,
        "suspended": team.suspended_memberships.select_related("user").order_by("user__email"),
        "invitations": invitations.open_invitations().filter(team=team).order_by("email"),
        "service_accounts": service_accounts.of_team(team).order_by("user__service_name"),
        "service_account_form": ServiceAccountForm(),
        "expiry_form": ExpiryForm(),
        "roles": Role.choices,
        "rename_form": TeamForm(initial={"name": team.name}),
        "invitation_form": InvitationForm(),
    }
    return render(request, "accounts/team.html", defaults | context)
