"""The DNS names of databases and members, and their records."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_address
from uuid import UUID

# Drivers look up a cluster's routers again at most once a minute.
TTL_SECONDS = 30


@dataclass(frozen=True)
class Record:
    name: str
    type: str
    values: tuple[str, ...]


def of_database(zone: str, pk: UUID, namespace: str) -> str:
    """Made only of what never changes. A sandbox's namespace is random, and would only make it longer."""
    word = re.sub(r"[^a-z0-9]+", "-", re.sub(r"_[0-9a-f]{16}$", "", namespace.lower()))[:24].strip("-")
    return f"{word or 'db'}-{pk.hex[:12]}.{zone}"


def on_host(zone: str, host_id: str) -> str:
    """The wildcard that covers every member's name on a host, so that its one certificate serves them all."""
    return f"*.h-{hashlib.sha256(host_id.encode()).hexdigest()[:10]}.{zone}"


def of_member(zone: str, pk: UUID, host_id: str) -> str:
    return on_host(zone, host_id).replace("*", f"m-{pk.hex[:12]}")


def service_of(name: str) -> str:
    return f"_mongodb._tcp.{name}"


def member_record(name: str, address: str) -> Record:
    host = address.rpartition(":")[0]
    try:
        return Record(name, "A" if ip_address(host).version == 4 else "AAAA", (host,))
    except ValueError:
        return Record(name, "CNAME", (f"{host}.",))


def database_records(
    name: str, seeds: Sequence[tuple[str, str]], auth_source: str, replica_set: str
) -> list[Record]:
    """`seeds` has each member's name and address. The set's name is here, since a recovery changes it."""
    targets = sorted(f"0 0 {address.rpartition(':')[2]} {member}." for member, address in seeds)
    options = f"authSource={auth_source}" + (f"&replicaSet={replica_set}" if replica_set else "")
    return [Record(service_of(name), "SRV", tuple(targets)), Record(name, "TXT", (f'"{options}"',))]
