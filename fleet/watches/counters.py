"""Reads what the members have counted of the application's traffic."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import msgspec
from pymongo.errors import PyMongoError

from fleet.rules.regressions import KINDS, Traffic
from provisioning.domain import cluster
from provisioning.domain.grants import CANARY_PREFIX
from provisioning.drivers.connections import Document, Endpoint, connected
from provisioning.models import Deployment
from provisioning.runtime import members

TIMEOUT_SECONDS = 2
# The busiest pairs of a collection and a kind of operation. It bounds what a watch stores.
MOST_TIMINGS = 200
# Not getMore, which is mostly replication.
COMMANDS = (
    *("find", "aggregate", "count", "distinct", "mapReduce"),
    *("insert", "update", "delete", "findAndModify", "bulkWrite"),
)
STATUS = {"serverStatus": 1} | dict.fromkeys(("wiredTiger", "tcmalloc", "locks", "network", "repl"), 0)
NOT_THE_APPLICATIONS = ("admin.", "config.", "local.", CANARY_PREFIX)


@dataclass(frozen=True)
class Reading:
    """One member's totals since its process started."""

    # Unix time, on the member's clock.
    started_at: float
    traffic: Traffic

    def continues(self, earlier: "Reading") -> bool:
        return abs(self.started_at - earlier.started_at) < 1


class Measurements(msgspec.Struct):
    before: Traffic | None = None
    # By address.
    latest: dict[str, Reading] = {}
    # Seconds from the start of the watch to each interval's end, and the traffic in it.
    intervals: list[tuple[float, Traffic]] = []
    # The latest looks in a row at which a member did not answer.
    missed_looks: int = 0

    def add(self, readings: dict[str, Reading], seconds: float) -> None:
        """Notes the traffic since the last readings, without that of a member that has restarted."""
        keys = self.before.timings if self.before else {}
        kept = {address: Reading(r.started_at, r.traffic.only(keys)) for address, r in readings.items()}
        pairs = ((now, self.latest.get(address)) for address, now in kept.items())
        if parts := [now.traffic.since(then.traffic) for now, then in pairs if then and now.continues(then)]:
            self.intervals.append((seconds, Traffic.total(parts)))
        self.latest |= kept


def baseline(readings: Iterable[Reading]) -> Traffic:
    return Traffic.total(reading.traffic for reading in readings).busiest(MOST_TIMINGS)


def read(deployment: Deployment) -> tuple[dict[str, Reading], bool]:
    """Returns the readings by address, and whether every member answered."""
    access = members.access(deployment)
    asked = [m for m in deployment.members.all() if m.part != cluster.CONFIG and not m.conf.arbiter]
    with ThreadPoolExecutor(len(asked) or 1) as pool:
        futures = {
            m.address: pool.submit(
                _read, (access.router if m.part == cluster.ROUTERS else access.member)(m.address), m.part
            )
            for m in asked
        }
    readings = {address: reading for address, future in futures.items() if (reading := future.result())}
    return readings, len(readings) == len(asked)


def _read(endpoint: Endpoint, part: str) -> Reading | None:
    try:
        with connected(endpoint, TIMEOUT_SECONDS) as client:
            status = client.admin.command(STATUS)
            # A router has no `top`.
            top = {} if part == cluster.ROUTERS else client.admin.command("top")["totals"]
    except PyMongoError:
        return None
    # A shard fails commands that its router then retries, so in a cluster only the routers' count.
    commands = {} if cluster.is_shard(part) else status["metrics"]["commands"]
    counted = [commands[name] for name in COMMANDS if name in commands]
    # A command that the version has removed is unknown to it.
    unknown = int(commands.get("<UNKNOWN>", 0))
    total, failed = (unknown + sum(each.get(name, 0) for each in counted) for name in ("total", "failed"))
    started_at = status["localTime"].timestamp() - status["uptimeMillis"] / 1000
    return Reading(started_at, Traffic(_timings(top), total, failed))


def _timings(top: Document) -> dict[str, tuple[int, int]]:
    return {
        f"{kind} {namespace}": (int(usage[kind]["count"]), int(usage[kind]["time"]))
        for namespace, usage in top.items()
        if isinstance(usage, dict)
        and not namespace.startswith(NOT_THE_APPLICATIONS)
        and not namespace.endswith(".system.profile")
        for kind in KINDS
        if usage[kind]["count"]
    }
