"""Customers' users inside MongoDB. None can stop or reconfigure a server, or add users."""

import re
from collections.abc import Collection

from pymongo.errors import OperationFailure

from provisioning.domain.grants import Grant
from provisioning.drivers import majority, role_guards, roles
from provisioning.drivers.connections import Client, Document, Endpoint, connected
from provisioning.drivers.role_guards import BROUGHT_AS, Guards

ALREADY_EXISTS = (51002, 51003)
TIMEOUT_SECONDS = 20
READ_WRITE = Grant()


def create_user(
    primary: Endpoint,
    namespace: str,
    username: str,
    password: str,
    grant: Grant = READ_WRITE,
    is_sandbox: bool = False,
) -> None:
    """Creates a user, and those of its roles that do not exist.

    A sandbox's writer role is made with the sandbox. Once that is deleted, no writer can be made.
    """
    needed = roles.roles_for(grant, namespace, is_sandbox)
    create_roles(primary, [role for role in needed if not (is_sandbox and role.name == roles.WRITER)])
    user = {"createUser": username, "pwd": password, "mechanisms": ["SCRAM-SHA-256"]}
    create(primary, namespace, user | {"roles": [role.reference for role in needed]})


def create_roles(primary: Endpoint, wanted: Collection[roles.Role]) -> None:
    with connected(primary, TIMEOUT_SECONDS) as client:
        found = client.admin.command("rolesInfo", [role.reference for role in wanted])["roles"]
        present = {(role["role"], role["db"]) for role in found}
        if not (missing := [role for role in wanted if (role.name, role.home) not in present]):
            return
        guards = Guards.of(client)
    for role in missing:
        create(primary, role.home, {"createRole": role.name} | guards.narrow(role).definition)
    with connected(primary, TIMEOUT_SECONDS) as client:
        # A cutover that came meanwhile may have missed them.
        if (latest := Guards.of(client)) != guards:
            role_guards.rewrite(client, latest, [role.name for role in missing])


def known_as(namespace: str, username: str) -> Document:
    """Returns a query for the user that we call `username`. One that was brought logs in as another."""
    own = {"_id": f"{namespace}.{username}", BROUGHT_AS: {"$exists": False}}
    return {"$or": [own, {BROUGHT_AS: f"{namespace}.{username}"}]}


def find(client: Client, namespace: str, username: str) -> Document:
    return client.admin["system.users"].find_one(known_as(namespace, username)) or {}


def users_of(client: Client, namespace: str) -> dict[str, Document]:
    """Returns a database's users by our name for each, with those of the pages."""
    query = {"$or": [{"db": namespace}, {BROUGHT_AS: {"$regex": f"^{re.escape(namespace)}[.]"}}]}
    return {
        user.get("customData", {}).get("broughtAs", "").partition(".")[2] or user["user"]: user
        for user in client.admin["system.users"].find(query)
    }


def grant_roles(primary: Endpoint, namespace: str, username: str, grant: Grant) -> None:
    """Grants an existing user the roles that it lacks."""
    wanted = [role.reference for role in roles.roles_for(grant, namespace)]
    with connected(primary, TIMEOUT_SECONDS) as client:
        user = find(client, namespace, username)
        # An update has the server look up every user again, the neighbours' too.
        if user and (lacking := [role for role in wanted if role not in user["roles"]]):
            majority.command(client[user["db"]], {"grantRolesToUser": user["user"], "roles": lacking})


def suspend_users(primary: Endpoint, namespace: str, usernames: Collection[str]) -> None:
    """Revokes these users' roles until `grant_roles`, and drops all other users.

    A user that is dropped and made again would stay refused on the connections that it has open.
    """
    with connected(primary, TIMEOUT_SECONDS) as client:
        for username, user in users_of(client, namespace).items():
            name = user["user"]
            body = {"updateUser": name, "roles": []} if username in usernames else {"dropUser": name}
            majority.command(client[user["db"]], body)


def create(primary: Endpoint, namespace: str, body: Document) -> None:
    try:
        with connected(primary, TIMEOUT_SECONDS) as client:
            majority.command(client[namespace], body)
    except OperationFailure as error:
        if error.code not in ALREADY_EXISTS:
            raise
