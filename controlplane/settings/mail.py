from django.core.exceptions import ImproperlyConfigured

from controlplane.refusals import Refusal
from controlplane.settings.base import HOME, env
from controlplane.text import bare

EMAIL_URL = bare(env.str("EMAIL_URL", ""))
EMAIL_TIMEOUT = 10
DEFAULT_FROM_EMAIL = env.str("CHANGEOVER_FROM_EMAIL", "changeover@localhost")
if EMAIL_URL:
    try:
        globals().update(env.email_url_config(EMAIL_URL))
    except (ImproperlyConfigured, ValueError):
        # The cause could quote the password.
        raise Refusal(
            "invalid_email_url",
            "EMAIL_URL must look like smtp://host:25, smtp+tls://user:password@host:587 or "
            "smtp+ssl://user:password@host:465, with special characters percent-encoded.",
        ) from None
else:
    EMAIL_BACKEND = "django.core.mail.backends.filebased.EmailBackend"
    EMAIL_FILE_PATH = HOME.mail
