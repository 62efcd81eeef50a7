"""The applications that use a deployment, and which of them a change would shut out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from provisioning.domain.text import some

# A job that connects now and then counts for this long after its last login.
RECENT_SECONDS = 3600
MOST_NAMED = 3


@dataclass(frozen=True)
class Client:
    address: str
    application: str
    # None if the log no longer has the start of its connection.
    uses_tls: bool | None
    is_connected: bool
    # Unix time of its last connection or login; 0 if that is not known.
    seen_at: float
    # The database name of its user. Empty if that is not known.
    namespace: str = ""

    def __str__(self) -> str:
        return f"{self.application} at {self.address}" if self.application else self.address


def merged(clients: Iterable[Client]) -> list[Client]:
    """Returns one client for each application and TLS use, without those that have since switched."""
    clients = list(clients)
    owners = {
        (client.address, client.application): client.namespace for client in clients if client.namespace
    }
    clients = [
        replace(c, namespace=c.namespace or owners.get((c.address, c.application), "")) for c in clients
    ]
    latest: dict[tuple[str, str, str, bool | None], Client] = {}
    for client in sorted(clients, key=lambda client: (client.is_connected, client.seen_at)):
        latest[client.namespace, client.address, client.application, client.uses_tls] = client

    def has_changed(client: Client) -> bool:
        other = latest.get((client.namespace, client.address, client.application, not client.uses_tls))
        return bool(other and not client.is_connected and other.seen_at > client.seen_at)

    kept = (client for client in latest.values() if not has_changed(client))
    return sorted(kept, key=lambda client: (bool(client.uses_tls), not client.is_connected, str(client)))


def shut_out(clients: Iterable[Client], needs_tls: bool) -> list[Client]:
    """Returns the clients that requiring or disabling TLS would lock out. Unknown TLS use counts too."""
    return [client for client in clients if client.uses_tls != needs_tls]


def named(clients: Sequence[Client]) -> str:
    return some(list(dict.fromkeys(map(str, clients))), MOST_NAMED)
