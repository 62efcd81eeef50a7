"""What a customer may do inside MongoDB."""

from pymongo.errors import OperationFailure

from provisioning.drivers.connections import Document, Endpoint, connected

WRITER, READER = "customer", "customer_reader"
ALREADY_EXISTS = (51002, 51003)


def create_user(primary: Endpoint, namespace: str, username: str, password: str, writes: bool = True) -> None:
    """It can use and tune its own data, or only read it. It cannot stop, reconfigure or make users."""
    role = WRITER if writes else READER
    actions = ["enableProfiler", "indexStats", "collMod"] if writes else ["indexStats"]
    rights = {"privileges": privileges(namespace, actions), "roles": ["readWrite" if writes else "read"]}
    # A sandbox has its own, narrower role by now, and that stays.
    create(primary, namespace, {"createRole": role} | rights)
    user = {"createUser": username, "pwd": password, "roles": [role], "mechanisms": ["SCRAM-SHA-256"]}
    create(primary, namespace, user)


def privileges(namespace: str, actions: list[str]) -> list[Document]:
    return [
        {"resource": {"db": namespace, "collection": ""}, "actions": actions},
        {"resource": {"db": namespace, "collection": "system.profile"}, "actions": ["find"]},
    ]


def create(primary: Endpoint, namespace: str, body: Document) -> None:
    try:
        with connected(primary, 20) as client:
            client[namespace].command(body | {"writeConcern": {"w": "majority"}})
    except OperationFailure as error:
        if error.code not in ALREADY_EXISTS:
            raise
