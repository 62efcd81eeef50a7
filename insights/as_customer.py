"""Connections with a customer's rights, for everything that a page does inside a database."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import pymongo
from django.utils.crypto import salted_hmac
from pymongo import errors
from pymongo.database import Database as MongoDatabase

from controlplane.refusals import Conflict, Refusal
from insights.mongo_errors import LOGIN_REFUSED
from provisioning.domain import cluster
from provisioning.domain.grants import ALL, Grant
from provisioning.domain.observation import MemberRole
from provisioning.drivers import customers
from provisioning.drivers.client_cache import CachedClient, ClientCache
from provisioning.drivers.connections import (
    TIMEOUT_SECONDS,
    Document,
    Endpoint,
    command,
    connect,
    connected,
)
from provisioning.models import Database, Member
from provisioning.runtime import members, readiness

# How long a secondary is given to copy a user that was just made.
REPLICATION_SECONDS = 3
ROLE_NOT_FOUND = 31

# Few, since one web process serves the whole fleet. Exclusive, so that a page uses the login that it checked.
page_clients = ClientCache(idle_seconds=30, max_idle=16, exclusive=True)


class _NoLoginError(Exception):
    """The member does not know the user, or not with this password."""


@contextmanager
def as_customer(
    database: Database, *, writes: bool = False, member: str = "", timeout: float = TIMEOUT_SECONDS
) -> Iterator[MongoDatabase[Document]]:
    """Open the database with a customer's role, on the primary or on the member with that address.

    Without `writes`, the server refuses any.
    Everything in the block shares the timeout. Failures are pymongo's: see `mongo_refusals`.
    """
    with borrowed(database, writes=writes, member=member) as db, pymongo.timeout(timeout):
        yield db


@contextmanager
def borrowed(
    database: Database, *, writes: bool = False, member: str = ""
) -> Iterator[MongoDatabase[Document]]:
    """Like `as_customer`, for a stream. The caller gives each call its own `pymongo.timeout`."""
    require_reachable(database, "member" if member else "")
    cached = _on_member(database, writes, member) if member else _on_primary(database, writes)
    try:
        yield cached.client[database.chosen_namespace]
    finally:
        page_clients.release(cached)


def reader_on(database: Database, address: str) -> Endpoint:
    """Return a member's endpoint with a login that works and can only read, for a job."""
    with as_customer(database, member=address):
        return _endpoint(database, False, address)


def run_command(db: MongoDatabase[Document], asked: Document) -> Document:
    """Run a command with the client's codec.

    A reply can repeat a customer's values, and pymongo's `command` does not follow the client's codec.
    """
    return db.command(asked, codec_options=db.codec_options)


def require_reachable(database: Database, feature: str = "") -> None:
    """Refuse unless the database is managed and ready. With `feature`, also refuse a sharded cluster."""
    if feature and database.deployment.is_sharded:
        raise cluster.not_offered(feature)
    readiness.require_managed(database.deployment, "Changeover does not read its data")
    if database.deleted_at:
        raise Conflict("not_ready", "The database has been deleted.")
    for subject in (database, database.deployment):
        readiness.require_ready(subject, "The database cannot be reached now")


def primary_of(database: Database) -> str:
    for member in _candidates(database):
        with suppress(errors.PyMongoError):
            if command(members.endpoint(database.deployment, member.address), {"hello": 1})[
                "isWritablePrimary"
            ]:
                return member.address
    raise _no_primary()


def _no_primary() -> Conflict:
    return Conflict("no_primary", "The database has no primary that answers. Try again in a few seconds.")


def _candidates(database: Database) -> list[Member]:
    """Return the members to try, the last known primary first, so that a hung one seldom costs time."""
    leading = (MemberRole.PRIMARY, MemberRole.STANDALONE)
    # In a cluster, only the routers know the customer's users.
    knowing = (m for m in database.deployment.members.all() if m.part in ("", cluster.ROUTERS))
    able = (m for m in knowing if m.address and not m.config.get("arbiterOnly"))
    return sorted(able, key=lambda member: (member.role not in leading, member.role == MemberRole.DOWN))


def _on_primary(database: Database, writes: bool) -> CachedClient:
    for member in _candidates(database):
        endpoint = _endpoint(database, writes, member.address)
        try:
            cached, is_primary = _log_in(endpoint)
        except _NoLoginError:
            return _create_page_user(database, writes)
        except errors.PyMongoError:
            continue
        if is_primary:
            return cached
        page_clients.release(cached)
    raise _no_primary()


def _on_member(database: Database, writes: bool, address: str) -> CachedClient:
    if address not in {member.address for member in _candidates(database)}:
        raise Refusal("no_such_member", f"{address} is not a member that holds this database's data.")
    endpoint = _endpoint(database, writes, address)
    with suppress(_NoLoginError):
        return _log_in(endpoint)[0]
    page_clients.release(_on_primary(database, writes))
    deadline = time.monotonic() + REPLICATION_SECONDS
    while time.monotonic() < deadline:
        with suppress(_NoLoginError):
            return _log_in(endpoint)[0]
        time.sleep(0.5)
    raise Conflict("member_behind", f"{address} lags too far behind the primary to be queried yet.")


def _create_page_user(database: Database, writes: bool) -> CachedClient:
    """Create the pages' reader or writer user, and log in. Pages need no customer's password."""
    endpoint = _endpoint(database, writes, primary_of(database))
    primary, login = members.endpoint(database.deployment, endpoint.address), dict(endpoint.login)
    try:
        grant = Grant(writes, databases=(ALL,) if database.chosen else ())
        customers.create_user(
            primary, database.namespace, login["username"], login["password"], grant, database.is_sandbox
        )
    except errors.OperationFailure as error:
        if error.code != ROLE_NOT_FOUND:
            raise
        raise Conflict(
            "not_ready", "The server no longer has this sandbox. Restore a backup from Backups."
        ) from None
    with suppress(_NoLoginError):
        return _log_in(endpoint)[0]
    # The user came with data from another database, and has the password that it had there.
    with connected(primary, 20) as client:
        client[database.namespace].command("updateUser", login["username"], pwd=login["password"])
    with suppress(_NoLoginError):
        return _log_in(endpoint)[0]
    raise Conflict("login_refused", "The database refuses Changeover's login. Try again in a few seconds.")


def _endpoint(database: Database, writes: bool, address: str) -> Endpoint:
    username = f"changeover-{'writer' if writes else 'reader'}{'-all' if database.chosen else ''}"
    password = salted_hmac(username, str(database.pk), secret=database.deployment.key, algorithm="sha256")
    return members.access(database.deployment).user(
        address, database.namespace, username, password.hexdigest()
    )


def _log_in(endpoint: Endpoint) -> tuple[CachedClient, bool]:
    """Borrow a client whose login works now, and return it with whether its member is the primary."""
    if kept := page_clients.reuse(endpoint):
        # Its member may have restarted, or its user been dropped. A new client is then the answer.
        try:
            return kept, _check(kept)
        except errors.NetworkTimeout:
            raise
        except (errors.PyMongoError, _NoLoginError):
            pass
    cached = connect(page_clients, endpoint)
    return cached, _check(cached)


def _check(cached: CachedClient) -> bool:
    """Check the login, and return whether the member is the primary. A client that fails is discarded."""
    client = cached.client
    try:
        with pymongo.timeout(TIMEOUT_SECONDS):
            if not client.admin.command("connectionStatus")["authInfo"]["authenticatedUsers"]:
                raise _NoLoginError
            return client.admin.command("hello")["isWritablePrimary"]
    except Exception as error:
        page_clients.release(cached, discard=True)
        if isinstance(error, errors.OperationFailure) and error.code == LOGIN_REFUSED:
            raise _NoLoginError from error
        raise
