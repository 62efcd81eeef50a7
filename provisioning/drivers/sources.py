"""From a connection string that someone typed to the one server that a copy reads.

No driver is left to discover members: each address passes the guard, and is then connected to directly.
"""

import re
import socket
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace

import pymongo
from pymongo.errors import ConfigurationError, ConnectionFailure, OperationFailure, PyMongoError
from pymongo.uri_parser_shared import parse_host

from controlplane.refusals import Refusal
from controlplane.text import one_line
from provisioning.domain import addresses
from provisioning.domain import names as naming
from provisioning.drivers import dumps, uri
from provisioning.drivers.connections import Document, listens
from provisioning.drivers.dumps import NamespaceAddress
from provisioning.drivers.uri import ConnectionString

ANSWER_SECONDS = 10
UNAUTHORIZED, AUTHENTICATION_FAILED, ATLAS_ERROR = 13, 18, 8000
# Atlas has a code of its own for a command that it does not allow.
NOT_PERMITTED = (UNAUTHORIZED, ATLAS_ERROR)
_NAMESPACE = re.compile(r'[^/\\. "$\x00-\x1f]+')


class OutOfReach(Refusal):
    """The source cannot be reached, which may pass, as during an election."""


@dataclass(frozen=True)
class Source:
    place: NamespaceAddress
    # About what one member of the copy needs on disk.
    megabytes: float


def primary(pasted: str, allowed_networks: Sequence[str], *, by_operator: bool) -> NamespaceAddress:
    """Find the source's primary, or a router. Operators may name anything."""
    given = uri.parse(pasted)
    if not by_operator:
        _refuse_our_files(given)
    return _primary(uri.resolved(given), addresses.ANYWHERE if by_operator else allowed_networks)


def reach(pasted: str, allowed_networks: Sequence[str], *, by_operator: bool) -> Source:
    """Find the source's primary, and check that the login can read the database in the string's path."""
    _require_namespace(uri.parse(pasted).database)
    place = primary(pasted, allowed_networks, by_operator=by_operator)
    with in_our_words(place):
        return Source(place, _megabytes(place))


@contextmanager
def in_our_words(place: NamespaceAddress) -> Iterator[None]:
    try:
        yield
    except (PyMongoError, OSError, ValueError) as error:
        given = ConnectionString(place.hosts, database=place.namespace, options=dict(place.login))
        raise _refusal(given, "The source", error) from None


def _require_namespace(name: str) -> None:
    advice = (
        "Put the name of the database to copy after the hosts, as in mongodb://user:password@host/shop. "
        "If the user is kept in admin, also add the option authSource=admin."
    )
    if not name:
        raise _no("no_database", f"The connection string names no database. {advice}")
    if name.lower() in naming.RESERVED:
        raise _no("reserved_database", f"{name} is one of the server's own databases. {advice}")
    if not _NAMESPACE.fullmatch(name) or len(name.encode()) > 63:
        cause = "A database's name has at most 63 bytes, and no space, quote, slash or $."
        raise _no("invalid_database", f"{cause} {advice}")


def _refuse_our_files(given: ConnectionString) -> None:
    named = [name for name in given.options if "File" in name]
    if given.options.get("authMechanism") == "MONGODB-X509":
        named.append("authMechanism=MONGODB-X509")
    if named:
        advice = "Leave it out and log in with a password, or ask an operator to run the import."
        raise _no("host_files", f"The option {named[0]} needs a file on Changeover's host. {advice}")


def _primary(given: ConnectionString, allowed: Sequence[str]) -> NamespaceAddress:
    """Find the source's primary.

    A secondary is never read: it may be hours behind, and nothing in the copy would show that.
    """
    hellos = _greet(given, given.hosts, allowed)
    _require_one_deployment(given, list(hellos.values()))
    if not any(hello.get("isWritablePrimary") for hello in hellos.values()):
        hellos = _greet_announced(given, list(hellos.values()), allowed)
    for place, hello in hellos.items():
        if hello.get("isWritablePrimary"):
            return place
    raise OutOfReach("no_primary", "The source has no primary now. Try again once it has one.", field="uri")


def _greet_announced(
    given: ConnectionString, hellos: list[Document], allowed: Sequence[str]
) -> dict[NamespaceAddress, Document]:
    if not (announced := next((hello["primary"] for hello in hellos if "primary" in hello), None)):
        return {}
    try:
        return _greet(given, uri.parse(f"mongodb://{announced}").hosts[:1], allowed)
    except Refusal as refusal:
        cause = f"These hosts are not the primary, and the primary that they name cannot be used: {refusal}"
        raise type(refusal)(refusal.code, cause, field="uri") from None


def _require_one_deployment(given: ConnectionString, hellos: list[Document]) -> None:
    # A member that is starting does not know its set yet. A cluster's routers all say "isdbgrid".
    if not (hellos := [hello for hello in hellos if not hello.get("isreplicaset")]):
        return
    names = {str(hello.get("setName") or hello.get("msg") or number) for number, hello in enumerate(hellos)}
    if len(names) > 1:
        raise _no("several_deployments", "These hosts are not one replica set. Name only those to copy from.")
    if (wanted := given.options.get("replicaSet")) and wanted not in names:
        raise _no(
            "wrong_replica_set", "The source is not in that replica set. Correct the option replicaSet."
        )


def _greet(
    given: ConnectionString, hosts: Sequence[str], allowed: Sequence[str]
) -> dict[NamespaceAddress, Document]:
    """Return `hello` from the hosts that answer, at least one. Every host passes the address guard first."""
    checked = checked_addresses(hosts, allowed)
    with ThreadPoolExecutor(len(hosts)) as pool:
        attempts = [pool.submit(_hello, given, host, checked[host]) for host in hosts]
    answers = dict(attempt.result() for attempt in attempts if not attempt.exception())
    return answers or dict([attempts[0].result()])


def checked_addresses(hosts: Sequence[str], allowed: Sequence[str]) -> dict[str, list[str]]:
    """Resolve and check each "name:port", without connecting. Returns an "address:port" for IPv4 and IPv6."""
    pool = ThreadPoolExecutor(len(hosts))
    try:
        # getaddrinfo has no timeout of its own.
        found = dict(zip(hosts, pool.map(_look_up, hosts, timeout=ANSWER_SECONDS), strict=True))
    except TimeoutError:
        raise OutOfReach(
            "no_answer", "The DNS lookup of the source's hosts got no answer.", field="uri"
        ) from None
    finally:
        pool.shutdown(wait=False)
    for host, numbers in found.items():
        if not all(addresses.is_allowed(number, allowed) for number in numbers):
            advice = "Give a public address, or ask an operator to allow that network."
            raise _no("address_not_allowed", f"{host} is not a public address. {advice}")
    return {host: _one_of_each_family(numbers, parse_host(host)[1]) for host, numbers in found.items()}


def _look_up(host: str) -> list[str]:
    try:
        return [str(entry[4][0]) for entry in socket.getaddrinfo(*parse_host(host), type=socket.SOCK_STREAM)]
    except (OSError, ValueError):
        return []


def _one_of_each_family(numbers: list[str], port: int | None) -> list[str]:
    four = [f"{number}:{port}" for number in numbers if ":" not in number]
    six = [f"[{number}]:{port}" for number in numbers if ":" in number]
    return four[:1] + six[:1]


def _hello(given: ConnectionString, host: str, checked: list[str]) -> tuple[NamespaceAddress, Document]:
    if not checked:
        raise OutOfReach("unknown_host", f"DNS does not know {host}. Check its spelling.", field="uri")
    if not (address := next(filter(listens, checked), None)):
        raise _refusal(given, host, ConnectionFailure())
    login = dict(given.login)
    # A certificate is checked against the name. Should DNS now answer otherwise, that check fails.
    is_verified = dumps.uses_tls(login) and not any(map(login.get, dumps.LAX_TLS))
    place = NamespaceAddress((host if is_verified else address,), given.database, given.login)
    anonymous = replace(place, login=tuple(pair for pair in given.login if pair[0].startswith("tls")))
    try:
        with pymongo.timeout(ANSWER_SECONDS), anonymous.client() as client:
            return place, client.admin.command("hello")
    except (PyMongoError, OSError, ValueError) as error:
        raise _refusal(given, host, error) from None


def _megabytes(place: NamespaceAddress) -> float:
    with pymongo.timeout(ANSWER_SECONDS), place.client() as client:
        database = client[place.namespace]
        names = database.list_collection_names()
        stats = database.command("dbStats")
    if not names:
        cause = f"The source has no collection in {place.namespace}."
        raise _no("empty_source", f"{cause} Check the database's name, including upper and lower case.")
    return megabytes_on_disk(stats)


def megabytes_on_disk(stats: Document) -> float:
    # The files are compressed, but keep their size after deletions.
    data = min(stats.get("dataSize", 0), stats.get("storageSize", 0))
    return (data + stats.get("indexSize", 0)) / 2**20


def _refusal(given: ConnectionString, who: str, error: Exception) -> Refusal:
    """Return a refusal in our own words. The driver's can quote a username or a stranger's server."""
    code, text = error.code if isinstance(error, OperationFailure) else None, str(error)
    if (
        code == AUTHENTICATION_FAILED
        or (code == ATLAS_ERROR and "auth" in text.lower())
        or "SASLprep" in text
    ):
        home = one_line(given.auth_source)[:64]
        advice = f"Check the password, and that the user is in the database {home} (the option authSource)."
        return _no("login_refused", f"{who} refuses the login. {advice}")
    if code in NOT_PERMITTED:
        advice = "Give a user that has the role read on it."
        return _no(
            "not_permitted", f"{who} does not let this user read {given.database or 'a database'}. {advice}"
        )
    if "wire version" in text:
        return _no("unsupported_version", f"{who} runs a MongoDB older than 4.4. Upgrade it first.")
    if isinstance(error, ConfigurationError | OSError | ValueError):
        cause = "The options for logging in and TLS do not fit together, or name a file that cannot be read."
        return _no("invalid_uri", cause)
    if "CERTIFICATE_VERIFY_FAILED" in text:
        advice = (
            "It needs a certificate from a public CA, for that host name; tlsInsecure=true skips the check."
        )
        return _no("untrusted_certificate", f"The certificate of {who} is not trusted. {advice}")
    if code:
        return OutOfReach("source_error", f"{who} answers with MongoDB's error {code}.", field="uri")
    advice = "Check the host and port, the firewall, and whether it needs tls=true."
    return OutOfReach("no_answer", f"{who} does not answer. {advice}", field="uri")


def _no(code: str, cause: str) -> Refusal:
    return Refusal(code, cause, field="uri")
