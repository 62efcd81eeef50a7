"""The server's own limits and its allocator's settings, which depend on its series and its memory."""

import re
from typing import Any

from provisioning.domain import limits
from provisioning.domain.sizes import MEGABYTE
from provisioning.domain.versions import Series

FIRST_WITH_NEW_ALLOCATOR = Series(8, 0)
# MongoDB may rename an internal parameter in any series, and then does not start with it.
LAST_TESTED = Series(8, 3)
# From this kernel on, 8.0.23 and 8.3.7 refuse to start with the allocator's per-CPU caches.
FIRST_KERNEL_WITHOUT_CPU_CACHES = (6, 19)
# The memory limits above which a sort, group or lookup stage spills to disk.
SPILLING = (
    "internalQueryMaxBlockingSortMemoryUsageBytes",
    "internalDocumentSourceGroupMaxMemoryBytes",
    "internalQuerySlotBasedExecutionHashAggApproxMemoryUseInBytesBeforeSpill",
    "internalQuerySlotBasedExecutionHashLookupApproxMemoryUseInBytesBeforeSpill",
)
RELEASE_RATE = "tcmallocReleaseRate"


def stage_mb(memory_mb: int, is_shared: bool) -> int:
    """Returns the memory that a query stage may use before it spills to disk.

    A dozen sorts at MongoDB's own 100 MB outgrow a small plan. Two of the largest documents always fit.
    """
    return 32 if is_shared else min(100, max(32, memory_mb // 64))


def live_parameters(version: str, memory_mb: int, is_shared: bool) -> dict[str, Any]:
    """Returns the server parameters that a change of plan sets without a restart."""
    series = Series.of(version)
    parameters: dict[str, Any] = {}
    if series >= Series(7, 0):
        # MongoDB's own size is 5% of the host's memory.
        parameters["planCacheSize"] = f"{max(16, memory_mb // 20)}MB"
    if series <= LAST_TESTED:
        parameters |= dict.fromkeys(SPILLING, stage_mb(memory_mb, is_shared) * MEGABYTE)
    if series >= FIRST_WITH_NEW_ALLOCATOR:
        # In bytes a second. Left alone, it never gives back what a large query has freed.
        parameters[RELEASE_RATE] = 10 * MEGABYTE
    return parameters


def server_options(version: str, memory_mb: int, is_shared: bool, descriptors: int) -> dict[str, Any]:
    if not memory_mb:
        return {}
    parameters = live_parameters(version, memory_mb, is_shared)
    if is_shared and Series(7, 0) <= Series.of(version) <= LAST_TESTED:
        # The default lets a few operations run at once, so one sandbox's would make all others queue.
        parameters["storageEngineConcurrencyAdjustmentAlgorithm"] = "fixedConcurrentTransactions"
    connections = {"net.maxIncomingConnections": limits.connection_limit(memory_mb, descriptors)}
    return connections | {f"setParameter.{name}": value for name, value in parameters.items()}


def wants_huge_pages(version: str) -> bool:
    return Series.of(version) >= FIRST_WITH_NEW_ALLOCATOR


def environment(version: str, kernel: str) -> dict[str, str]:
    """Returns mongod's environment variables.

    The newer allocator has per-CPU caches only if glibc leaves restartable sequences to it.
    """
    is_older = tuple(map(int, re.findall(r"\d+", kernel)[:2])) < FIRST_KERNEL_WITHOUT_CPU_CACHES
    has_caches = is_older and Series.of(version) >= FIRST_WITH_NEW_ALLOCATOR
    return {"GLIBC_TUNABLES": "glibc.pthread.rseq=0"} if has_caches else {}
