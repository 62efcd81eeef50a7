"""The config vars that an app should have."""

import json
import re
from collections.abc import Callable
from urllib.parse import urlencode

from django.utils.crypto import salted_hmac

from fleet.models import AppTls, HerokuResource
from provisioning.domain import discovery, tls
from provisioning.models import Deployment
from provisioning.runtime import certificates
from provisioning.users import connection_strings

URI = "MONGODB_URI"
CA_CERT = "MONGODB_CA_CERT"
NAMES = (URI, CA_CERT)
# A dyno has no such file until the app writes it.
PROFILE_LINE = f"""printf '%s\\n' "${CA_CERT}" > {tls.CA_FILE}"""


def of(resource: HerokuResource, bundle: Callable[[], str] = certificates.bundle) -> dict[str, str]:
    """Returns a ready add-on's config vars. An app keeps a working string until it has the CA file."""
    database = resource.database
    assert database
    uri = connection_strings.connection_uri(database)
    if tls_of(uri) != AppTls.WITH_FILE:
        return {URI: uri}
    if resource.app_tls == AppTls.WITHOUT and database.deployment.tls == tls.TlsMode.OPTIONAL:
        return {URI: re.sub(r"&tls(CAFile)?=[^&]*", "", uri)}
    if resource.app_tls == AppTls.PUBLIC and _is_public_for_now(database.deployment):
        return {URI: connection_strings.connection_uri(database, ca_file=False)}
    return {URI: uri, CA_CERT: bundle()}


def login_in(uri: str) -> str:
    return uri.strip().partition("@")[0]


def tls_of(uri: str) -> AppTls:
    if "&tlsCAFile=" in uri:
        return AppTls.WITH_FILE
    return AppTls.PUBLIC if "&tls=true" in uri else AppTls.WITHOUT


def tls_needs_file(deployment: Deployment) -> bool:
    """Whether clients would need the CA file, even if TLS is off or the members are not created yet."""
    places = _places(deployment)
    return not places <= certificates.publicly_trusted({host for host, _ in places})


def _is_public_for_now(deployment: Deployment) -> bool:
    """Whether every certificate in force is public, as while a private one is only staged."""
    shown = (certificates.in_force(*place) for place in _places(deployment))
    return all(certificate and certificate.is_public for certificate in shown)


def _places(deployment: Deployment) -> set[tuple[str, str]]:
    members = deployment.members.select_related("host")
    return {(m.host.pk, certificates.name_of(m) or m.host.address) for m in members if m.host}


def essence(value: str) -> str:
    """Returns a config var without the option that only makes changes faster, which is worth no restart."""
    return value.strip().replace(f"&{urlencode(discovery.URI_OPTION)}", "")


def digest(config: dict[str, str]) -> str:
    text = json.dumps(config | {URI: essence(config[URI])}, sort_keys=True)
    return salted_hmac("heroku config", text, algorithm="sha256").hexdigest()
