"""Gives a running member another size. Each call does what is safe now, from what it finds."""

from contextlib import suppress

from pymongo.errors import OperationFailure

from provisioning.domain import choices, limits, options, server_parameters, sizes
from provisioning.domain.versions import Series
from provisioning.drivers.cgroups import MEGABYTE
from provisioning.drivers.connections import command
from provisioning.drivers.mongod import Launch, Mongod

RELEASE_BYTES_PER_SECOND = 2.0**30


def resize(mongod: Mongod, launch: Launch) -> str | None:
    """Resize a member and return what it waits for.

    The limit rises before the cache does, and falls after it.
    """
    process, isolation, wanted_mb = mongod.process, mongod.isolation, launch.memory_mb
    if not process:
        return None
    cgroup = isolation.cgroup
    if cgroup and cgroup.holds(process.pid):
        isolation.share(cgroup, launch.size)
    if not (cgroup and cgroup.holds(process.pid) and "memory" in cgroup.folders):
        return _resize_cache(launch)
    if limits.memory_limit_mb(wanted_mb) >= cgroup.memory_limit_mb:
        isolation.fit_memory(wanted_mb)
    else:
        # Beforehand: the older allocator gives back only what is freed from now on.
        _release_freed_memory(launch, True)
    if waiting := _resize_cache(launch) or isolation.fit_memory(wanted_mb):
        return waiting
    _release_freed_memory(launch, False)
    return None


def _resize_cache(launch: Launch) -> str | None:
    endpoint = launch.endpoint
    cache = command(endpoint, {"serverStatus": 1})["wiredTiger"]["cache"]
    present_mb, wanted_mb = int(cache["maximum bytes configured"]) // MEGABYTE, int(launch.cache_gb * 1024)
    used_mb = cache["bytes currently in the cache"] / MEGABYTE
    if (next_mb := sizes.next_cache_mb(present_mb, used_mb, wanted_mb)) != present_mb:
        config = f"cache_size={next_mb}M,{options.eviction_triggers(next_mb)}"
        command(endpoint, {"setParameter": 1, "wiredTigerEngineRuntimeConfig": config})
    if next_mb != wanted_mb:
        return f"its cache still holds {used_mb:,.0f} MB"
    parameter = options.INDEX_BUILD_MB.removeprefix("setParameter.")
    command(endpoint, {"setParameter": 1, parameter: int(launch.options[options.INDEX_BUILD_MB])})
    chosen = choices.flat(launch.spec.options)
    for name, value in server_parameters.live_parameters(
        launch.spec.version, launch.memory_mb, launch.is_shared
    ).items():
        if name != server_parameters.RELEASE_RATE and f"setParameter.{name}" not in chosen:
            command(endpoint, {"setParameter": 1, name: value})
    return None


def _release_freed_memory(launch: Launch, eagerly: bool) -> None:
    """Set how eagerly the allocator frees memory. Left alone, it keeps what a smaller cache frees."""
    if Series.of(launch.spec.version) < server_parameters.FIRST_WITH_NEW_ALLOCATOR:
        name, value = "tcmallocAggressiveMemoryDecommit", 1.0
    else:
        name, value = server_parameters.RELEASE_RATE, RELEASE_BYTES_PER_SECOND
    usual = float(launch.options.get(f"setParameter.{name}", 0))
    # An operator's own build may have another allocator.
    with suppress(OperationFailure):
        command(launch.endpoint, {"setParameter": 1, name: value if eagerly else usual})
