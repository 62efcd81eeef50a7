"""Folds the members' new profiler entries into shapes in SQL."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

from django.db import transaction
from django.utils.crypto import salted_hmac
from pymongo.errors import PyMongoError

from controlplane.refusals import Refusal
from insights.advice.rules.figures import Figures
from insights.advice.rules.shapes import Shape, query_of
from insights.as_customer import as_customer
from insights.indexes.counters import data_members, namespaces_on
from insights.profiler import selectivity
from insights.profiler.entries import Bookmark, News, newest_bookmark, news_since
from insights.profiler.models import Profiler, SlowShape
from provisioning.drivers.connections import Document, connected
from provisioning.models import Database
from provisioning.runtime import members

MAX_SHAPES = 500
# Part of stored fingerprints, so it never changes.
SALT = "insights.profiler.collecting"
MAX_PLANS, MAX_RECENT = 5, 60
TIMEOUT_SECONDS = 20
_CHANGING = ("totals", "totals_by_plan", "millis", "plans", "recent", "last_at", "comparison")


class _Seen(NamedTuple):
    shape: Shape
    entry: Document
    # None unless its filter was measured.
    is_selective: bool | None


def collect_if_on(database: Database) -> None:
    if profiler := Profiler.objects.filter(database=database).exclude(due_at=None).first():
        profiler.database = database
        collect(profiler)


def collect(profiler: Profiler, skipped: Iterable[str] = ()) -> int:
    """Store new profiler entries and return their number. A silent member keeps its own for next time."""
    database = profiler.database
    news: dict[str, dict[str, News]] = defaultdict(dict)
    for address in {member.address for member in data_members(database)} - set(skipped):
        with suppress(PyMongoError, Refusal):
            with connected(members.endpoint(database.deployment, address)) as client:
                names = namespaces_on(client, database)
            for name in names:
                if found := _news_of(profiler, database.choosing(name), address):
                    news[name][address] = found
    for name, by_member in news.items():
        store(database.choosing(name), by_member)
    return sum(len(found.entries) for by_member in news.values() for found in by_member.values())


def _bookmark_key(database: Database, address: str) -> str:
    return f"{address}/{database.chosen}" if database.chosen else address


def _news_of(profiler: Profiler, database: Database, address: str) -> News | None:
    stored = profiler.bookmarks.get(_bookmark_key(database, address))
    after = Bookmark(*stored) if stored else None
    # Most looks find nothing, and should not cost a login.
    with connected(members.endpoint(database.deployment, address)) as client:
        newest = newest_bookmark(client[database.chosen_namespace])
    if (after or Bookmark()).covers(newest):
        return None if after else News(None, [])
    with as_customer(database, member=address, timeout=TIMEOUT_SECONDS) as db:
        news = news_since(db, after)
        return replace(news, selective=selectivity.measure(database, db, news.entries, news.shapes))


def store(database: Database, news: Mapping[str, News]) -> None:
    with transaction.atomic():
        profiler = Profiler.objects.select_for_update(no_key=True).get(database=database)
        grouped: dict[str, list[_Seen]] = defaultdict(list)
        for address, found in news.items():
            for entry in _unseen(profiler, _bookmark_key(database, address), found):
                if shape := found.shapes.get(record := entry["$recordId"]):
                    grouped[shape.digest].append(_Seen(shape, entry, found.selective.get(record)))
        profiler.save(update_fields=["bookmarks", "lost"])
        if grouped:
            _fold(profiler, database, grouped)


def _unseen(profiler: Profiler, key: str, news: News) -> list[Document]:
    """Return the entries that are not stored yet, and move the bookmark past them."""
    stored, entries = profiler.bookmarks.setdefault(key, Bookmark()), news.entries
    bookmark = Bookmark(*stored)
    if bookmark != (news.after or Bookmark()):
        # A page and the worker have read at the same time.
        entries = [entry for entry in entries if entry["$recordId"] > bookmark.record]
    if entries:
        profiler.lost += max(0, entries[0]["$recordId"] - bookmark.record - 1) if news.after else 0
        profiler.bookmarks[key] = Bookmark.of(entries[-1])
    return entries


def _fold(profiler: Profiler, database: Database, grouped: Mapping[str, list[_Seen]]) -> None:
    own = SlowShape.of(database)
    rows = {row.digest: row for row in own.filter(digest__in=grouped)}
    new = []
    for digest, found in grouped.items():
        found.sort(key=lambda seen: seen.entry["ts"])
        times = dict.fromkeys(("first_at", "last_at"), found[0].entry["ts"])
        row = rows.get(digest) or SlowShape(
            database=database, namespace=database.chosen, digest=digest, shape=found[0].shape.stored, **times
        )
        for seen in found:
            _add(row, seen, profiler.slow_ms)
        if row.totals and not row.pk:
            new.append(row)
    SlowShape.objects.bulk_update(rows.values(), _CHANGING, batch_size=50)
    if SlowShape.objects.bulk_create(new):
        surplus = own.order_by("-millis", "-last_at").values_list("pk", flat=True)[MAX_SHAPES:]
        own.filter(pk__in=list(surplus)).delete()


def _add(row: SlowShape, seen: _Seen, slow_ms: int) -> None:
    shape, entry, plan = seen.shape, seen.entry, seen.entry.get("planSummary", "")[:1000]
    is_counted = "cursorid" in entry and _seen_recently(row, str(entry["cursorid"]))
    is_new = entry["op"] != "getmore" or not is_counted
    is_repeat = is_new and bool(shape.pipeline) and _seen_recently(row, _fingerprint(entry))
    figures = Figures.of(entry, is_new, is_repeat)
    if seen.is_selective is not None:
        figures = replace(figures, measured=1, selective=int(seen.is_selective))
    if figures.millis >= slow_ms:
        _count(row, plan, figures)
    if row.is_comparing and entry["ts"] > row.improved_at:
        row.comparison["after"] = vars(Figures(**row.comparison["after"]) + figures)
    if plan and entry["ts"] >= row.last_at:
        row.plans = [*(other for other in row.plans if other != plan), plan][-MAX_PLANS:]
    row.last_at = max(row.last_at, entry["ts"])


def _count(row: SlowShape, plan: str, figures: Figures) -> None:
    row.totals = vars(Figures(**row.totals) + figures)
    row.millis = row.totals["millis"]
    if plan:
        own = vars(Figures(**row.totals_by_plan.pop(plan, {})) + figures)
        costliest = sorted(row.totals_by_plan.items(), key=lambda pair: -pair[1]["millis"])
        row.totals_by_plan = dict(costliest[: MAX_PLANS - 1]) | {plan: own}


def _seen_recently(row: SlowShape, token: str) -> bool:
    """Return whether the row has seen the token lately, and remember it."""
    if token in row.recent:
        return True
    row.recent = [*row.recent, token][-MAX_RECENT:]
    return False


def _fingerprint(entry: Document) -> str:
    """Return a keyed hash of a pipeline's values, which cannot be searched for them without the key."""
    values = ascii(_undated(query_of(entry).pipeline))
    return salted_hmac(SALT, values, algorithm="sha256").hexdigest()[:12]


def _undated(value: Any) -> Any:
    """Remove the dates from a value.

    A report on "the last week" has another date each time, and can be cached all the same.
    """
    if isinstance(value, Mapping):
        return {name: _undated(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [_undated(inner) for inner in value]
    return None if isinstance(value, datetime) else value
