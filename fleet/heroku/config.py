"""The config vars that an app should have."""

import json

from django.utils.crypto import salted_hmac

from provisioning.models import Database
from provisioning.services import databases

URI = "MONGODB_URI"
NAMES = (URI,)


def of(database: Database) -> dict[str, str]:
    """Of one that is ready."""
    return {URI: databases.connection_uri(database)}


def digest(config: dict[str, str]) -> str:
    return salted_hmac("heroku config", json.dumps(config, sort_keys=True), algorithm="sha256").hexdigest()
