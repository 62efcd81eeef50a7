"""Gathers what the advisor needs, and asks it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from controlplane.pool import QUERY, take_slot
from insights.advice.rules import notes
from insights.advice.rules.additions import Addition, additions
from insights.advice.rules.figures import Slow
from insights.advice.rules.indexes import Collection
from insights.advice.rules.needs import needs_of
from insights.advice.rules.removals import Removal, Watch, covers, removals
from insights.advice.traffic import cache_bytes, traffic_of
from insights.as_customer import require_reachable
from insights.indexes.survey import Survey, survey, survey_of, with_arrays
from insights.profiler.collector import collect_if_on
from insights.profiler.models import KEEP_SHAPES, SlowShape
from provisioning.models import Database


@dataclass(frozen=True)
class Advice:
    survey: Survey
    add: list[Addition]
    unhide: list[Addition]
    drop: list[Removal]
    warnings: list[notes.Note]
    notes: list[notes.Note]
    watch_seconds: float


def recorded(database: Database) -> QuerySet[SlowShape]:
    rows = SlowShape.of(database).filter(last_at__gte=timezone.now() - KEEP_SHAPES)
    return rows.order_by("-millis", "digest")


def advise(
    database: Database, watch_seconds: float | None = None, collection: str = "", slow_only: bool = False
) -> Advice:
    """Collect the profilers' entries and return fresh advice.

    `slow_only` skips collections without shapes.
    """
    require_reachable(database, "profiler" if slow_only else "indexes")
    take_slot(database.team_id, QUERY)
    collect_if_on(database)
    shapes = [row.slow for row in recorded(database)]
    busy = {name for slow in shapes for name in (slow.shape.collection, *dict(slow.shape.joins))}
    if collection:
        found = survey_of(database, collection)
    else:
        found = survey(database, busy if slow_only else None, first=busy)
    collections = collections_for(database, found, shapes)
    # No application reads from a delayed member, which may not even know the pages' user yet.
    delayed = {member.address for member in database.deployment.members.all() if member.conf.delay}
    seconds = settings.UNUSED_INDEX_SECONDS if watch_seconds is None else watch_seconds
    watch = Watch(timezone.now(), seconds, is_complete=set(found.uncounted) <= delayed)
    wanted = additions(collections, shapes)
    about = [slow for slow in shapes if not collection or slow.shape.collection in collections]
    return Advice(
        found,
        add=[addition for addition in wanted if not addition.hidden],
        unhide=[addition for addition in wanted if addition.hidden],
        drop=removals(collections, shapes, watch),
        warnings=list(notes.warnings(list(collections.values()), cache_bytes(database), database.is_sandbox)),
        notes=list(notes.beyond_indexes(collections, about, traffic_of(database))),
        watch_seconds=seconds,
    )


def collections_for(database: Database, found: Survey, shapes: Sequence[Slow]) -> dict[str, Collection]:
    """Return the surveyed collections, with their array paths filled in where advice depends on them."""
    paths: dict[str, set[str]] = defaultdict(set)
    for slow in shapes:
        for need in needs_of(slow, found.collections):
            paths[need.collection] |= need.fields
    for name, collection in found.collections.items():
        for wider in collection.indexes if not collection.is_time_series else ():
            if any(index is not wider and covers(wider, index, collection) for index in collection.indexes):
                paths[name] |= set(wider.fields)
    return with_arrays(database, paths, found)
