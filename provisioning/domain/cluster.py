"""A sharded cluster's parts: a replica set of config servers, one for each shard, and the routers."""

from collections.abc import Iterable, Sequence
from uuid import UUID

from controlplane.refusals import Conflict, Refusal
from controlplane.text import bare
from provisioning.domain.layout import MemberConfig

CONFIG, ROUTERS = "config", "routers"
# One serves while the other restarts.
ROUTER_COUNT = 2
MAX_SHARDS = 16
MAX_KEY_FIELDS = 8
MAX_NAME_BYTES = 180
RANGE, HASH = "range", "hash"

# Pairs, since the order of the fields counts and PostgreSQL does not keep that of a JSON object.
ShardKey = list[tuple[str, int | str]]

NOT_OFFERED = {
    "operation": "does not support this.",
    "restore_in_place": "cannot be restored in place. Restore it to a new database.",
    "rehearsal": "cannot rehearse a change. Clone it, and change the clone's version first.",
    "step_down": "has a primary in each shard, and they cannot be stepped down on request. "
    "A restart steps each of them down.",
    "shape": "cannot have a single member added. It grows by adding a shard.",
    "removal": "keeps its plan's number of members in each replica set. An unhealthy member can be resynced.",
    "router": "keeps its routers as they are: they hold no data, and have no priority or vote.",
    "delay": "has no delayed members. To recover from a mistake, restore a backup.",
    "resize": "cannot be resized. Add a shard, or clone it to another plan.",
    "options": "has no server options that you can set. An operator can set some with a restart.",
    "activity": "does not show or kill running operations here. Use $currentOp with localOps on a router.",
    "indexes": "has no index report, advice or builds here. Create and drop indexes with mongosh.",
    "profiler": "has no profiler here, since MongoDB keeps one on each shard. See Logs for slow queries.",
    "member": "is queried through its routers, and not one member at a time.",
}


def not_offered(feature: str, field: str | None = None) -> Conflict:
    return Conflict("not_for_clusters", f"A sharded cluster {NOT_OFFERED[feature]}", field=field)


def shard_name(number: int) -> str:
    return f"shard{number}"


def set_name(deployment_id: UUID, part: str) -> str:
    return "" if part == ROUTERS else f"{part}-{deployment_id.hex[:8]}"


def is_shard(part: str) -> bool:
    return part not in ("", CONFIG, ROUTERS)


def in_order(parts: Iterable[str], descending: bool = False) -> list[str]:
    """Sorts parts in upgrade order: config servers, shards, routers.

    A router must never be newer than a shard, nor a shard than the config servers.
    """
    return sorted(
        set(parts), key=lambda part: (part == ROUTERS, part != CONFIG, len(part), part), reverse=descending
    )


def title_of(part: str) -> str:
    return {CONFIG: "the config servers", ROUTERS: "the routers"}.get(part, part)


def titled(title: str, part: str) -> str:
    """Adds the part, if there is one, to the title of a timeline entry."""
    return f"{title} ({part})" if part else title


def layout(shards: int, confs: Sequence[MemberConfig]) -> dict[str, list[MemberConfig]]:
    sets = [CONFIG, *map(shard_name, range(shards))]
    return {name: list(confs) for name in sets} | {ROUTERS: [MemberConfig()] * ROUTER_COUNT}


def require_layout(shards: int, confs: Sequence[MemberConfig]) -> None:
    if not 1 <= shards <= MAX_SHARDS:
        raise Refusal("invalid_layout", f"A sharded cluster has 1 to {MAX_SHARDS} shards.", field="shards")
    if any(conf.arbiter or conf.delay for conf in confs):
        cause = "The config servers get these members too, and MongoDB allows them no arbiter and no delay."
        raise Refusal("invalid_layout", cause, field="members")


def checked_collection(typed: str) -> str:
    name = bare(typed)
    if (
        not name
        or len(name.encode(errors="replace")) > MAX_NAME_BYTES
        or "$" in name
        or not name.isprintable()
    ):
        cause = f"A collection's name has 1 to {MAX_NAME_BYTES} bytes, and no $ or control character."
        raise Refusal("invalid_collection", cause, field="collection")
    if name.startswith("system."):
        raise Refusal("invalid_collection", f"{name} is reserved by MongoDB.", field="collection")
    return name


def checked_key(typed: Sequence[str], strategy: str) -> ShardKey:
    fields, strategy = [bare(field) for entry in typed for field in entry.split(",")], bare(strategy).lower()
    if strategy not in (RANGE, HASH, "hashed"):
        raise Refusal("invalid_strategy", f"Shard by {RANGE} or by {HASH}.", field="strategy")
    if not 1 <= len(fields) <= MAX_KEY_FIELDS or len(set(fields)) < len(fields):
        raise Refusal("invalid_key", f"A shard key has 1 to {MAX_KEY_FIELDS} different fields.", field="key")
    for field in fields:
        is_path = all(piece and not piece.startswith("$") for piece in field.split("."))
        if not (is_path and field.isprintable()) or set(field) & set("{}:"):
            cause = f"{field[:80]!r} is not a field. Give only names, such as customer or address.zip."
            raise Refusal("invalid_key", cause, field="key")
    if strategy == RANGE:
        return [(field, 1) for field in fields]
    if len(fields) > 1:
        raise Refusal(
            "invalid_key",
            "A hashed shard key has one field here. Choose one, or shard by range.",
            field="key",
        )
    return [(fields[0], "hashed")]


def described(key: ShardKey) -> str:
    kind = HASH if any(order == "hashed" for _, order in key) else RANGE
    return f"{kind} of {', '.join(field for field, _ in key)}"
