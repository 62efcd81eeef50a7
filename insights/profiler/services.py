"""The profiler's switch, and its records. The caller has checked the user's role."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from controlplane.accounts.events import record_event
from controlplane.accounts.models import User
from controlplane.pool import QUERY, take_slot
from controlplane.times.durations import exact_duration
from insights.as_customer import require_reachable
from insights.indexes.history import COUNT_EVERY
from insights.indexes.models import IndexCount
from insights.profiler.collector import collect, collect_if_on
from insights.profiler.levels import switch_members
from insights.profiler.models import Profiler, SlowShape
from provisioning.engine import dispatch
from provisioning.models import Database

USUAL_MINUTES, MAX_MINUTES = 60, 7 * 24 * 60
MAX_SLOW_MS = 3_600_000


def profiler_of(database: Database) -> Profiler:
    return Profiler.objects.filter(database=database).first() or Profiler(database=database)


def switch(
    user: User, database: Database, enabled: bool, slow_ms: int | None = None, minutes: int | None = None
) -> Profiler:
    """Change the given profiler settings. On return, every member that answers has been switched."""
    require_reachable(database, "profiler")
    take_slot(database.team_id, QUERY)
    # What was recorded so far is judged by the threshold that it was recorded with.
    collect_if_on(database)
    profiler = _store(user, database, enabled, slow_ms, minutes)
    if profiler.due_at:
        profiler.unreached = switch_members(profiler)
        profiler.save(update_fields=["unreached"])
        collect(profiler, skipped=profiler.unreached)
        transaction.on_commit(lambda: dispatch.send("tend", "sampling", of_app="insights.advice"))
    return profiler


@transaction.atomic
def _store(
    user: User, database: Database, enabled: bool, slow_ms: int | None, minutes: int | None
) -> Profiler:
    now = timezone.now()
    profiler = Profiler.objects.select_for_update(no_key=True).get_or_create(database=database)[0]
    was_on, profiler.database = profiler.enabled, database
    keeps_timer = minutes is None and profiler.until is not None and profiler.until > now
    span = timedelta(minutes=minutes or USUAL_MINUTES)
    profiler.enabled = enabled
    if not (enabled and keeps_timer):
        profiler.until = now + span if enabled else None
    profiler.slow_ms = profiler.slow_ms if slow_ms is None else slow_ms
    if enabled:
        profiler.due_at = profiler.due_at or now
        # That pass also removes old shapes.
        IndexCount.objects.get_or_create({"due_at": now + COUNT_EVERY}, database=database)
        timer = exact_duration(round(span.total_seconds()))
        message = f"Turned the profiler on for {timer}, with a threshold of {profiler.slow_ms:,} ms."
        if keeps_timer:
            message = f"Set the profiler's threshold to {profiler.slow_ms:,} ms."
        record_event(database, "profiler.on", message, user, slow_ms=profiler.slow_ms)
    elif was_on:
        record_event(database, "profiler.off", "Turned the profiler off.", user)
    profiler.save()
    return profiler


def clear(user: User, database: Database) -> None:
    take_slot(database.team_id, QUERY)
    collect_if_on(database)
    with transaction.atomic():
        Profiler.objects.filter(database=database).update(lost=0)
        SlowShape.of(database).delete()
        record_event(database, "profiler.cleared", "Cleared the recorded slow operations.", user)
