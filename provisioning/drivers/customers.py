"""Customers' users inside MongoDB. None can stop or reconfigure a server, or add users."""

from collections.abc import Collection

from pymongo.errors import OperationFailure

from provisioning.domain.grants import Grant
from provisioning.drivers import roles
from provisioning.drivers.connections import Document, Endpoint, connected

ALREADY_EXISTS = (51002, 51003)
MAJORITY = {"writeConcern": {"w": "majority"}}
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
    for role in wanted:
        if (role.name, role.home) not in present:
            create(primary, role.home, {"createRole": role.name} | role.definition)


def grant_roles(primary: Endpoint, namespace: str, username: str, grant: Grant) -> None:
    """Grants an existing user the roles that it lacks."""
    wanted = [role.reference for role in roles.roles_for(grant, namespace)]
    with connected(primary, TIMEOUT_SECONDS) as client:
        for user in client[namespace].command("usersInfo", username)["users"]:
            # An update has the server look up every user again, the neighbours' too.
            if lacking := [role for role in wanted if role not in user["roles"]]:
                client[namespace].command({"grantRolesToUser": username, "roles": lacking} | MAJORITY)


def suspend_users(primary: Endpoint, namespace: str, usernames: Collection[str]) -> None:
    """Revokes these users' roles until `grant_roles`, and drops all other users.

    A user that is dropped and made again would stay refused on the connections that it has open.
    """
    with connected(primary, TIMEOUT_SECONDS) as client:
        for user in client[namespace].command("usersInfo")["users"]:
            name = user["user"]
            body = {"updateUser": name, "roles": []} if name in usernames else {"dropUser": name}
            client[namespace].command(body | MAJORITY)


def create(primary: Endpoint, namespace: str, body: Document) -> None:
    try:
        with connected(primary, TIMEOUT_SECONDS) as client:
            client[namespace].command(body | MAJORITY)
    except OperationFailure as error:
        if error.code not in ALREADY_EXISTS:
            raise
