"""Making and dropping a customer's users, in ways that are safe to repeat."""

import hashlib
import hmac
from base64 import b64decode
from collections.abc import Sequence
from dataclasses import dataclass, field

from pymongo.errors import OperationFailure

from provisioning.domain import usernames
from provisioning.domain.grants import Grant
from provisioning.drivers import customers, oplog, roles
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
    def allow_list(self) -> list[str]:
        restrictions = self.info.get("authenticationRestrictions", [])
        return [source for each in restrictions for source in each.get("clientSource", [])]

    def fits(self, password: str) -> bool:
        """Return whether the user has this password. An empty one matches any."""
        return not password or _has_password(self.info, password)


def customers_in(primary: Endpoint, namespace: str) -> dict[str, StoredUser]:
    """Return the customer's users by name, without the pages' own."""
    with connected(primary, TIMEOUT_SECONDS) as client:
        names = [user["user"] for user in client[namespace].command("usersInfo")["users"]]
    found = {name: _stored(primary, namespace, name) for name in names if usernames.is_customers(name)}
    return {name: StoredUser(info) for name, info in found.items() if info}


def ensure(
    primary: Endpoint, namespace: str, username: str, password: str, grant: Grant, is_sandbox: bool = False
) -> None:
    """Make the user exist with this password.

    An empty one is known only to MongoDB, and nothing is changed.
    """
    if not password:
        return
    customers.create_user(primary, namespace, username, password, grant, is_sandbox)
    if not _has_password(_stored(primary, namespace, username), password):
        # An earlier user of this name, with its own rights and sessions, is still there.
        drop(primary, namespace, username)
        customers.create_user(primary, namespace, username, password, grant, is_sandbox)


def restrict(primary: Endpoint, namespace: str, username: str, allowed: Sequence[str]) -> None:
    """Set the addresses that a user may log in from. An empty list lets any address in."""
    wanted = [{"clientSource": list(allowed)}] if allowed else []
    # An update has the server look up every user again, the neighbours' too.
    if _stored(primary, namespace, username).get("authenticationRestrictions", []) != wanted:
        with connected(primary, TIMEOUT_SECONDS) as client:
            client[namespace].command(
                "updateUser", username, authenticationRestrictions=wanted, writeConcern={"w": "majority"}
            )


def drop(primary: Endpoint, namespace: str, username: str) -> None:
    """Drop a user. Its open connections lose their roles too."""
    try:
        with connected(primary, TIMEOUT_SECONDS) as client:
            client[namespace].command("dropUser", username, writeConcern={"w": "majority"})
    except OperationFailure as error:
        if error.code != USER_NOT_FOUND:
            raise


def confirm(primary: Endpoint) -> None:
    """Wait for a majority to have the changes.

    A repeated command finds its work done, though an election could still roll that back.
    """
    if "setName" in command(primary, {"hello": 1}):
        oplog.mark(primary, "users")


def _stored(primary: Endpoint, namespace: str, username: str) -> Document:
    with connected(primary, TIMEOUT_SECONDS) as client:
        found = client[namespace].command(
            "usersInfo", username, showCredentials=True, showAuthenticationRestrictions=True
        )
    return next(iter(found["users"]), {})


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
