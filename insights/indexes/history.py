"""Adds the members' counts of index use to those in SQL."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone

from insights.advice.rules.indexes import Use
from insights.indexes.counters import Counter
from insights.indexes.models import IndexCount, IndexUse
from provisioning.models import Database

COUNT_EVERY = timedelta(hours=6)
# Members that are restarted on purpose are counted first, and restart within this time.
RESTART_WITHIN = timedelta(minutes=15)
_CHANGING = ("count", "counters", "last_at", "is_hidden", "switched_at")

Key = tuple[str, str]


@transaction.atomic
def record(
    database: Database, primary: str, by_member: Mapping[str, Sequence[Counter]], collections: Collection[str]
) -> dict[Key, Use]:
    """Store the members' counts and return each index's use. The primary says which exist and are hidden."""
    now = timezone.now()
    # The row is also the lock, so that two readers do not add the same uses twice.
    schedule, _ = IndexCount.objects.select_for_update(no_key=True).get_or_create(
        {"due_at": now + COUNT_EVERY}, database=database
    )
    stored = IndexUse.objects.filter(database=database, namespace=database.chosen, collection__in=collections)
    rows = {(row.collection, row.digest): row for row in stored}
    counted = {address: {c.key: c for c in counters} for address, counters in by_member.items()}
    new, changed, uses = [], [], {}
    for key, leading in counted[primary].items():
        if leading.is_building:
            continue
        counters = {address: found[key] for address, found in counted.items() if key in found}
        if not (row := rows.pop(key, None)):
            # No application uses a migration's target before the cutover.
            opened_at = now if database.is_migrating else database.cut_over_at
            since = min(now, max(filter(None, [opened_at, *(each.since for each in counters.values())])))
            place = {"database": database, "namespace": database.chosen, "collection": key[0]}
            new.append(row := IndexUse(**place, digest=key[1], since=since))
        _allow_for_lost_uses(row, counters, schedule.counted_at or row.since)
        if _advance(row, counters, bool(leading.spec.get("hidden")), now) and row.pk:
            changed.append(row)
        uses[key] = row.use
    IndexUse.objects.bulk_create([] if database.is_migrating else new)
    IndexUse.objects.bulk_update(changed, _CHANGING, batch_size=100)
    IndexUse.objects.filter(pk__in=[row.pk for row in rows.values()]).delete()
    return uses


def _allow_for_lost_uses(row: IndexUse, counters: Mapping[str, Counter], counted_at: datetime) -> None:
    """Count an index as idle only since a member's crash: it may have been used after the last count."""
    for address, counter in counters.items():
        began_anew = address in row.counters and counter.since.timestamp() > row.counters[address][0]
        if began_anew and counter.since > counted_at + RESTART_WITHIN:
            row.last_at = max(counter.since, row.last_at or counter.since)


def _advance(row: IndexUse, counters: Mapping[str, Counter], is_hidden: bool, now: datetime) -> bool:
    """Add the members' new uses to the row, and return whether it changed."""
    changed = row.is_hidden != is_hidden
    if changed:
        row.is_hidden, row.switched_at = is_hidden, now
    for address, counter in counters.items():
        seen, earlier = [counter.since.timestamp(), counter.count], row.counters.get(address, [0, 0])
        # A slower reader can bring older news.
        if seen > earlier:
            added = counter.count - (earlier[1] if seen[0] == earlier[0] else 0)
            row.count += added
            row.last_at = now if added else row.last_at
            row.counters[address], changed = seen, True
    return changed
