from django.contrib.messages import constants as messages

from controlplane.settings.base import INSTALLATION
from controlplane.settings.numbers import processes

WEB_PROCESSES = processes("CHANGEOVER_WEB_PROCESSES")
SESSION_COOKIE_NAME = f"{INSTALLATION}-session"
CSRF_COOKIE_NAME = f"{INSTALLATION}-csrf"
DATA_UPLOAD_MAX_MEMORY_SIZE = 1024 * 1024
ROOT_URLCONF = "controlplane.urls"
TIME_ZONE = "UTC"
USE_I18N = False

INSTALLED_APPS = [
    "controlplane",
    "controlplane.accounts",
    "provisioning",
    "insights",
    "alerts",
    "fleet",
    "changeover_cli",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "allauth",
    "allauth.account",
    "allauth.mfa",
    "allauth.socialaccount",
    "django_filters",
    "django_htmx",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "knox",
    "rest_framework",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "controlplane.content_policy.content_policy",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    # Around those that set cookies, which a repeated form has to get too.
    "controlplane.repeats.answer_once",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "controlplane.times.reader.in_readers_zone",
    "controlplane.limits.limit_pages",
    "controlplane.pool.SlotMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "controlplane.accounts.middleware.TwoFactorMiddleware",
    "fleet.heroku.restrictions.RestrictionsMiddleware",
]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # controlplane/templates is a link to the top-level templates/, which is what puts them in a wheel.
        # They override allauth's because controlplane comes first in INSTALLED_APPS.
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["controlplane.times.filters"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "controlplane.accounts.context.single_sign_on",
                "alerts.context.alert_count",
            ],
        },
    }
]

STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True
# The tones of site.css.
MESSAGE_TAGS = {messages.INFO: "neutral", messages.SUCCESS: "good", messages.ERROR: "bad"}
