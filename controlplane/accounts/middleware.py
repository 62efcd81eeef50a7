"""Leads whoever must set up two-factor login to the page for it, from every other."""

from collections.abc import Callable
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.deprecation import MiddlewareMixin
from django_htmx.http import HttpResponseClientRedirect

from controlplane.accounts.services import two_factor
from controlplane.accounts.views.conventions import user_of


class TwoFactorMiddleware(MiddlewareMixin):
    def process_view(
        self, request: HttpRequest, view: Callable[..., HttpResponse], args: Any, kwargs: dict[str, Any]
    ) -> HttpResponse | None:
        assert request.resolver_match
        name = request.resolver_match.view_name
        # The API is among those that need no session. `BearerToken` checks it.
        if not getattr(view, "login_required", True) or name.startswith(("account_", "mfa_")):
            return None
        user = user_of(request)
        is_leaving = name == "accounts:remove_member" and kwargs["user_id"] == user.pk
        if is_leaving or not two_factor.is_overdue(user):
            return None
        page = reverse("mfa_index")
        return HttpResponseClientRedirect(page) if "HX-Request" in request.headers else redirect(page)
