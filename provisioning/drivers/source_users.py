"""Reads the users of a migration's source, as far as its login may. Call it only in a job or a subprocess."""

from collections.abc import Callable, Collection, Iterable
from itertools import islice

import pymongo
from pymongo.errors import OperationFailure

from provisioning.domain import source_users
from provisioning.domain.source_users import Reference, Survey
from provisioning.domain.text import some
from provisioning.drivers.connections import Client, Document

TIMEOUT_SECONDS = 30
MAX_READ = 5000
MAX_ROLE_DEPTH = 10
# Unauthorized, no such command, not supported, and Atlas's own refusal.
REFUSALS = (13, 59, 115, 8000)
SHOWN = {"showCredentials": True}


def survey(client: Client, databases: Collection[str]) -> Survey:
    """Says which users would come with these databases, and which would not. The result holds hashes."""
    with pymongo.timeout(TIMEOUT_SECONDS):
        users, unseen = _users(client, databases)
        return source_users.survey(users, _roles(client, users), databases, unseen)


def _unless_refused(read: Callable[[], Iterable[Document]]) -> list[Document] | None:
    try:
        return list(islice(read(), MAX_READ))
    except OperationFailure as error:
        if error.code not in REFUSALS:
            raise
    return None


def _users(client: Client, databases: Collection[str]) -> tuple[list[Document], str]:
    if (everyone := _unless_refused(client.admin["system.users"].find)) is not None:
        return everyone, ""
    # A user may always look at itself.
    names = client.admin.command("connectionStatus")["authInfo"]["authenticatedUsers"]
    hidden = []
    for home in dict.fromkeys(["admin", *databases]):
        if (found := _users_info(client, home, 1)) is None:
            hidden.append(home)
        names += [{"user": user["user"], "db": user["db"]} for user in found or ()]
    # Only a user that is asked for by name is shown with its restrictions.
    asked = _users_info(client, "admin", names[:MAX_READ], showAuthenticationRestrictions=True, **SHOWN)
    for user in asked or ():
        user["authenticationRestrictions"] = user.get("inheritedAuthenticationRestrictions")
    where = f"in {some(hidden, 5)}" if hidden else "outside admin and the chosen databases"
    unseen = (
        f"The source user cannot read the credentials of other users {where}, so those users are not "
        "copied. It needs find on admin.system.users, as in the role backup, or viewUser on the user's "
        "database. Atlas grants neither. Add the users that you need on the Users page."
    )
    return list({(user["db"], user["user"]): user for user in asked or ()}.values()), unseen


def _users_info(client: Client, home: str, who: object, **options: bool) -> list[Document] | None:
    return _unless_refused(lambda: client[home].command({"usersInfo": who} | options)["users"])


def _roles(client: Client, users: list[Document]) -> dict[Reference, Document]:
    """Returns the custom roles. One that cannot be read counts for nothing."""
    found = _unless_refused(client.admin["system.roles"].find)
    if found is None:
        found, holders = [], users
        for _ in range(MAX_ROLE_DEPTH):
            names = {(role["db"], role["role"]) for holder in holders for role in holder["roles"]}
            new = names - {(role["db"], role["role"]) for role in found}
            holders = [role for name in sorted(new) for role in _custom_role(client, name)]
            found += holders
    return {(role["db"], role["role"]): role for role in found}


def _custom_role(client: Client, name: Reference) -> list[Document]:
    asked = {"rolesInfo": {"db": name[0], "role": name[1]}, "showPrivileges": True}
    found = _unless_refused(lambda: client.admin.command(asked)["roles"])
    return [role for role in found or () if not role.get("isBuiltin")]
