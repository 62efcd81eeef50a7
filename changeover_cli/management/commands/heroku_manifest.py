import json
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand
from django.urls import reverse

from controlplane.refusals import Refusal
from fleet.heroku import config


class Command(BaseCommand):
    help = "Prints the Heroku add-on's manifest, which holds its password and salt."
    requires_system_checks = []

    def handle(self, *args: Any, **options: Any) -> None:
        if not settings.HEROKU_ID:
            names = "CHANGEOVER_HEROKU_ID, CHANGEOVER_HEROKU_PASSWORD and CHANGEOVER_HEROKU_SSO_SALT"
            raise Refusal("not_configured", f"Set {names} first.")
        if not settings.PUBLIC_URL.startswith("https://"):
            raise Refusal("https_required", "Heroku calls only https addresses. Set CHANGEOVER_URL to one.")
        api = {
            "version": "3",
            "config_vars_prefix": config.URI.rpartition("_")[0],
            "config_vars": config.NAMES,
            "password": settings.HEROKU_PASSWORD,
            "sso_salt": settings.HEROKU_SSO_SALT,
            "regions": ["us"],
            # A second database, or a copy on another plan, is a second add-on of the same app.
            "requires": ["many_per_app", "attachable"],
            "production": {
                "base_url": settings.PUBLIC_URL + reverse("fleet:heroku_provision"),
                "sso_url": settings.PUBLIC_URL + reverse("fleet:heroku_sign_on"),
            },
        }
        self.stdout.write(json.dumps({"id": settings.HEROKU_ID, "name": "Changeover", "api": api}, indent=2))
        if not settings.HEROKU_ENABLED:
            self.stderr.write("The add-on stays off until CHANGEOVER_HEROKU_CLIENT_SECRET is set too.")
