"""Django and Celery settings. docs/settings.md lists what the environment can change."""

import hashlib
from urllib.parse import urlsplit

import django_stubs_ext
import environ

from controlplane.home import Home

django_stubs_ext.monkeypatch()
env = environ.Env()

HOME = Home.from_environment()
HOME.create()
SECRET_KEY = HOME.secret("secret.key")
ENCRYPTION_KEY = HOME.secret("encryption.key")
HOST_ID = HOME.secret("host.id", size=6)
# Keeps installations apart where they share a Redis, or a browser's cookies.
INSTALLATION = "changeover-" + hashlib.sha256(SECRET_KEY.encode()).hexdigest()[:8]

# Operations

LEASE_SECONDS = env.float("CHANGEOVER_LEASE_SECONDS", 15)
MEMBER_DEADLINE_SECONDS = env.float("CHANGEOVER_MEMBER_DEADLINE_SECONDS", 300)
DRAIN_SECONDS = env.float("CHANGEOVER_DRAIN_SECONDS", 15)
DRIVER_DISCOVERY_SECONDS = env.float("CHANGEOVER_DRIVER_DISCOVERY_SECONDS", 11)
FAST_HEARTBEATS = env.bool("CHANGEOVER_FAST_HEARTBEATS", True)
MIN_FREE_DISK_MB = env.int("CHANGEOVER_MIN_FREE_DISK_MB", 1024)

# Web

PUBLIC_URL = env.str("CHANGEOVER_URL", "http://127.0.0.1:8000").rstrip("/")
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]", urlsplit(PUBLIC_URL).hostname]
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
SESSION_COOKIE_NAME = f"{INSTALLATION}-session"
CSRF_COOKIE_NAME = f"{INSTALLATION}-csrf"
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = PUBLIC_URL.startswith("https:")
DATA_UPLOAD_MAX_MEMORY_SIZE = 1024 * 1024
ROOT_URLCONF = "controlplane.urls"
TIME_ZONE = "UTC"
USE_I18N = False

INSTALLED_APPS = [
    "controlplane",
    "controlplane.accounts",
    "provisioning",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "allauth",
    "allauth.account",
    "django_filters",
    "django_htmx",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "knox",
    "rest_framework",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]

STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True

# Accounts

AUTH_USER_MODEL = "accounts.User"

# Mail

EMAIL_URL = env.str("EMAIL_URL", "")
EMAIL_TIMEOUT = 10
DEFAULT_FROM_EMAIL = env.str("CHANGEOVER_FROM_EMAIL", "changeover@localhost")
if EMAIL_URL:
    globals().update(env.email_url_config(EMAIL_URL))
else:
    EMAIL_BACKEND = "django.core.mail.backends.filebased.EmailBackend"
    EMAIL_FILE_PATH = HOME.mail

# SQL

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

# Redis and Celery

PRIVATE_REDIS = not env.str("REDIS_URL", "")
REDIS_URL = f"unix://{HOME.redis_socket}" if PRIVATE_REDIS else env.str("REDIS_URL")
CELERY_BROKER_URL = CELERY_RESULT_BACKEND = REDIS_URL.replace("unix://", "redis+socket://", 1)
CELERY_BROKER_TRANSPORT_OPTIONS = {
    "global_keyprefix": f"{INSTALLATION}:",
    "socket_timeout": 5,
    "socket_connect_timeout": 5,
    "max_retries": 1,
}
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True
CELERY_REDIS_SOCKET_TIMEOUT = 5
CELERY_RESULT_BACKEND_TRANSPORT_OPTIONS = {"retry_policy": {"max_retries": 1}}
CELERY_RESULT_EXPIRES = 60
CELERY_TASK_IGNORE_RESULT = True
# A message that is lost is sent again by a sweeper, so none is retried or acknowledged late.
CELERY_TASK_PUBLISH_RETRY = False
CELERY_TASK_DEFAULT_QUEUE = "operations"
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_HIJACK_ROOT_LOGGER = False

# One process each, so that a slow mail server delays no upgrade: name -> (queues, threads).
WORKERS = {
    "operations": (["operations", f"host.{HOST_ID}"], 16),
}


def every(seconds: float, task: str, queue: str) -> dict[str, object]:
    # Ticks expire, so that a worker that was away does not come back to a backlog of them.
    return {"task": task, "schedule": seconds, "options": {"queue": queue, "expires": max(seconds, 5)}}


CELERY_BEAT_SCHEDULE = {
    "sweep": every(3, "provisioning.tasks.sweep", "operations"),
}

# API

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["knox.auth.TokenAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_PARSER_CLASSES": ["controlplane.api.parsers.BoundedJSONParser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PAGINATION_CLASS": "controlplane.api.pagination.Pages",
    "DEFAULT_FILTER_BACKENDS": ["django_filters.rest_framework.DjangoFilterBackend"],
    "DEFAULT_SCHEMA_CLASS": "controlplane.api.schema.Schema",
    "EXCEPTION_HANDLER": "drf_standardized_errors.handler.exception_handler",
    "TEST_REQUEST_DEFAULT_FORMAT": "json",
}
DRF_STANDARDIZED_ERRORS = {
    "EXCEPTION_HANDLER_CLASS": "controlplane.api.errors.Handler",
    "EXCEPTION_FORMATTER_CLASS": "controlplane.api.errors.Formatter",
}
REST_KNOX = {"AUTH_HEADER_PREFIX": "Bearer"}
SPECTACULAR_SETTINGS = {
    "TITLE": "Changeover API",
    "VERSION": "1",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "SERVE_INCLUDE_SCHEMA": False,
    "COMPONENT_SPLIT_REQUEST": True,
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "SWAGGER_UI_SETTINGS": {"deepLinking": True, "validatorUrl": None},
    "ENUM_NAME_OVERRIDES": {},
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["console"], "level": "WARNING"},
    "loggers": {"django.request": {"level": "ERROR"}, "provisioning": {"level": "INFO"}},
}
