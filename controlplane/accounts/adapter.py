"""Adapts django-allauth to Changeover."""

import time
from typing import Any
from urllib.parse import urlsplit

from allauth.account.adapter import DefaultAccountAdapter
from allauth.mfa.adapter import DefaultMFAAdapter
from allauth.mfa.models import Authenticator
from django.conf import settings
from django.contrib import messages
from django.contrib.auth.signals import user_logged_in
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from controlplane.accounts import ways_in
from controlplane.accounts.models import TwoFactorSecret, User
from controlplane.accounts.services.users import change_password
from controlplane.pool import MAIL, take_slot

LOGGED_IN_AT = "logged_in_at"
RECENT_SECONDS = 300


@receiver(user_logged_in)
def _note_login(request: HttpRequest, **_: Any) -> None:
    request.session[LOGGED_IN_AT] = time.time()


class Adapter(DefaultAccountAdapter):
    error_messages = DefaultAccountAdapter.error_messages | {
        "email_password_mismatch": "The email address or the password is wrong.",
        "email_taken": "This address already has an account. Log in, or reset its password.",
        "too_many_login_attempts": "Too many failed attempts. Try again in five minutes.",
    }

    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return settings.OPEN_SIGNUP and not settings.OIDC_ONLY

    def pre_login(self, request: HttpRequest, user: User, **kwargs: Any) -> HttpResponse | None:
        if not ((kwargs["signal_kwargs"] or {}).get("from_provider") or ways_in.may_use_password(user)):
            messages.error(request, f"Only operators log in with a password here. Use {settings.OIDC_NAME}.")
            return redirect("account_login")
        return super().pre_login(request, user, **kwargs)

    def is_reauthentication_required(self, **kwargs: Any) -> bool:
        # allauth would ask for the password again right after a login.
        is_recent = time.time() - self.request.session.get(LOGGED_IN_AT, 0) < RECENT_SECONDS
        return not is_recent and super().is_reauthentication_required(**kwargs)

    def get_reauthentication_methods(self, user: User) -> list[dict[str, Any]]:
        methods = super().get_reauthentication_methods(user)
        if ways_in.has_identity(user):
            description = f"Log in again with {settings.OIDC_NAME}"
            methods.append({"id": "provider", "description": description, "url": reverse("oidc_login")})
        return methods

    def send_mail(self, template_prefix: str, email: str, context: dict[str, Any]) -> None:
        take_slot(None, MAIL)
        super().send_mail(template_prefix, email, context)

    def set_password(self, user: User, password: str) -> None:
        change_password(user, password)

    def get_reset_password_from_key_url(self, key: str) -> str:
        # Whoever asks for the link must not choose, through the Host header, where it leads.
        return settings.PUBLIC_URL + urlsplit(super().get_reset_password_from_key_url(key)).path

    def _get_login_attempts_cache_key(self, request: HttpRequest, **credentials: Any) -> str:
        # allauth counts per Host header too, so every name of this server would get fresh attempts.
        return credentials.get("email", "").lower()


class TwoFactorAdapter(DefaultMFAAdapter):
    error_messages = DefaultMFAAdapter.error_messages | {
        "incorrect_code": "This code is wrong, too old or has been used.",
    }

    def encrypt(self, text: str) -> str:
        return str(TwoFactorSecret.objects.create(value=text).pk)

    def decrypt(self, encrypted_text: str) -> str:
        return TwoFactorSecret.objects.get(pk=encrypted_text).value

    def get_totp_issuer(self) -> str:
        # Apps split their label at a colon.
        return f"Changeover at {urlsplit(settings.PUBLIC_URL).hostname}".replace(":", "-")

    def generate_authenticator_name(self, user: User, type: str) -> str:
        return f"Passkey {Authenticator.objects.filter(user=user, type=type).count() + 1}"
