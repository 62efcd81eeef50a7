"""Making and dropping a customer's users, in ways that are safe to repeat."""

import pymongo
from pymongo.errors import OperationFailure
from pymongo.uri_parser_shared import parse_host

from provisioning.drivers import customers, oplog
from provisioning.drivers.connections import APP_NAME, Client, Endpoint, command, connected

USER_NOT_FOUND, LOGIN_REFUSED = 11, 18
TIMEOUT_SECONDS = 20


def ensure(primary: Endpoint, namespace: str, username: str, password: str, writes: bool) -> None:
    customers.create_user(primary, namespace, username, password, writes)
    if not _logs_in(primary.address, namespace, username, password):
        # An earlier user of this name, with its own rights and sessions, is still there.
        drop(primary, namespace, username)
        customers.create_user(primary, namespace, username, password, writes)


def drop(primary: Endpoint, namespace: str, username: str) -> None:
    """Its open connections lose their rights too."""
    try:
        with connected(primary, TIMEOUT_SECONDS) as client:
            client[namespace].command("dropUser", username, writeConcern={"w": "majority"})
    except OperationFailure as error:
        if error.code != USER_NOT_FOUND:
            raise


def confirm(primary: Endpoint) -> None:
    """A repeated command finds its work done, though an election could still take that back."""
    if "setName" in command(primary, {"hello": 1}):
        oplog.mark(primary, "users")


def _logs_in(address: str, namespace: str, username: str, password: str) -> bool:
    # Not a kept client, whose connections would have logged in before.
    client: Client = pymongo.MongoClient(
        *parse_host(address),
        directConnection=True,
        appname=APP_NAME,
        serverMonitoringMode="poll",
        timeoutMS=TIMEOUT_SECONDS * 1000,
        username=username,
        password=password,
        authSource=namespace,
        authMechanism="SCRAM-SHA-256",
    )
    try:
        with client:
            client.admin.command("ping")
    except OperationFailure as error:
        if error.code != LOGIN_REFUSED:
            raise
        return False
    return True
