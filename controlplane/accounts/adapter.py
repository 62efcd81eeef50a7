"""Adapts django-allauth to Changeover."""

from typing import Any
from urllib.parse import urlsplit

from allauth.account.adapter import DefaultAccountAdapter
from django.conf import settings
from django.http import HttpRequest

from controlplane.accounts.models import User
from controlplane.accounts.services.users import change_password
from controlplane.pool import MAIL, take_slot


class Adapter(DefaultAccountAdapter):
    error_messages = DefaultAccountAdapter.error_messages | {
        "email_password_mismatch": "The email address or the password is wrong.",
        "email_taken": "This address already has an account. Log in, or reset its password.",
        "too_many_login_attempts": "Too many failed attempts. Try again in five minutes.",
    }

    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return settings.OPEN_SIGNUP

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
