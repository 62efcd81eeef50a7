"""Logging in, signing up and passwords: django-allauth's views, with their rate limits."""

import logging
from typing import Any

from allauth.account import views as allauth
from allauth.account.adapter import get_adapter
from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django_htmx.http import HttpResponseClientRefresh

from controlplane.accounts import forms
from controlplane.accounts.views.conventions import refusals_in

logger = logging.getLogger(__name__)


class Login(allauth.LoginView):
    form_class = forms.LoginForm

    def get(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        # A live page whose session has ended would otherwise swap this page into one of its parts.
        if "HX-Request" in request.headers:
            return HttpResponseClientRefresh()
        return super().get(request, *args, **kwargs)

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(**kwargs) | {
            "open_signup": get_adapter().is_open_for_signup(self.request)
        }


class Signup(allauth.SignupView):
    form_class = forms.SignupForm

    def form_valid(self, form: forms.SignupForm) -> HttpResponse:
        with refusals_in(form):
            return super().form_valid(form)
        return self.form_invalid(form)


class ChangePassword(allauth.PasswordChangeView):
    form_class = forms.ChangePasswordForm


class RequestReset(allauth.PasswordResetView):
    form_class = forms.ResetRequestForm

    def form_valid(self, form: forms.ResetRequestForm) -> HttpResponse:
        try:
            return super().form_valid(form)
        except OSError as error:  # smtplib's errors among them
            logger.warning("A password reset was not mailed: %s", error)
            form.add_error(
                None, "The mail server did not accept the message. Try again, or tell an operator."
            )
            return self.form_invalid(form)


class Reset(allauth.PasswordResetFromKeyView):
    form_class = forms.ResetForm

    def form_valid(self, form: forms.ResetForm) -> HttpResponse:
        with refusals_in(form):
            response = super().form_valid(form)
            messages.info(self.request, "Any API tokens and open invitations of yours have been revoked.")
            return response
        return self.form_invalid(form)


@login_not_required
def reset_requested(request: HttpRequest) -> HttpResponse:
    return render(request, "account/password_reset_done.html", {"mail_is_sent": bool(settings.EMAIL_URL)})
