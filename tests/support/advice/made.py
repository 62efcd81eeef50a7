"""The advisor's inputs, made without a server."""

from datetime import UTC, datetime, timedelta

from insights.advice.rules.additions import additions
from insights.advice.rules.figures import Figures, Slow
from insights.advice.rules.indexes import Collection, Index, Use, keys_of
from insights.advice.rules.removals import Watch, removals
from insights.advice.rules.shapes import shape_of

NOW = datetime(2026, 3, 1, tzinfo=UTC)
WEEK = 7 * 86400
WASTEFUL = Figures(count=10, millis=1000, documents_examined=10_000, returned=10, wasteful=10, selective=10)
BUSY = Use(5, NOW - timedelta(days=30), NOW)


def ago(**span):
    return NOW - timedelta(**span)


def entry(op="query", **command):
    return {"op": op, "ns": "shop.orders", "command": command, "millis": 5}


def find(condition, sort=None, figures=WASTEFUL, plans=("COLLSCAN",), last_at=NOW, **more):
    return Slow(shape_of(entry(find="orders", filter=condition, sort=sort, **more)), figures, last_at, plans)


def aggregate(*stages, figures=WASTEFUL):
    shape = shape_of(entry("command", aggregate="orders", pipeline=list(stages)))
    return Slow(shape, figures, NOW, ("COLLSCAN",))


def index(keys, name="", use=BUSY, is_building=False, size=0, **options):
    name = name or "_".join(f"{field}_{way}" for field, way in keys.items())
    return Index(name, keys_of(keys), use, options, size, is_building)


def orders(*indexes, **fields):
    return {
        "orders": Collection("orders", (index({"_id": 1}, "_id_", Use(0, ago(days=30))), *indexes), **fields)
    }


def to_add(collections, *shapes):
    return [list(addition.keys) for addition in additions(collections, shapes)]


def to_drop(collections, *shapes, **watch):
    return {
        removal.index.name: removal for removal in removals(collections, shapes, Watch(NOW, WEEK, **watch))
    }
