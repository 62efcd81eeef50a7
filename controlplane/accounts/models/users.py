from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models


class User(AbstractBaseUser):  # type: ignore[django-manager-missing]  # knox ships no types
    email = models.EmailField(unique=True)
    is_operator = models.BooleanField(default=False, help_text="Staff: sees and drives the whole fleet.")
    is_active = models.BooleanField(default=True)
    address_unproven = models.BooleanField(
        default=False,
        help_text="Signed up with this address, and has not yet followed a reset link sent to it.",
    )
    created_at = models.DateTimeField(auto_now_add=True)

    objects = BaseUserManager["User"]()

    USERNAME_FIELD = EMAIL_FIELD = "email"
