from urllib.parse import urlsplit

from controlplane.refusals import Refusal
from controlplane.settings.base import HOME, env
from controlplane.text import bare


def _parsed(url: str) -> dict:
    try:
        parts = urlsplit(url)
        if parts.scheme == "sqlite" or (parts.scheme in ("postgres", "postgresql") and "@" not in parts.path):
            return env.db_url_config(url)
    except ValueError:
        pass  # The cause could quote the password.
    raise Refusal(
        "invalid_database_url",
        "DATABASE_URL must look like postgres://user:password@host:5432/name, "
        "with special characters percent-encoded.",
    )


# Without these, a call that is cut off by a partition waits for a quarter of an hour, or for ever.
_POSTGRESQL = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "tcp_user_timeout": 20_000,
}

DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
if DATABASE_URL := bare(env.str("DATABASE_URL", "")):
    DATABASES = {"default": _parsed(DATABASE_URL)}
else:
    DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": HOME.private / "state.sqlite3"}}
DATABASES["default"] |= {"CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True}
DATABASES["default"]["OPTIONS"] = (
    {"timeout": 20, "transaction_mode": "IMMEDIATE", "init_command": "PRAGMA journal_mode=WAL"}
    if DATABASES["default"]["ENGINE"].endswith("sqlite3")
    else _POSTGRESQL
) | DATABASES["default"].get("OPTIONS", {})

# A full cache drops entries, so at Django's 300 a crowd of clients would reset each other's limits.
_ROOMY = {"OPTIONS": {"MAX_ENTRIES": 20_000}}
CACHES = {
    # In SQL, so that login limits hold across processes, and logging in does not need Redis.
    "default": {"BACKEND": "django.core.cache.backends.db.DatabaseCache", "LOCATION": "cache", **_ROOMY},
    "requests": {"BACKEND": "django.core.cache.backends.locmem.LocMemCache", **_ROOMY},
}
