"""Which drivers connect to a member: now, by its connections, and lately, by the end of its log."""

import json
import os
import re
import time
from collections import defaultdict
from datetime import datetime
from pathlib import Path

from provisioning.domain.clients import RECENT_SECONDS
from provisioning.domain.driver_support import Handshake, Sighting
from provisioning.drivers import server_log
from provisioning.drivers.clients import (
    ENDED,
    LOGINS,
    MEMBERS_DRIVERS,
    NAMED,
    TIMEOUT_SECONDS,
    ip_of,
    name_of,
)
from provisioning.drivers.connections import APP_NAME, Document, Endpoint, connected
from provisioning.drivers.current_op import current_ops

# A version change reads this much of each member's log, however long that is.
MAX_LOG_BYTES = 8 * 2**20
_IDS = "|".join(map(str, (NAMED, ENDED, *LOGINS))).encode()
# It starts at a line's start, so that a query which a slow-query line repeats cannot pass for an entry.
_ENTRY = re.compile(
    rb'\n(\{"t":\{"\$date":"([^"]+)"\},"s":"I", +"c":"\w+", +"id":(%b),[^{\n]*"ctx":"(conn\d+)"(.*))' % _IDS
)
_REMOTE = re.compile(rb'"remote":"([^"]*):\d+"')
_NAMESPACE = re.compile(rb'"(?:db|authenticationDatabase)":"([^"]*)"')


def sightings(endpoint: Endpoint, log: Path) -> list[Sighting]:
    present = _connected(endpoint)
    seen_at, namespaces = _logged(log)
    since = time.time() - RECENT_SECONDS
    return [
        Sighting(client, client in present, seen_at.get(client, 0), frozenset(namespaces[client]))
        for client in present | {client for client, at in seen_at.items() if at > since}
    ]


def _connected(endpoint: Endpoint) -> set[Handshake]:
    match = {"client": {"$type": "string"}, "clientMetadata.driver.name": {"$exists": True}}
    fields = ("client", "clientMetadata.driver", "clientMetadata.application.name")
    with connected(endpoint, TIMEOUT_SECONDS) as client:
        ops = current_ops(client, match, fields, idleConnections=True)
    return {found for op in ops if (found := _handshake(op["client"], op["clientMetadata"]))}


def _handshake(address: str, metadata: Document) -> Handshake | None:
    """Return a client's handshake, or None if it is a member's or Changeover's own."""
    driver, application = metadata.get("driver", {}), metadata.get("application", {}).get("name", "")
    name, version = name_of(driver.get("name", "")), name_of(driver.get("version", ""))
    if not name or application == APP_NAME or re.match(MEMBERS_DRIVERS, name):
        return None
    return Handshake(ip_of(address), name_of(application), name, version)


def _logged(log: Path) -> tuple[dict[Handshake, float], defaultdict[Handshake, set[str]]]:
    """Return when each client last connected or disconnected, and the databases that it logged in to."""
    last: dict[Handshake, bytes] = {}
    namespaces: defaultdict[Handshake, set[str]] = defaultdict(set)
    by_connection: dict[bytes, Handshake | None] = {}
    # A client that reconnects all the time repeats its metadata, which is decoded only once.
    decoded: dict[tuple[bytes, bytes], Handshake | None] = {}
    for line, at, number, connection, rest in _ENTRY.findall(_end_of(log)):
        if int(number) == NAMED and (remote := _REMOTE.search(rest)):
            if (key := (remote[1], rest.partition(b'"doc":')[2])) not in decoded:
                decoded[key] = _decode(line)
            by_connection[connection] = decoded[key]
        if client := by_connection.get(connection):
            last[client] = at
            if int(number) in LOGINS and (namespace := _NAMESPACE.search(rest)):
                namespaces[client].add(name_of(namespace[1].decode(errors="replace")))
        if int(number) == ENDED:
            by_connection.pop(connection, None)
    return {
        client: datetime.fromisoformat(at.decode()).timestamp() for client, at in last.items()
    }, namespaces


def _decode(line: bytes) -> Handshake | None:
    try:
        facts = json.loads(line.decode(errors="replace"))["attr"]
    except ValueError:
        return None  # The last line may be half written.
    return _handshake(facts["remote"], facts.get("doc", {}))


def _end_of(log: Path) -> bytes:
    """Return the newest lines. After a rotation some are in an archive, whose name ends with its time."""
    parts: list[bytes] = []
    for path in (log, *sorted(log.parent.glob(f"{log.name}.*"), reverse=True)):
        room = MAX_LOG_BYTES - sum(map(len, parts))
        if room and (file := server_log.open_own(path)):
            with file:
                found = os.fstat(file.fileno())
                if found.st_mtime > time.time() - RECENT_SECONDS:
                    file.seek(max(0, found.st_size - room))
                    parts.append(file.read(room))
    return b"\n".join([b"", *reversed(parts)])
