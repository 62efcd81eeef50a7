"""mongod's configuration: what Changeover sets, and what an operator may add."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from controlplane.refusals import Refusal
from provisioning.domain.versions import Series, sort_key

MAX_OPTIONS = 100
CACHE = "storage.wiredTiger.engineConfig.cacheSizeGB"
SMALLEST_CACHE_GB = 0.25
ENGINE_CONFIG = "storage.wiredTiger.engineConfig.configString"
# A write has to fit into the unwritten part of the cache several times: the document, its oplog entry, the
# old version. WiredTiger's own fifth of a small cache refuses a document of 16 MB.
UNWRITTEN_MB = 128
INDEX_BUILD_MB = "setParameter.maxIndexBuildMemoryUsageMegabytes"
# CVE-2025-14847: zlib leaks the server's memory to anyone who can connect. Later series have the fix.
ZLIB_FIXED_IN = ("6.0.27", "7.0.28", "8.0.17", "8.2.3")
_NAME = re.compile(r"[A-Za-z]\w{0,80}(\.[A-Za-z]\w{0,80}){1,5}", re.ASCII)
# Changeover finds, reaches and protects a member through these.
RESERVED = (
    "net.bindIp",
    "net.bindIpAll",
    "net.port",
    "net.ssl",
    "net.tls",
    "net.unixDomainSocket",
    "processManagement",
    "replication.replSet",
    "replication.replSetName",
    "security.authorization",
    "security.clusterAuthMode",
    "security.keyFile",
    "security.transitionToAuth",
    "setParameter.enableLocalhostAuthBypass",
    # Without this log line, a client that connects without TLS cannot be detected.
    "setParameter.disableNonSSLConnectionLogging",
    "setParameter.disableNonTLSConnectionLogging",
    "sharding",
    "storage.dbPath",
    "systemLog.destination",
    "systemLog.logAppend",
    "systemLog.path",
)


def checked_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Validates an operator's options. Whether mongod knows them is left to a trial start."""
    if len(options) > MAX_OPTIONS:
        raise Refusal("invalid_options", f"At most {MAX_OPTIONS} options can be set.", field="options")
    for name, value in options.items():
        if fault := _fault(name, value, options):
            raise Refusal("invalid_options", f"{name[:100]!r} {fault}.", field="options")
    return dict(options)


def _fault(name: str, value: Any, options: Mapping[str, Any]) -> str | None:
    if not _NAME.fullmatch(name) or not isinstance(value, str | int | float):
        return 'must be a dotted name with a plain value, such as "net.maxIncomingConnections": 500'
    if any(_within(name, reserved) or _within(reserved, name) for reserved in RESERVED):
        return "is set by Changeover itself"
    if any(other != name and _within(other, name) for other in (*options, *defaults(0, True))):
        return "is a section, not an option"
    return None


def _within(name: str, section: str) -> bool:
    return f"{name}.".startswith(f"{section}.")


def defaults(memory_mb: int, replicated: bool) -> dict[str, Any]:
    options = {
        # mongod's own rule, applied to the plan's memory and not the host's.
        CACHE: max(SMALLEST_CACHE_GB, (memory_mb - 1024) / 2048),
        # Three builds run at once, and at the usual 200 MB each they outgrow 1 GB. mongod's least is 50.
        INDEX_BUILD_MB: min(200, max(50, memory_mb // 20)),
        # The default 15 s wait after a signal saves no cursor. A rolling restart drains the member first.
        "setParameter.shutdownTimeoutMillisForSignaledShutdown": 0,
    }
    # The default is a twentieth of the host's free disk, for each member.
    return options | ({"replication.oplogSizeMB": max(1024, memory_mb)} if replicated else {})


def workarounds(version: str) -> dict[str, Any]:
    """Returns the options that a release with a known vulnerability must run with, whatever is chosen."""
    fix = next((fix for fix in ZLIB_FIXED_IN if Series.of(fix) >= Series.of(version)), None)
    leaks = fix and sort_key(version) < sort_key(fix)
    return {"net.compression.compressors": "snappy,zstd"} if leaks else {}


def of_router(options: Mapping[str, Any]) -> dict[str, Any]:
    """Returns mongos's options. It refuses most of mongod's, so only the `net.` ones are passed on."""
    return {name: value for name, value in options.items() if name.startswith("net.")} | {
        # For this long a signalled router finishes its work, and tells drivers to turn to the other.
        "setParameter.mongosShutdownTimeoutMillisForSignaledShutdown": 1000,
        # A user that was dropped through the other router would otherwise work here for 30 s more.
        "setParameter.userCacheInvalidationIntervalSecs": 2,
    }


def fitted(options: Mapping[str, Any], memory_mb: int) -> dict[str, Any]:
    """Returns the options with eviction triggers added, and the cache capped at half of the memory.

    With a larger cache, the kernel would kill the member as it fills.
    """
    fitting, largest = dict(options), max(SMALLEST_CACHE_GB, memory_mb / 2048)
    # A cache size that is not a number is left for a trial start to refuse.
    with suppress(ValueError):
        if memory_mb and float(options[CACHE]) > largest:
            fitting[CACHE] = largest
        # Of two values for one setting, WiredTiger takes the later.
        ours = eviction_triggers(float(fitting[CACHE]) * 1024)
        fitting[ENGINE_CONFIG] = f"{ours},{options.get(ENGINE_CONFIG, '')}".rstrip(",")
    return fitting


def eviction_triggers(cache_mb: float) -> str:
    """Returns WiredTiger's eviction triggers, in percent of the cache and never below its defaults."""
    share = math.ceil(100 * UNWRITTEN_MB / max(cache_mb, SMALLEST_CACHE_GB * 1024))
    return f"eviction_dirty_trigger={max(20, share)},eviction_updates_trigger={max(10, share)}"


def nested(options: Mapping[str, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for name, value in options.items():
        *sections, leaf = name.split(".")
        branch = tree
        for section in sections:
            branch = branch.setdefault(section, {})
        branch[leaf] = value
    return tree
