"""The account page and two-factor login: django-allauth's views, with this product's forms."""

from collections.abc import Callable
from typing import Any

from allauth.account.views import ReauthenticateView
from allauth.mfa.base import views as base
from allauth.mfa.recovery_codes import views as recovery_codes
from allauth.mfa.totp import views as totp
from allauth.mfa.webauthn import views as webauthn
from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path, reverse_lazy
from django.views.decorators.cache import never_cache

from controlplane.accounts import forms, ways_in
from controlplane.accounts.services import two_factor

View = Callable[..., HttpResponse]


class Account(base.IndexView):
    template_name = "accounts/account.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        user = self.request.user
        return super().get_context_data(**kwargs) | {
            "is_overdue": two_factor.is_overdue(user),
            "is_required": two_factor.is_required_of(user) and ways_in.has_one_factor_way(user),
            "requiring_teams": [] if settings.REQUIRE_TWO_FACTOR else two_factor.teams_requiring(user.pk),
            "may_use_password": ways_in.may_use_password(user),
            "has_identity": ways_in.has_identity(user),
        }


class ConfirmPasskey(webauthn.ReauthenticateWebAuthnView):
    form_class = forms.ConfirmPasskeyForm

    def form_invalid(self, form: Any) -> HttpResponse:
        # allauth would lead to the login page, and speak of a code.
        messages.error(self.request, "This passkey was not accepted.")
        return redirect(self.passthrough_next_url(self.request.path))


def _button(view: View) -> View:
    """Returns a view for a button of the account page, which asks first, in place of allauth's own page."""

    def pressed(request: HttpRequest, **kwargs: Any) -> HttpResponse:
        return view(request, **kwargs) if request.method == "POST" else redirect("mfa_index")

    return pressed


second_step = base.AuthenticateView.as_view(
    form_class=forms.SecondStepForm, webauthn_form_class=forms.SecondStepPasskeyForm
)
confirm_password = ReauthenticateView.as_view(form_class=forms.ConfirmPasswordForm)
confirm_code = base.ReauthenticateView.as_view(form_class=forms.ConfirmCodeForm)
add_app = never_cache(totp.ActivateTOTPView.as_view(form_class=forms.AuthenticatorAppForm))
add_passkey = webauthn.AddWebAuthnView.as_view(form_class=forms.PasskeyForm)
remove_passkey = webauthn.RemoveWebAuthnView.as_view(success_url=reverse_lazy("mfa_index"))

# allauth finds these by name.
urlpatterns = [
    path("", Account.as_view(), name="mfa_index"),
    path("login/second-step/", second_step, name="mfa_authenticate"),
    path("confirm/password/", confirm_password, name="account_reauthenticate"),
    path("confirm/code/", confirm_code, name="mfa_reauthenticate"),
    path("confirm/passkey/", ConfirmPasskey.as_view(), name="mfa_reauthenticate_webauthn"),
    path("authenticator-app/", add_app, name="mfa_activate_totp"),
    path("authenticator-app/remove/", _button(totp.deactivate_totp), name="mfa_deactivate_totp"),
    path("passkeys/", add_passkey, name="mfa_add_webauthn"),
    path("passkeys/<int:pk>/remove/", _button(remove_passkey), name="mfa_remove_webauthn"),
    path("recovery-codes/", recovery_codes.view_recovery_codes, name="mfa_view_recovery_codes"),
    path(
        "recovery-codes/download/", recovery_codes.download_recovery_codes, name="mfa_download_recovery_codes"
    ),
    path(
        "recovery-codes/replace/",
        _button(recovery_codes.generate_recovery_codes),
        name="mfa_generate_recovery_codes",
    ),
]
