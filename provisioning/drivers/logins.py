"""Making and dropping a customer's users, in ways that are safe to repeat."""

import hashlib
import hmac
from base64 import b64decode
from collections.abc import Sequence
from dataclasses import dataclass, field

from pymongo.errors import OperationFailure

from provisioning.domain import usernames
from provisioning.domain.grants import Grant
from provisioning.domain.usernames import Account
from provisioning.drivers import customers, majority, oplog, role_guards, roles
from provisioning.drivers.connections import Document, Endpoint, command, connected

USER_NOT_FOUND = 11
TIMEOUT_SECONDS = 20


@dataclass(frozen=True)
class StoredUser:
    info: Document = field(repr=False)

    @property
    def grant(self) -> Grant:
        return roles.grant_in(self.info["roles"], self.info["db"])

    @property
    def is_brought(self) -> bool:
        return "broughtAs" in self.info.get("customData", {})

    @property
    def account(self) -> Account:
        return Account(self.info["db"], self.info["user"])

    @property
    def allow_list(self) -> list[str]:
        restrictions = self.info.get("authenticationRestrictions", [])
        return [source for each in restrictions for source in each.get("clientSource", [])]

    def fits(self, password: str) -> bool:
        """Return whether the user has this password. An empty one matches any."""
        return not password or _has_password(self.info, password)


def customers_in(primary: Endpoint, namespace: str) -> dict[str, StoredUser]:
    """Return the customer's users by name, without the pages' own."""
    with connected(primary, TIMEOUT_SECONDS) as client:
        found = customers.users_of(client, namespace)
    return {name: StoredUser(info) for name, info in found.items() if usernames.is_customers(name)}


def ensure(
    primary: Endpoint, namespace: str, username: str, password: str, grant: Grant, is_sandbox: bool = False
) -> None:
    """Make the user exist with this password.

    An empty one is known only to MongoDB, and nothing is changed.
    """
    if not password:
        return
    customers.create_user(primary, namespace, username, password, grant, is_sandbox)
    with connected(primary, TIMEOUT_SECONDS) as client:
        namesakes = [{"_id": f"{namespace}.{username}"}, customers.known_as(namespace, username)]
        found = list(client.admin["system.users"].find({"$or": namesakes}))
    if earlier := [user for user in found if not _has_password(user, password)]:
        # An earlier user of this name, with its own rights and sessions, is still there.
        for user in earlier:
            _drop(primary, StoredUser(user))
        customers.create_user(primary, namespace, username, password, grant, is_sandbox)


def restrict(primary: Endpoint, namespace: str, username: str, allowed: Sequence[str]) -> None:
    """Set the addresses that a user may log in from. An empty list lets any address in."""
    wanted = [{"clientSource": list(allowed)}] if allowed else []
    # An update has the server look up every user again, the neighbours' too.
    with connected(primary, TIMEOUT_SECONDS) as client:
        user = customers.find(client, namespace, username) or {"db": namespace, "user": username}
        if user.get("authenticationRestrictions", []) != wanted:
            update = {"updateUser": user["user"], "authenticationRestrictions": wanted}
            majority.command(client[user["db"]], update)


def drop(primary: Endpoint, namespace: str, username: str) -> None:
    """Drop a user. Its open connections lose their roles too."""
    with connected(primary, TIMEOUT_SECONDS) as client:
        found = list(client.admin["system.users"].find(customers.known_as(namespace, username)))
    for user in found:
        _drop(primary, StoredUser(user))


def _drop(primary: Endpoint, user: StoredUser) -> None:
    home, name = user.account
    with connected(primary, TIMEOUT_SECONDS) as client:
        try:
            majority.command(client[home], {"dropUser": name})
        except OperationFailure as error:
            if error.code != USER_NOT_FOUND:
                raise
        if user.is_brought:  # After the last, an admin may read the hashes again.
            role_guards.rewrite(client, role_guards.Guards.of(client), [roles.ADMIN])


def confirm(primary: Endpoint) -> None:
    """Wait for a majority to have the changes.

    A repeated command finds its work done, though an election could still roll that back.
    """
    if "setName" in command(primary, {"hello": 1}):
        oplog.mark(primary, "users")


def _has_password(user: Document, password: str) -> bool:
    """Check a password against SCRAM's stored key (RFC 5802).

    An allow-list would refuse a login from here.
    """
    if not (scram := user.get("credentials", {}).get("SCRAM-SHA-256")):
        return False
    salted = hashlib.pbkdf2_hmac(
        "sha256", password.encode(), b64decode(scram["salt"]), scram["iterationCount"]
    )
    stored_key = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
    return hmac.compare_digest(stored_key, b64decode(scram["storedKey"]))
