"""A customer's login inside MongoDB."""

from pymongo.errors import OperationFailure

from provisioning.drivers.connections import Document, Endpoint, connected

ROLE = "customer"
ALREADY_EXISTS = (51002, 51003)


def create_user(primary: Endpoint, namespace: str, username: str, password: str) -> None:
    """It can use and tune its own data. It cannot stop, reconfigure or finalize, nor make users."""
    privileges = [
        {
            "resource": {"db": namespace, "collection": ""},
            "actions": ["enableProfiler", "indexStats", "collMod"],
        },
        {"resource": {"db": namespace, "collection": "system.profile"}, "actions": ["find"]},
    ]
    _create(primary, namespace, {"createRole": ROLE, "privileges": privileges, "roles": ["readWrite"]})
    user = {"createUser": username, "pwd": password, "roles": [ROLE], "mechanisms": ["SCRAM-SHA-256"]}
    _create(primary, namespace, user)


def _create(primary: Endpoint, namespace: str, body: Document) -> None:
    try:
        with connected(primary, 20) as client:
            client[namespace].command(body | {"writeConcern": {"w": "majority"}})
    except OperationFailure as error:
        if error.code not in ALREADY_EXISTS:
            raise
