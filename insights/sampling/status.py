"""Turns the answers to serverStatus and replSetGetStatus into figures."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from provisioning.domain.observation import MemberRole, lag_behind

Answer = Mapping[str, Any]

SECTIONS = {
    "connections",
    "extra_info",
    "featureCompatibilityVersion",
    "globalLock",
    "locks",
    "mem",
    "metrics",
    "opcounters",
    "oplog",
    "wiredTiger",
}
METRICS = {"document", "queryExecutor"}
FULL_REQUEST: Answer = {"serverStatus": 1, "oplog": 1}
# How far the member's uptime and our clock may disagree between two samples of one process.
CLOCK_SLACK_SECONDS = 5


def trimmed_request(full_answer: Answer) -> Answer:
    """Build a smaller serverStatus request.

    The sections differ by version, so they are learnt from an answer.
    """
    unwanted = {
        name: 0
        for name, section in full_answer.items()
        if isinstance(section, Mapping) and name not in SECTIONS and not name.startswith("$")
    }
    metrics = {name: False for name in full_answer.get("metrics", {}) if name not in METRICS}
    return {**FULL_REQUEST, **unwanted, "metrics": metrics}


@dataclass(frozen=True)
class Counters:
    """A member's counters, as totals since its process started."""

    pid: int
    uptime: float
    # On the sampler's monotonic clock.
    read_at: float
    totals: Mapping[str, float]

    @classmethod
    def of(cls, status: Answer, read_at: float) -> "Counters":
        known = {name: total for name, total in _totals(status).items() if total is not None}
        return cls(status["pid"], status["uptimeMillis"] / 1000, read_at, known)

    def continues(self, earlier: "Counters") -> bool:
        """Return whether both readings are of one process.

        In a container every mongod has the same pid, so the uptime must have kept pace too.
        """
        ran = self.uptime - earlier.uptime
        kept_pace = ran > max(0, self.read_at - earlier.read_at - CLOCK_SLACK_SECONDS)
        return self.pid == earlier.pid and kept_pace

    def rates_since(self, earlier: "Counters") -> dict[str, float]:
        """Return the rates per second. There is none across a restart, or for a counter that went back."""
        if not self.continues(earlier):
            return {}
        return {
            name: (total - earlier.totals[name]) / (self.uptime - earlier.uptime)
            for name, total in self.totals.items()
            if name in earlier.totals and total >= earlier.totals[name]
        }


def _is_router(status: Answer) -> bool:
    return status.get("process", "").endswith("mongos")


def _totals(status: Answer) -> dict[str, float | None]:
    operations, usage = status["opcounters"], status.get("extra_info", {})
    metrics = {} if _is_router(status) else status["metrics"]
    examined, documents = metrics.get("queryExecutor", {}), metrics.get("document")
    waits = (lock.get("acquireWaitCount", {}).values() for lock in status.get("locks", {}).values())
    return {
        "inserts": operations["insert"],
        "queries": operations["query"],
        "updates": operations["update"],
        "deletes": operations["delete"],
        "getmores": operations["getmore"],
        "commands": operations["command"],
        "connections_created": status["connections"]["totalCreated"],
        "page_faults": usage.get("page_faults"),
        "cache_reads": status.get("wiredTiger", {}).get("cache", {}).get("bytes read into cache"),
        "lock_waits": None if _is_router(status) else sum(map(sum, waits)),
        "keys": examined.get("scanned"),
        "documents": examined.get("scannedObjects"),
        # Writes examine documents too: without them, well-indexed updates would look like scans.
        "returned": documents["returned"] + documents["updated"] + documents["deleted"]
        if documents
        else None,
        # Windows does not report it.
        "cpu": (usage["user_time_us"] + usage["system_time_us"]) / 1e6 if "user_time_us" in usage else None,
    }


def rate_figures(rates: Mapping[str, float], cores: int | None) -> dict[str, Any]:
    figures = {name: rate for name, rate in rates.items() if name not in ("keys", "documents", "cpu")}
    if "keys" in rates and "documents" in rates:
        figures["scanned"] = max(rates["keys"], rates["documents"])
    if "cpu" in rates and cores:
        figures["cpu_share"] = min(1.0, rates["cpu"] / cores)
    return figures


def level_figures(status: Answer) -> dict[str, Any]:
    connections, cache = status["connections"], status.get("wiredTiger", {}).get("cache", {})
    return {
        "version": status["version"],
        "uptime": status["uptimeMillis"] / 1000,
        "connections": connections["current"],
        "connection_limit": connections["current"] + connections["available"],
        "resident_memory": status["mem"]["resident"] * 2**20,
        "cache_size": _whole(cache.get("maximum bytes configured")),
        "cache_used": _whole(cache.get("bytes currently in the cache")),
        "cache_dirty": _whole(cache.get("tracked dirty bytes in the cache")),
        "queued_operations": None if _is_router(status) else status["globalLock"]["currentQueue"]["total"],
        "oplog_window": _oplog_window(status.get("oplog", {})),
    }


def _whole(number: float | None) -> int | None:
    return None if number is None else int(number)


def _oplog_window(oplog: Answer) -> float | None:
    # The earliest is zero on an arbiter, and while the oplog is locked.
    if "earliestOptime" not in oplog or not oplog["earliestOptime"].time:
        return None
    return max(0, oplog["latestOptime"].time - oplog["earliestOptime"].time)


def settled_fcv(status: Answer) -> str:
    """Return the FCV, or "" during a transition and on servers too old to report it here."""
    fcv = status.get("featureCompatibilityVersion")
    return f"{fcv['major']}.{fcv['minor']}" if fcv and not fcv["transitioning"] else ""


def own_entry(set_status: Answer) -> Answer:
    return next(entry for entry in set_status["members"] if entry.get("self"))


def primary_entry(set_status: Answer) -> Answer | None:
    return next((entry for entry in set_status["members"] if entry["state"] == 1), None)


def lag_of(set_status: Answer, delay: float) -> float | None:
    """Return a member's lag from its own view of the set, which needs no other member's sample."""
    own, primary = own_entry(set_status), primary_entry(set_status)
    if primary is None or primary is own or not _applied(own) or not _applied(primary):
        return None
    return lag_behind(_applied(primary), _applied(own), delay)


def is_too_stale(set_status: Answer) -> bool | None:
    """Return whether the member is too stale to sync, or None while it looks for a sync source.

    A restart makes it forget that it found none.
    """
    if set_status.get("tooStale"):
        return True
    follows = bool(set_status.get("syncSourceHost"))
    return False if follows or MemberRole.of_state(set_status["myState"]) == MemberRole.PRIMARY else None


def _applied(entry: Answer) -> int:
    """Return the second of a member's last applied write; 0 for an arbiter and during an initial sync."""
    return entry["optime"]["ts"].time if "optime" in entry else 0


def role_in_hello(hello: Answer) -> MemberRole:
    if hello.get("msg") == "isdbgrid":
        return MemberRole.ROUTER
    if "setName" not in hello:
        return MemberRole.STARTING if hello.get("isreplicaset") else MemberRole.STANDALONE
    roles = {
        "isWritablePrimary": MemberRole.PRIMARY,
        "secondary": MemberRole.SECONDARY,
        "arbiterOnly": MemberRole.ARBITER,
    }
    return next((role for flag, role in roles.items() if hello.get(flag)), MemberRole.RECOVERING)
