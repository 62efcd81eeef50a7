"""Watches a migration's source for a day after the cutover, since nothing copies a write there."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import msgspec
from django.db import transaction
from django.db.models import Q
from django.utils import timezone
from django.views.decorators.debug import sensitive_variables

from controlplane.accounts.events import record_event
from controlplane.accounts.models import User
from controlplane.refusals import NotFound, Refusal
from provisioning.imports import following
from provisioning.imports.jobs.types import SourceWrites, WritesArgs
from provisioning.imports.questions import ask_source
from provisioning.models import Database, SourceWatch

DURATION = timedelta(hours=24)
TICK_SECONDS = 15
# So that a source which hangs delays no other.
AT_ONCE = 4
MAX_COLLECTIONS = 50


@sensitive_variables()
def begin(
    database: Database,
    databases: Sequence[str],
    position: int,
    *,
    uri: str = "",
    by_operator: bool = False,
    source: Database | None = None,
) -> None:
    """Starts to watch for writes after `position`. Call it in the cutover's transaction."""
    if not position:
        return  # A standalone has no change stream to watch.
    fields = {"uri": uri, "by_operator": by_operator, "source": source, "databases": list(databases)}
    fields |= {"position": position, "ends_at": timezone.now() + DURATION}
    SourceWatch.objects.get_or_create(fields, database=database)


def of(database: Database) -> SourceWatch:
    if watch := SourceWatch.objects.filter(database=database).defer("uri").first():
        return watch
    raise NotFound("not_watched", f"No source of {database} is being watched. A watch ends after 24 hours.")


@transaction.atomic
def end(database: Database, actor: User | None = None) -> None:
    if SourceWatch.objects.filter(database=database).delete()[0]:
        message = f"Stopped watching the source of {database}, and erased its login."
        record_event(database, "migration.watch_ended", message, actor)


@sensitive_variables()
def check_all() -> None:
    is_over = Q(ends_at__lte=timezone.now()) | Q(source__deleted_at__isnull=False)
    for watch in SourceWatch.objects.filter(is_over).select_related("database").defer("uri"):
        end(watch.database)
    running = Q(source=None) | Q(source__in=Database.objects.ready())
    watches = list(SourceWatch.objects.filter(running).select_related("database", "source__deployment"))
    asked = [
        WritesArgs(following.origin(each.uri, each.by_operator, each.source), each.databases, each.position)
        for each in watches
    ]
    with ThreadPoolExecutor(AT_ONCE) as pool:
        for watch, found in zip(watches, pool.map(_look, asked), strict=True):
            _record(watch, found)


@sensitive_variables()
def _look(args: WritesArgs) -> SourceWrites | Refusal:
    try:
        return msgspec.convert(ask_source("source_writes", args), SourceWrites)
    except Refusal as refusal:
        return refusal


@transaction.atomic
def _record(watch: SourceWatch, found: SourceWrites | Refusal) -> None:
    # Never `save`, which would bring back a watch that was ended meanwhile.
    row, now = SourceWatch.objects.filter(pk=watch.pk), timezone.now()
    if isinstance(found, Refusal):
        row.update(trouble=str(found))
    elif row.update(position=found.position, checked_at=now, trouble="") and found.written:
        latest = sorted((watch.writes | found.written).items(), key=lambda pair: pair[1])
        watch.writes = dict(latest[-MAX_COLLECTIONS:])
        row.update(writes=watch.writes, noticed_at=now)
        if not watch.noticed_at:
            record_event(watch.database, "migration.source_written", watch.sentence)
