"""Sandboxes' names, what counts towards a quota, and when another shared deployment is needed."""

import re
import secrets
from collections.abc import Mapping
from typing import Any

from controlplane.refusals import Conflict
from provisioning.domain.text import megabytes, some

# The name of a shared deployment's own database, which holds no data.
SHARED_NAMESPACE = "shared"
VERSION_IS_THE_OPERATORS = (
    "A sandbox shares its server with others, so only an operator can change or restart that server. "
    "For another version or plan, clone the sandbox."
)


def new_namespace() -> str:
    """Returns a random database name. The shared server's log shows it, so it must not name the owner."""
    return f"sandbox_{secrets.token_hex(8)}"


def is_sandbox_namespace(name: str) -> bool:
    return bool(re.fullmatch(r"sandbox_[0-9a-f]{16}", name))


def counted_bytes(stats: Mapping[str, Any]) -> int:
    """Returns the bytes of `dbStats` that count towards a quota.

    Files do not shrink, so documents count at their own size, which a delete frees.
    """
    return int(stats.get("dataSize", 0) + stats.get("indexSize", 0))


def too_large(quota_bytes: int) -> Conflict:
    cause = f"The data and its indexes do not fit in a sandbox's quota of {megabytes(quota_bytes)}."
    return Conflict("over_quota", f"{cause} Choose a dedicated plan.", field="plan")


def more_than_one(names: list[str]) -> Conflict:
    cause = f"A sandbox is one MongoDB database, and this data has {len(names):,}: {some(names, 5)}."
    return Conflict("several_databases", f"{cause} Choose a dedicated plan.", field="plan")


def is_running_out(free_places: int, places_each: int) -> bool:
    """Whether to open another shared deployment now, so that no sandbox waits for a server to start."""
    return free_places <= places_each // 10
