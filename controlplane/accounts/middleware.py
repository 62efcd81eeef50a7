"""Leads whoever must set up two-factor login to the page for it, from every other."""

from collections.abc import Callable
from typing import Any

from django.contrib import auth
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.deprecation import MiddlewareMixin
from django_htmx.http import HttpResponseClientRedirect

from controlplane.accounts.services import two_factor
from controlplane.accounts.views.conventions import VOUCHED_FOR, user_of


class TwoFactorMiddleware(MiddlewareMixin):
    def process_view(
        self, request: HttpRequest, view: Callable[..., HttpResponse], args: Any, kwargs: dict[str, Any]
    ) -> HttpResponse | None:
        assert request.resolver_match
        name = request.resolver_match.view_name
        # The API is among those that need no session. `BearerToken` checks it.
        if not getattr(view, "login_required", True):
            return None
        user = user_of(request)
        if request.session.get(VOUCHED_FOR) != user.pk and two_factor.rests_on_provider(user):
            # This session began with a password, while passwords still logged in.
            auth.logout(request)
            return _lead_to(request, "account_login")
        is_leaving = name == "accounts:remove_member" and kwargs["user_id"] == user.pk
        if is_leaving or name.startswith(("account_", "mfa_")) or not two_factor.is_overdue(user):
            return None
        return _lead_to(request, "mfa_index")


def _lead_to(request: HttpRequest, name: str) -> HttpResponse:
    page = reverse(name)
    return HttpResponseClientRedirect(page) if "HX-Request" in request.headers else redirect(page)
