"""Dynamic updates (RFC 2136) to the operator's name server."""

import socket
from collections.abc import Sequence
from urllib.parse import urlsplit

import dns.exception
import dns.name
import dns.query
import dns.rcode
import dns.resolver
import dns.tsig
import dns.update

from provisioning.domain.dns_names import TTL_SECONDS, Record

TIMEOUT_SECONDS = 3
# A message holds 64 KB.
NAMES_PER_MESSAGE = 100


class UpdateFailed(Exception):
    pass


def update(zone: str, server: str, key: str, records: Sequence[Record], removed: Sequence[str] = ()) -> None:
    """Replaces all records at each name, in this order, and then removes names.

    Without `server`, it goes to the primary that the zone's SOA names.
    """
    changes: list[tuple[str, Record | None]] = [(record.name, record) for record in records]
    changes += [(name, None) for name in removed]
    try:
        host, port = _address(server or _primary_of(zone))
        for first in range(0, len(changes), NAMES_PER_MESSAGE):
            message = _message(zone, key, changes[first : first + NAMES_PER_MESSAGE])
            if code := dns.query.tcp(message, host, TIMEOUT_SECONDS, port).rcode():
                raise UpdateFailed(f"the name server answered {dns.rcode.to_text(code)}")
    except (dns.exception.DNSException, OSError, EOFError) as error:
        raise UpdateFailed(str(getattr(error, "strerror", None) or error).rstrip(".")) from error


def _primary_of(zone: str) -> str:
    return dns.resolver.resolve(f"{zone}.", "SOA", lifetime=TIMEOUT_SECONDS)[0].mname.to_text()


def _address(server: str) -> tuple[str, int]:
    parts = urlsplit(f"//{server}")
    return str(socket.getaddrinfo(parts.hostname, None, type=socket.SOCK_STREAM)[0][4][0]), parts.port or 53


def _message(zone: str, key: str, changes: Sequence[tuple[str, Record | None]]) -> dns.update.UpdateMessage:
    algorithm, key_name, secret = key.split(":") if key else ("", "", "")
    message = dns.update.UpdateMessage(
        zone, keyring=dns.tsig.Key(key_name, secret, algorithm) if key else None
    )
    for name, record in changes:
        message.delete(owner := dns.name.from_text(name))
        if record:
            message.add(owner, TTL_SECONDS, record.type, *record.values)
    return message
