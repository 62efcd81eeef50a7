"""Logging in through an OpenID Connect provider. django-allauth speaks the protocol."""

import logging
from collections.abc import Callable
from functools import wraps
from typing import Any

from allauth.account.utils import get_next_redirect_url, perform_login
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.models import SocialApp, SocialLogin
from allauth.socialaccount.providers.oauth2.views import OAuth2CallbackView
from allauth.socialaccount.providers.openid_connect.provider import OpenIDConnectProvider
from allauth.socialaccount.providers.openid_connect.views import OpenIDConnectOAuth2Adapter
from django.conf import settings
from django.contrib import auth
from django.contrib.auth.decorators import login_not_required
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_http_methods

from controlplane.accounts.services import single_sign_on
from controlplane.accounts.views.conventions import VOUCHED_FOR, user_of
from controlplane.pool import SIGN_ON, take_slot
from controlplane.refusals import Forbidden, Refusal, Unavailable

logger = logging.getLogger(__name__)
View = Callable[[HttpRequest], HttpResponse]


class Client(OpenIDConnectOAuth2Adapter):
    def get_provider(self) -> "Provider":
        return _provider(self.request)

    def get_callback_url(self, request: HttpRequest, app: SocialApp) -> str:
        # The provider knows this one address, whatever Host header a proxy sends.
        return settings.PUBLIC_URL + reverse("oidc_callback")


class Provider(OpenIDConnectProvider):
    oauth2_adapter_class = Client


class Outcomes(DefaultSocialAccountAdapter):
    """Takes over once the provider has answered, so allauth neither signs anyone up nor keeps a token."""

    def pre_social_login(self, request: HttpRequest, sociallogin: SocialLogin) -> None:
        claims = sociallogin.account.extra_data
        logged_in = user_of(request) if request.user.is_authenticated else None
        user = single_sign_on.user_for(claims.get("id_token", {}), claims.get("userinfo", {}), logged_in)
        if logged_in:
            auth.logout(request)
        request.session[VOUCHED_FOR] = user.pk
        destination = sociallogin.get_redirect_url(request)
        # This asks for the second factor, and turns away an account that is switched off.
        response = perform_login(
            request, user, redirect_url=destination, signal_kwargs={"from_provider": True}
        )
        raise ImmediateHttpResponse(response)

    def on_authentication_error(
        self,
        request: HttpRequest,
        provider: Provider,
        error: str,
        exception: Exception | None,
        extra_context: dict[str, Any],
    ) -> None:
        if exception:
            raise _failure(exception)
        if "state" not in extra_context:
            cause = (
                f"This login has expired, was used, or began elsewhere. Start again at {settings.PUBLIC_URL}."
            )
            raise Refusal("login_expired", cause)
        code = request.GET.get("error", "no code")[:60]
        raise Forbidden("login_denied", f"The login was cancelled, or the provider refused it ({code}).")


def _provider(request: HttpRequest) -> Provider:
    app = SocialApp(
        provider=Provider.id,
        provider_id=settings.OIDC_ISSUER,
        client_id=settings.OIDC_CLIENT_ID,
        secret=settings.OIDC_CLIENT_SECRET,
        settings={"server_url": settings.OIDC_ISSUER, "oauth_pkce_enabled": True},
    )
    return Provider(request, app)


def _failure(error: Exception) -> Refusal:
    logger.warning("A login through %s failed: %.300r", settings.OIDC_ISSUER, error.__cause__ or error)
    cause = "The identity provider did not answer, or not as expected."
    return Unavailable("provider_failed", f"{cause} Try again, or tell an operator: the log has the cause.")


def _entrance(view: View) -> View:
    """Opens a view to visitors while there is a provider, and shows what goes wrong as a page."""

    @login_not_required
    @never_cache
    @wraps(view)
    def guarded(request: HttpRequest) -> HttpResponse:
        if not settings.OIDC_ISSUER:
            raise Http404
        try:
            return view(request)
        # allauth lets through what a provider causes that is down, or whose documents lack something.
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            refusal = _failure(error)
        except Refusal as error:
            refusal = error
        return render(request, "accounts/sign_on_failed.html", {"refusal": refusal}, status=refusal.status)

    return guarded


@_entrance
@require_http_methods(["GET", "HEAD", "POST"])
def start(request: HttpRequest) -> HttpResponse:
    destination = get_next_redirect_url(request)
    if request.method != "POST":
        return render(request, "accounts/sign_on.html", {"next": destination})
    take_slot(None, SIGN_ON)
    onward = _provider(request).redirect(request, "login", destination).url
    # Not a redirect: browsers hold a form's redirects, and the provider's own, to `form-action 'self'`.
    response = render(request, "accounts/sign_on.html", {"onward": onward})
    response["Refresh"] = f"0; url={onward}"
    return response


@_entrance
@require_GET
def callback(request: HttpRequest) -> HttpResponse:
    take_slot(None, SIGN_ON)
    return OAuth2CallbackView.adapter_view(Client(request, settings.OIDC_ISSUER))(request)
