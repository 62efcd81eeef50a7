"""Direct connections to single members, kept for reuse, and with a timeout on every call."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import pymongo
from pymongo.errors import ConnectionFailure, NetworkTimeout, NotPrimaryError
from pymongo.uri_parser_shared import parse_host

from provisioning.drivers.client_cache import CachedClient, ClientCache

APP_NAME = "changeover"
ROUTER_USER = "changeover"
# Enough to connect, log in and ask on a host that is short of CPU.
TIMEOUT_SECONDS = 5.0
IDLE_SECONDS = 60

Document = dict[str, Any]
Client = pymongo.MongoClient[Document]


@dataclass(frozen=True)
class Endpoint:
    address: str
    # MongoClient's keyword arguments for logging in and for TLS.
    login: tuple[tuple[str, Any], ...] = field(default=(), repr=False)

    def unverified(self) -> "Endpoint":
        lax = (("tlsInsecure", True),) if "tlsCAFile" in dict(self.login) else ()
        return Endpoint(self.address, (*self.login, *lax))


@dataclass(frozen=True)
class Access:
    """A deployment's key and CA file. Every connection to a member is made from it, so none forgets TLS."""

    key: str = field(repr=False)
    # On this host. Empty for a deployment that is reached without TLS.
    ca_file: str

    def member(self, address: str) -> Endpoint:
        """Return an endpoint with the members' own login, which also works on an arbiter: it has no users."""
        return self.user(address, "local", "__system", self.key)

    def router(self, address: str) -> Endpoint:
        """Return a router's endpoint.

        A router has no `local` database for the members' login, so the config servers hold a user.
        """
        return self.user(address, "admin", ROUTER_USER, self.key)

    def user(self, address: str, source: str, username: str, password: str) -> Endpoint:
        login = {"username": username, "password": password, "authSource": source}
        login |= {"authMechanism": "SCRAM-SHA-256"} | ({"tlsCAFile": self.ca_file} if self.ca_file else {})
        return Endpoint(address, tuple(login.items()))


_clients = ClientCache(IDLE_SECONDS)


@contextmanager
def connected(endpoint: Endpoint, timeout: float = TIMEOUT_SECONDS) -> Iterator[Client]:
    """Lend a shared client. Everything in the block shares the timeout, and failures are pymongo's errors."""
    cached = _clients.reuse(endpoint) or connect(_clients, endpoint, timeout)
    is_broken = False
    try:
        with pymongo.timeout(timeout):
            if not cached.client.topology_description.has_known_servers:
                _knock(endpoint.address, timeout)
            yield cached.client
    except ConnectionFailure as error:
        # A new client's handshake and login would only make a member that is slow seem slower.
        is_broken = not isinstance(error, NotPrimaryError | NetworkTimeout)
        raise
    finally:
        _clients.release(cached, discard=is_broken)


def connect(cache: ClientCache, endpoint: Endpoint, timeout: float = TIMEOUT_SECONDS) -> CachedClient:
    """Add a client to the cache and borrow it. Raises ConnectionFailure at once if the port is closed."""
    _knock(endpoint.address, timeout)
    return cache.acquire(endpoint, lambda: new_client(endpoint))


def command(endpoint: Endpoint, body: Document, timeout: float = TIMEOUT_SECONDS) -> Document:
    with connected(endpoint, timeout) as client:
        return client.admin.command(body)


def listens(address: str) -> bool:
    try:
        _knock(address, TIMEOUT_SECONDS)
    except ConnectionFailure:
        return False
    return True


def new_client(endpoint: Endpoint, name: str = APP_NAME) -> Client:
    return pymongo.MongoClient(
        *parse_host(endpoint.address),
        directConnection=True,
        appname=name,
        retryReads=False,
        retryWrites=False,
        tz_aware=True,
        # Customers' documents, which $currentOp repeats, hold dates beyond 9999 and bytes that are not UTF-8.
        datetime_conversion="DATETIME_AUTO",
        unicode_decode_error_handler="replace",
        connectTimeoutMS=5000,
        # A direct connection needs no news of the member's role, and watching for it costs CPU.
        serverMonitoringMode="poll",
        heartbeatFrequencyMS=3_600_000,
        **dict(endpoint.login),
    )


def _knock(address: str, timeout: float) -> None:
    """Raise at once if the port is closed. pymongo would try it every 0.5 s until its timeout."""
    try:
        socket.create_connection(parse_host(address), timeout).close()
    except OSError as error:
        raise ConnectionFailure(f"{address}: {error.strerror or error}") from error
