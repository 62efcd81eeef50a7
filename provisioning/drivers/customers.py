"""What a customer may do inside MongoDB."""

from collections.abc import Collection

from pymongo.errors import OperationFailure

from provisioning.drivers.connections import Document, Endpoint, connected

WRITER, READER = "customer", "customer_reader"
ALREADY_EXISTS = (51002, 51003)
MAJORITY = {"writeConcern": {"w": "majority"}}
TIMEOUT_SECONDS = 20


def create_user(
    primary: Endpoint,
    namespace: str,
    username: str,
    password: str,
    writes: bool = True,
    is_sandbox: bool = False,
) -> None:
    """Create a user that can use and tune its data, or only read it.

    It cannot stop, reconfigure or add users.
    A sandbox's narrower WRITER role is made with the sandbox. Once that is deleted, no writer can be made.
    """
    role = WRITER if writes else READER
    reader = {"privileges": privileges(namespace, ["indexStats"]), "roles": ["read"]}
    rights = writer_role(namespace, is_sandbox) if writes else reader
    if not (is_sandbox and writes):
        create(primary, namespace, {"createRole": role} | rights)
    create_tool_roles(primary, namespace)
    user = {"createUser": username, "pwd": password, "mechanisms": ["SCRAM-SHA-256"]}
    create(primary, namespace, user | {"roles": _roles(namespace, writes)})


def writer_role(namespace: str, is_sandbox: bool) -> Document:
    return {"privileges": privileges(namespace, tuning_actions(is_sandbox)), "roles": ["readWrite"]}


def tuning_actions(is_sandbox: bool) -> list[str]:
    """Return the actions for tuning a database.

    With `enableProfiler` comes `slowms`, which is one setting for the whole process.
    """
    return ["indexStats", "collMod", *([] if is_sandbox else ["enableProfiler"])]


def grant_roles(primary: Endpoint, namespace: str, username: str, writes: bool) -> None:
    """Grant an existing user the roles that it lacks."""
    with connected(primary, TIMEOUT_SECONDS) as client:
        for user in client[namespace].command("usersInfo", username)["users"]:
            # An update has the server look up every user again, the neighbours' too.
            if lacking := [role for role in _roles(namespace, writes) if role not in user["roles"]]:
                client[namespace].command({"grantRolesToUser": username, "roles": lacking} | MAJORITY)


def suspend_users(primary: Endpoint, namespace: str, usernames: Collection[str]) -> None:
    """Revoke these users' roles until `grant_roles`, and drop all other users.

    A user that is dropped and made again would stay refused on the connections that it has open.
    """
    with connected(primary, TIMEOUT_SECONDS) as client:
        for user in client[namespace].command("usersInfo")["users"]:
            name = user["user"]
            body = {"updateUser": name, "roles": []} if name in usernames else {"dropUser": name}
            client[namespace].command(body | MAJORITY)


def _roles(namespace: str, writes: bool) -> list[Document]:
    tools = [dump_role(namespace), *([restore_role(namespace)] if writes else [])]
    own = {"role": WRITER if writes else READER, "db": namespace}
    return [own, *({"role": role, "db": "admin"} for role in tools)]


def dump_role(namespace: str) -> str:
    return f"{namespace}.mongodump"


def restore_role(namespace: str) -> str:
    return f"{namespace}.mongorestore"


def create_tool_roles(primary: Endpoint, namespace: str) -> None:
    """Create the dump tools' roles.

    The dump tools move a time series as its buckets, and only a role in `admin` can name those.
    """
    needs = {
        dump_role(namespace): [_on_buckets(namespace, "find")],
        restore_role(namespace): restore_privileges(namespace),
    }
    for role, needed in needs.items():
        create(primary, "admin", {"createRole": role, "privileges": needed, "roles": []})


def restore_privileges(namespace: str) -> list[Document]:
    """Return the privileges that mongorestore needs.

    A dump can hold documents that are older than their validator. "" leaves out system collections.
    """
    unvalidated = [
        {"resource": {"db": namespace, "collection": name}, "actions": ["bypassDocumentValidation"]}
        for name in ("", "system.js")
    ]
    return [_on_buckets(namespace, "insert"), *unvalidated]


def _on_buckets(namespace: str, action: str) -> Document:
    return {"resource": {"db": namespace, "system_buckets": ""}, "actions": [action]}


def privileges(namespace: str, actions: list[str]) -> list[Document]:
    return [
        {"resource": {"db": namespace, "collection": ""}, "actions": actions},
        {"resource": {"db": namespace, "collection": "system.profile"}, "actions": ["find"]},
    ]


def create(primary: Endpoint, namespace: str, body: Document) -> None:
    try:
        with connected(primary, TIMEOUT_SECONDS) as client:
            client[namespace].command(body | MAJORITY)
    except OperationFailure as error:
        if error.code not in ALREADY_EXISTS:
            raise
