"""Whose each of a member's connections is. 8.3 does not say so of an idle one, but its log does."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Iterator

from provisioning.drivers import server_log
from provisioning.drivers.clients import LOGINS
from provisioning.drivers.connections import Client
from provisioning.drivers.current_op import current_ops
from provisioning.drivers.mongod import Mongod
from provisioning.drivers.workload import INTERNAL

# Of each file at one look, so that a long log holds up no other check.
MAX_READ_BYTES = 8 * 2**20
# Only the entry's own id counts: later in a line, a slow query can say anything.
_LOGIN = re.compile(rf'{{"t":{{[^{{]*"id":({"|".join(map(str, LOGINS))}),'.encode())


class ConnectionOwners:
    """Follows a member's log, and remembers the logins of the connections that are still open."""

    def __init__(self, mongod: Mongod) -> None:
        self._mongod = mongod
        # By inode, which a log keeps when it is rotated.
        self._offsets: dict[int, int] = {}
        # By the connection's name and its client's address. Names begin anew at a restart.
        self._databases: dict[tuple[str, str], str] = {}

    def connections(self, client: Client) -> dict[str, list[str]]:
        """Return the customers' addresses by database: busy connections first, and then the oldest."""
        # The log first, so that a login without a connection is one that has ended.
        self._databases.update(self._new_logins())
        fields = ("effectiveUsers.db", "client", "active", "connectionId")
        match = {"client": {"$exists": True}, "connectionId": {"$exists": True}}
        found = current_ops(client, match, fields, idleConnections=True)
        known, self._databases = self._databases, {}
        by_database = defaultdict(list)
        for op in sorted(found, key=lambda op: (not op["active"], op["connectionId"])):
            key, users = (f"conn{op['connectionId']}", op["client"]), op.get("effectiveUsers")
            if database := users[0]["db"] if users else known.get(key):
                self._databases[key] = database
                by_database[database].append(op["client"])
        return {database: peers for database, peers in by_database.items() if database not in INTERNAL}

    def _new_logins(self) -> Iterator[tuple[tuple[str, str], str]]:
        for line in self._new_lines():
            if _LOGIN.match(line):
                for entry in server_log.entries(line.decode(errors="replace")):
                    database, address = (entry["attr"].get(key, "") for key in LOGINS[entry["id"]])
                    yield (entry["ctx"], address), database

    def _new_lines(self) -> list[bytes]:
        log, process = self._mongod.log, self._mongod.process
        started_at = time.time() - (process.age if process else 0)
        lines: list[bytes] = []
        before, self._offsets = self._offsets, {}
        for path in (*sorted(log.parent.glob(f"{log.name}.*")), log):
            if file := server_log.open_own(path):
                with file:
                    found = os.fstat(file.fileno())
                    if found.st_mtime >= started_at - 1:
                        offset = before.get(found.st_ino, 0)
                        offset = file.seek(offset if offset <= found.st_size else 0)
                        # The last line may be half written.
                        whole = [line for line in file.readlines(MAX_READ_BYTES) if line.endswith(b"\n")]
                        self._offsets[found.st_ino] = offset + sum(map(len, whole))
                        lines += whole
        return lines
