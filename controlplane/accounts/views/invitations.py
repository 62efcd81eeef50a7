"""The page behind an invitation's link."""

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import login
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from controlplane.accounts.forms import JoinForm
from controlplane.accounts.models import Invitation, User
from controlplane.accounts.services import invitations
from controlplane.accounts.views.conventions import posted, refusals_in, user_of


@login_not_required
@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def invitation(request: HttpRequest, secret: str) -> HttpResponse:
    if team_id := request.session.get(_joined_key(invitations.digest_of(secret))):
        return redirect("accounts:team", team_id)
    try:
        offer = invitations.find(secret)
        return _as_user(request, offer) if request.user.is_authenticated else _as_anonymous(request, offer)
    except invitations.InvalidInvitation as refusal:
        return render(request, "accounts/invitation_dead.html", {"reason": refusal}, status=refusal.status)


def _as_user(request: HttpRequest, offer: Invitation) -> HttpResponse:
    if request.method != "POST":
        return render(request, "accounts/invitation.html", {"invitation": offer})
    invitations.accept(user_of(request), offer)
    return _welcome(request, offer)


def _as_anonymous(request: HttpRequest, offer: Invitation) -> HttpResponse:
    if settings.OIDC_ONLY or User.objects.filter(email=offer.email).exists():
        return render(request, "accounts/invitation.html", {"invitation": offer})
    form = JoinForm(posted(request))
    if form.is_valid():
        with refusals_in(form):
            login(request, invitations.accept_as_new_user(offer, form.cleaned_data["password1"]))
            return _welcome(request, offer)
    return render(request, "accounts/invitation.html", {"invitation": offer, "form": form})


def _welcome(request: HttpRequest, offer: Invitation) -> HttpResponse:
    # Going back to the link, or opening it again, then leads to the team.
    request.session[_joined_key(offer.digest)] = str(offer.team_id)
    messages.success(request, f"You have joined {offer.team}.")
    return redirect("accounts:team", offer.team_id)


def _joined_key(digest: str) -> str:
    return f"joined {digest}"
