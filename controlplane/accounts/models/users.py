from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX
from django.db import models
from django.utils.crypto import salted_hmac

from controlplane.times.names import NamedAsTyped


class User(NamedAsTyped, AbstractBaseUser):  # type: ignore[django-manager-missing]  # knox ships no types
    email = models.EmailField(unique=True)
    is_operator = models.BooleanField(default=False, help_text="Staff: sees and drives the whole fleet.")
    is_active = models.BooleanField(default=True)
    address_unproven = models.BooleanField(
        default=False,
        help_text="Signed up with this address, and has not yet followed a reset link sent to it.",
    )
    service_name = models.CharField(
        max_length=80, blank=True, default="", help_text="A service account's name. Empty for a person."
    )
    session_salt = models.CharField(
        max_length=32, blank=True, default="", help_text="A new one ends every session."
    )
    created_at = models.DateTimeField(auto_now_add=True)

    objects = BaseUserManager["User"]()

    USERNAME_FIELD = EMAIL_FIELD = "email"
    NAME_FIELD = "service_name"

    class Meta:
        constraints = [
            models.CheckConstraint(
                name="service_accounts_have_only_tokens",
                condition=models.Q(service_name="")
                | models.Q(is_operator=False, password__startswith=UNUSABLE_PASSWORD_PREFIX),
            )
        ]

    def __str__(self) -> str:
        return f"{self.service_name} (service account)" if self.is_service_account else self.email

    def get_session_auth_hash(self) -> str:
        unsalted = super().get_session_auth_hash()
        if not self.session_salt:
            return unsalted
        return salted_hmac(self.session_salt, unsalted, algorithm="sha256").hexdigest()

    @property
    def is_service_account(self) -> bool:
        return bool(self.service_name)
