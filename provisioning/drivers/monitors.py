"""The connections over which applications' drivers watch a member."""

import socket
import struct
import time
from contextlib import suppress

from controlplane.processes import Process
from provisioning.domain.discovery import HEARTBEAT_SECONDS, Application, Connections
from provisioning.drivers import process_control
from provisioning.drivers.clients import MEMBERS_DRIVERS
from provisioning.drivers.connections import APP_NAME, Endpoint, connected
from provisioning.drivers.current_op import current_ops

OF_APPLICATIONS = {
    "client": {"$exists": True},
    "appName": {"$ne": APP_NAME},
    "clientMetadata.driver.name": {"$exists": True, "$not": {"$regex": MEMBERS_DRIVERS}},
}
# A `hello` is under 100 bytes, and any command with a session over 200. The first ones are larger.
HELLO_BYTES, HANDSHAKE_BYTES, TLS_HANDSHAKE_BYTES = 140, 600, 2400
# tcpi_bytes_received and tcpi_data_segs_in, in Linux's struct tcp_info.
TCP_RECEIVED = struct.Struct("128xQ16xI")
# For a driver to notice that a connection has closed.
NOTICE_SECONDS = 0.1
SUSPEND_SECONDS = 2
# We lack the right to trace the member, or it has ended. A drain then only waits.
NOT_TRACEABLE = (PermissionError, ProcessLookupError, FileNotFoundError)


def applications(endpoint: Endpoint) -> dict[Application, Connections]:
    ip = {"$getField": {"field": "match", "input": {"$regexFind": {"input": "$client", "regex": ".*(?=:)"}}}}
    identity = {"ip": ip, "name": "$appName", "driver": "$clientMetadata.driver.name"}
    group = {
        "_id": identity,
        "total": {"$sum": 1},
        "monitors": {"$sum": {"$cond": [{"$gt": ["$command.maxAwaitTimeMS", None]}, 1, 0]}},
    }
    with connected(endpoint) as client:
        found = current_ops(client, OF_APPLICATIONS, (), {"$group": group}, idleConnections=True)
    return {
        Application(*(row["_id"].get(key) or "" for key in identity)): Connections(
            row["total"], row["monitors"]
        )
        for row in found
    }


def steer_away(endpoint: Endpoint, process: Process, uses_tls: bool) -> None:
    """Makes drivers send new work to the other members, for the next few seconds. It takes one heartbeat.

    Hiding the member, or maintenance mode, would break the open cursors too. But drivers choose among the
    members that answer `hello` within 15 ms of the fastest, and a corked socket answers 200 ms late.
    """
    with connected(endpoint) as client:
        idle = current_ops(client, OF_APPLICATIONS | {"active": False}, ["client"], idleConnections=True)
    peers = {op["client"] for op in idle}
    handshake = TLS_HANDSHAKE_BYTES if uses_tls else HANDSHAKE_BYTES
    with suppress(*NOT_TRACEABLE):
        try:
            for connection in process_control.connections_from(process, peers):
                _cork(connection, _has_only_said_hello(connection, handshake))
            time.sleep(HEARTBEAT_SECONDS * 1.1)
        finally:
            steer_back(process)


def freeze_and_hang_up(endpoint: Endpoint, process: Process) -> None:
    """Suspends a server that is about to be killed, and closes its connections, except the monitors'.

    Node's driver retries a write only if it sees that connection close before its monitor's. A kill closes
    both at once. A server that still ran would take the retry, which is the only one.
    """
    with connected(endpoint) as client:
        waiting = current_ops(client, {"command.maxAwaitTimeMS": {"$exists": True}}, ["client"])
    process.suspend(SUSPEND_SECONDS)
    with suppress(*NOT_TRACEABLE):
        process_control.close_connections_except(process, {op.get("client") for op in waiting})
        time.sleep(NOTICE_SECONDS)


def steer_back(process: Process) -> None:
    """MongoDB corks no socket itself."""
    with suppress(*NOT_TRACEABLE):
        for connection in process_control.connections_from(process):
            _cork(connection, False)


def _has_only_said_hello(connection: socket.socket, handshake: int) -> bool:
    info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, TCP_RECEIVED.size)
    received, messages = TCP_RECEIVED.unpack(info)
    return received < handshake + HELLO_BYTES * messages


def _cork(connection: socket.socket, is_on: bool) -> None:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, is_on)
