"""Logging in, signing up and API tokens."""

from controlplane.settings.base import env
from controlplane.settings.https import PROXY_COUNT
from controlplane.settings.values import flag

AUTH_USER_MODEL = "accounts.User"
AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = ACCOUNT_LOGOUT_REDIRECT_URL = "account_login"
LOGIN_REDIRECT_URL = "/"
PASSWORD_RESET_TIMEOUT = 2 * 60 * 60
OPEN_SIGNUP = env.bool("CHANGEOVER_OPEN_SIGNUP", False)

ACCOUNT_ADAPTER = "controlplane.accounts.adapter.Adapter"
ACCOUNT_EMAIL_SUBJECT_PREFIX = ""
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_LOGIN_METHODS = {"email"}
ACCOUNT_LOGIN_ON_PASSWORD_RESET = True
ACCOUNT_SESSION_REMEMBER = True
ACCOUNT_SIGNUP_FIELDS = ["email*", "password1*", "password2*"]
ACCOUNT_USER_MODEL_USERNAME_FIELD = None
# Limits are counted per client address, which behind a proxy is in X-Forwarded-For.
ALLAUTH_TRUSTED_PROXY_COUNT = PROXY_COUNT

REQUIRE_TWO_FACTOR = flag("CHANGEOVER_REQUIRE_TWO_FACTOR")
MFA_ADAPTER = "controlplane.accounts.adapter.TwoFactorAdapter"
MFA_SUPPORTED_TYPES = ["totp", "webauthn", "recovery_codes"]
# A code is still good for 30 s after the app has replaced it, and for a phone whose clock is as far ahead.
MFA_TOTP_TOLERANCE = 1
# allauth notes an address as unverified once anyone asks for its reset link, and nothing here verifies it.
MFA_ALLOW_UNVERIFIED_EMAIL = True

KNOX_TOKEN_MODEL = "accounts.ApiToken"
# Knox's migrations would make a table for the model that ours replaces.
MIGRATION_MODULES = {"knox": None}
