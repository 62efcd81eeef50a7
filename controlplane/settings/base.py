"""The home, and what identifies this installation."""

import hashlib

import django_stubs_ext
import environ

from controlplane.home import Home
from controlplane.settings.numbers import number

django_stubs_ext.monkeypatch()
env = environ.Env()

HOME = Home.from_environment()
HOME.create()
SECRET_KEY = HOME.secret("secret.key")
ENCRYPTION_KEY_FILE = HOME.private / "encryption.key"
HOME.secret(ENCRYPTION_KEY_FILE.name)
HOST_ID = HOME.secret("host.id", size=6)
IS_AGENT = HOME.agent_mark.exists()
HOST_SILENT_SECONDS = number("CHANGEOVER_HOST_SILENT_SECONDS", 60, minimum=10)
# Keeps installations apart where they share a Redis, or a browser's cookies.
INSTALLATION = "changeover-" + hashlib.sha256(SECRET_KEY.encode()).hexdigest()[:8]

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
    "filters": {"outages": {"()": "controlplane.outages.Brief"}},
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "plain", "filters": ["outages"]}},
    "root": {"handlers": ["console"], "level": "WARNING"},
    "loggers": {"django.request": {"level": "ERROR"}, "provisioning": {"level": "INFO"}},
}
