"""Finds a deployment's clients, so that a change of TLS mode locks nobody out by surprise."""

from collections.abc import Sequence

from django.conf import settings

from controlplane.accounts.events import new_event, record_events
from provisioning.domain import clients, cluster
from provisioning.domain.clients import Client
from provisioning.domain.tls import TlsMode, connects_with_tls
from provisioning.drivers.clients import clients_of
from provisioning.models import Deployment
from provisioning.runtime import members


def here(deployment: Deployment) -> list[Client]:
    """Returns the clients of this host's members. Raises pymongo's error if a running one does not answer."""
    found = []
    for member in deployment.members.filter(host=settings.HOST_ID, part__in=("", cluster.ROUTERS)):
        if (mongod := members.mongod_of(member)).process and not member.conf.arbiter:
            found += clients_of(mongod, members.endpoint(deployment, member.address), member.wanted_tls)
    return clients.merged(found)


def why_not(found: Sequence[Client], needs_tls: bool) -> str | None:
    if not (losing := clients.shut_out(found, needs_tls)):
        return None
    doing, way = ("Requiring TLS", "with") if needs_tls else ("Turning TLS off", "without")
    verb = "would" if any(client.uses_tls is not None for client in losing) else "may"
    advice = f"While TLS is optional, have every application connect {way} it. Or accept the disconnects."
    return f"{doing} {verb} shut out {clients.named(losing)}. {advice}"


def record_tls_change(deployment: Deployment, mode: str) -> None:
    """Records a TLS change for each database, since sandboxes' teams cannot see the operation.

    Call it before the mode is stored.
    """
    has_changed = connects_with_tls(mode) != connects_with_tls(deployment.tls)
    if mode == TlsMode.ACCEPTED and not has_changed:
        return
    state = "being turned off" if mode == TlsMode.ACCEPTED else mode
    news = " Its connection string has changed: give your applications the new one." if has_changed else ""
    record_events(
        new_event(database, "tls.changed", f"TLS is now {state} for {database}.{news}", tls=mode)
        for database in deployment.databases.live()
    )
