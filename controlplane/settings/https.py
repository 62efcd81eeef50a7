"""The address at which people reach Changeover, and the proxies in front of it."""

from contextlib import suppress
from urllib.parse import urlsplit

from controlplane.settings.base import env
from controlplane.settings.numbers import number
from controlplane.text import bare

# Browsers send their origin in lower case.
GIVEN_URL = bare(env.str("CHANGEOVER_URL", "")).rstrip("/").lower()
PUBLIC_URL = GIVEN_URL or "http://127.0.0.1:8000"
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]"]
# `changeover up` refuses an address that is malformed.
with suppress(ValueError):
    SECURE_SSL_HOST, _name = urlsplit(PUBLIC_URL).netloc, urlsplit(PUBLIC_URL).hostname or ""
    ALLOWED_HOSTS.append(f"[{_name}]" if ":" in _name else _name)
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = PUBLIC_URL.startswith("https:")

PROXY_COUNT = int(number("CHANGEOVER_PROXY_COUNT", 0, minimum=0, whole=True))
if PROXY_COUNT:
    # The web server believes this header only from loopback.
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")

# Browsers remember it for that long, so it is never on unasked.
SECURE_HSTS_SECONDS = int(number("CHANGEOVER_HSTS_SECONDS", 0, minimum=0, whole=True))
SECURE_SSL_REDIRECT = SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = bool(SECURE_HSTS_SECONDS)
# The supervisor and Prometheus ask without the proxy. A redirect to another host would lose the token.
SECURE_REDIRECT_EXEMPT = [r"^healthz$", r"^api/v1/metrics/$"]
