from controlplane.settings.base import HOME, env

DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
if DATABASE_URL := env.str("DATABASE_URL", ""):
    DATABASES = {"default": env.db_url_config(DATABASE_URL)}
else:
    DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": HOME.private / "state.sqlite3"}}
DATABASES["default"] |= {"CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True}
DATABASES["default"]["OPTIONS"] = (
    {"timeout": 20, "transaction_mode": "IMMEDIATE", "init_command": "PRAGMA journal_mode=WAL"}
    if DATABASES["default"]["ENGINE"].endswith("sqlite3")
    else {"connect_timeout": 10}
) | DATABASES["default"].get("OPTIONS", {})

# In SQL, so that login limits hold across processes, and logging in does not need Redis.
CACHES = {"default": {"BACKEND": "django.core.cache.backends.db.DatabaseCache", "LOCATION": "cache"}}
