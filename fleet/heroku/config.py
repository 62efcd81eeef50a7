"""The config vars that an app should have."""

import json
from collections.abc import Callable

from django.utils.crypto import salted_hmac

from provisioning.models import Database
from provisioning.rules import tls
from provisioning.services import databases
from provisioning.workflows import certificates

URI = "MONGODB_URI"
CA_CERT = "MONGODB_CA_CERT"
NAMES = (URI, CA_CERT)


def of(database: Database, bundle: Callable[[], str] = certificates.bundle) -> dict[str, str]:
    """Of one that is ready."""
    uri = databases.connection_uri(database)
    # A dyno has no such file until the app writes it from this.
    return {URI: uri} | ({CA_CERT: bundle()} if f"tlsCAFile={tls.CA_FILE}" in uri else {})


def digest(config: dict[str, str]) -> str:
    return salted_hmac("heroku config", json.dumps(config, sort_keys=True), algorithm="sha256").hexdigest()
