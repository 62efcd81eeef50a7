"""Conditions that SQL can list: whatever a source does not name is well."""

from collections.abc import Callable, Collection, Iterator
from datetime import datetime, timedelta
from uuid import UUID

from django.conf import settings
from django.db.models import prefetch_related_objects

from alerts.rules.catalogue import Kind
from alerts.rules.situation import Finding, Found
from alerts.situations import WORKER_STARTED_AT
from insights.churn.findings import current_churn
from provisioning.models import Host
from provisioning.rules.moments import shown

Source = Callable[[datetime], Iterator[Found]]
JUST_STARTED = timedelta(minutes=2)


def _churn(now: datetime) -> Iterator[Found]:
    found = current_churn()
    prefetch_related_objects(found, "database")
    for churn in found:
        finding = Finding(Kind.CONNECTION_CHURN, churn.subject, now, 1, churn.sentence)
        yield churn.database_id, churn.database.team_id, finding


def _silent_hosts(now: datetime) -> Iterator[Found]:
    # While the control plane was away, no host could report.
    patience = settings.HOST_SILENT_SECONDS if now - WORKER_STARTED_AT < JUST_STARTED else 0
    for host in Host.objects.silent().filter(written_off_at=None):
        assert host.seen_at
        sentence = f"{host} has not reported since {shown(host.seen_at)}."
        yield None, None, Finding(Kind.HOST_SILENT, host.pk, now, 1, sentence, patience=patience)


# An app above this one adds its own.
SOURCES: dict[Kind, Source] = {Kind.CONNECTION_CHURN: _churn, Kind.HOST_SILENT: _silent_hosts}


def findings(now: datetime, standing: Collection[tuple[UUID | None, str, str]]) -> Iterator[Found]:
    """`standing` has the database, kind and subject of each condition that is under way."""
    for kind, source in SOURCES.items():
        found = list(source(now))
        yield from found
        earlier = {(database, subject) for database, of_kind, subject in standing if of_kind == kind}
        for database, subject in earlier - {(database, finding.subject) for database, _, finding in found}:
            yield database, None, Finding(kind, subject, now, 0)
