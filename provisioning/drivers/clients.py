"""Who logs in to a member, and how. Only its log says which connections are without TLS."""

import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from controlplane.text import one_line
from provisioning.domain.clients import RECENT_SECONDS, Client, merged
from provisioning.domain.tls import TlsMode, connects_with_tls
from provisioning.drivers import server_log
from provisioning.drivers.connections import APP_NAME, Document, Endpoint, connected
from provisioning.drivers.current_op import current_ops
from provisioning.drivers.mongod import Mongod

TIMEOUT_SECONDS = 10
MAX_NAME_LENGTH = 90
MEMBERS_DRIVERS = "^(NetworkInterfaceTL|MongoDB Internal Client)"
# The second is logged only while TLS is optional.
NAMED, WITHOUT_TLS, ENDED = 51800, 23838, 22944
# 6.0's, and that of later series, with the names of the user's namespace and of the client's address.
LOGINS = {20250: ("authenticationDatabase", "remote"), 5286306: ("db", "client")}
_IDS = "|".join(map(str, (NAMED, WITHOUT_TLS, ENDED, server_log.LISTENING, *LOGINS)))
_WANTED = re.compile(rf'"id":(?:{_IDS}),'.encode())


def clients_of(mongod: Mongod, endpoint: Endpoint, mode: str) -> list[Client]:
    """Return the clients that are connected, or have lately logged in to the running process."""
    # First, so that the log has the start of each unless it has been pruned.
    present = _connections(endpoint)
    reading = _LogState(usually_tls=connects_with_tls(mode))
    for entry in _entries(mongod):
        reading.take(entry)
    unknown = None if mode == TlsMode.OPTIONAL else reading.usually_tls
    found = list(reading.ended.values())
    found += [replace(client, is_connected=name in present) for name, client in reading.logins.items()]
    # An application that is idle since a restart has only its driver's monitors, which never log in.
    for name in present.keys() - reading.logins.keys() - reading.passed_over:
        uses_tls, at = reading.begun.get(name, (unknown, 0))
        found.append(replace(present[name], uses_tls=uses_tls, seen_at=at))
    since = time.time() - RECENT_SECONDS
    return merged(client for client in found if client.is_connected or client.seen_at > since)


def _connections(endpoint: Endpoint) -> dict[str, Client]:
    """Return the open connections by their names in the log. Later series do not say whose an idle one is."""
    match = {
        "connectionId": {"$exists": True},
        "client": {"$exists": True},
        "appName": {"$ne": APP_NAME},
        "clientMetadata.driver.name": {"$exists": True, "$not": {"$regex": MEMBERS_DRIVERS}},
    }
    with connected(endpoint, TIMEOUT_SECONDS) as client:
        return {
            f"conn{op['connectionId']}": Client(
                ip_of(op["client"]), name_of(op.get("appName", "")), None, True, 0
            )
            for op in current_ops(client, match, ("connectionId", "client", "appName"), idleConnections=True)
        }


class _LogState:
    def __init__(self, usually_tls: bool) -> None:
        self.usually_tls = usually_tls
        self._begin_anew()

    def _begin_anew(self) -> None:
        self._plain: set[str] = set()
        self._applications: dict[str, str] = {}
        # By open connection: whether it uses TLS and when it began, and who logged in.
        self.begun: dict[str, tuple[bool, float]] = {}
        self.logins: dict[str, Client] = {}
        # Those that have ended, and the members' and Changeover's own.
        self.passed_over: set[str] = set()
        # The last login of each application.
        self.ended: dict[Client, Client] = {}

    def take(self, entry: Document) -> None:
        name, facts = entry["ctx"], entry.get("attr", {})
        at = datetime.fromisoformat(entry["t"]["$date"]).timestamp()
        if entry["id"] == server_log.LISTENING:
            self._begin_anew()
        elif entry["id"] == WITHOUT_TLS:
            self._plain.add(name)
        elif entry["id"] == NAMED:
            self.begun[name] = (self.usually_tls and name not in self._plain, at)
            self._applications[name] = name_of(facts.get("doc", {}).get("application", {}).get("name", ""))
        elif entry["id"] == ENDED:
            self._end(name)
        elif entry["id"] in LOGINS and name in self.begun:
            namespace, address = (facts.get(key, "") for key in LOGINS[entry["id"]])
            if (application := self._applications[name]) == APP_NAME or namespace == "local":
                self.passed_over.add(name)
            else:
                self.logins[name] = Client(
                    ip_of(address), application, self.begun[name][0], False, at, namespace
                )

    def _end(self, name: str) -> None:
        self.passed_over.add(name)
        self._plain.discard(name)
        self._applications.pop(name, None)
        self.begun.pop(name, None)
        if client := self.logins.pop(name, None):
            self.ended[replace(client, seen_at=0)] = client


def _entries(mongod: Mongod) -> Iterator[Document]:
    """Yield the log's connection entries, oldest first.

    An archive's name ends with the time it was closed.
    """
    started_at = time.time() - (process.age if (process := mongod.process) else 0)
    for path in (*sorted(mongod.log.parent.glob(f"{mongod.log.name}.*")), mongod.log):
        if not (log := server_log.open_own(path)):
            continue
        with log:
            for line in log if os.fstat(log.fileno()).st_mtime >= started_at - 1 else ():
                if _WANTED.search(line, 0, 140):
                    with suppress(ValueError):  # The last line may be half written.
                        yield json.loads(line.decode(errors="replace"))


def ip_of(address: str) -> str:
    return address.rpartition(":")[0].strip("[]")


def name_of(application: object) -> str:
    return one_line(str(application))[:MAX_NAME_LENGTH]
