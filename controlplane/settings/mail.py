from typing import Any
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured

from controlplane.refusals import Refusal
from controlplane.settings.base import HOME, env
from controlplane.text import bare

IMPLICIT_TLS_PORT = 465
STARTTLS_PORTS = (25, 587, 2525, 2587)


def _configuration(url: str) -> dict[str, Any]:
    """Returns the mail settings. django-environ reads `smtps` as STARTTLS, which hangs on a TLS port."""
    configuration, parts = env.email_url_config(url), urlsplit(url)
    if parts.port == IMPLICIT_TLS_PORT or (parts.scheme == "smtps" and parts.port not in STARTTLS_PORTS):
        configuration |= {"EMAIL_USE_SSL": True, "EMAIL_USE_TLS": False}
    return configuration


EMAIL_URL = bare(env.str("EMAIL_URL", ""))
EMAIL_TIMEOUT = 10
DEFAULT_FROM_EMAIL = env.str("CHANGEOVER_FROM_EMAIL", "changeover@localhost")
if EMAIL_URL:
    try:
        globals().update(_configuration(EMAIL_URL))
    except (ImproperlyConfigured, ValueError):
        # The cause could quote the password.
        raise Refusal(
            "invalid_email_url",
            "EMAIL_URL must look like smtp://host:25, smtp+tls://user:password@host:587 or "
            "smtps://user:password@host:465, with special characters percent-encoded.",
        ) from None
else:
    EMAIL_BACKEND = "django.core.mail.backends.filebased.EmailBackend"
    EMAIL_FILE_PATH = HOME.mail
