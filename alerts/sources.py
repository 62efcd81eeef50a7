"""Conditions that SQL can list. A subject that its source does not list is healthy."""

from collections.abc import Callable, Collection, Iterator
from datetime import datetime, timedelta
from uuid import UUID

from django.conf import settings
from django.db.models import Exists, OuterRef, Q, prefetch_related_objects

from alerts import stuck
from alerts.inputs import WORKER_STARTED_AT
from alerts.rules.catalogue import RULES, Kind
from alerts.rules.situation import Finding, Found
from controlplane.times.moments import shown
from insights.churn.findings import current_churn
from provisioning.models import Certificate, Host, Member, SourceWatch
from provisioning.recovery import upload_status

Source = Callable[[datetime], Iterator[Found]]
JUST_STARTED = timedelta(minutes=2)
# A write is over in an instant. Its alert stays open for this long.
RECENT_WRITE = timedelta(hours=1)


def _churn(now: datetime) -> Iterator[Found]:
    found = current_churn()
    prefetch_related_objects(found, "database")
    for churn in found:
        finding = Finding(Kind.CONNECTION_CHURN, churn.subject, now, 1, churn.sentence)
        yield churn.database_id, churn.database.team_id, finding


def _silent_hosts(now: datetime) -> Iterator[Found]:
    # While the control plane was away, no host could report.
    extra_hold_seconds = settings.HOST_SILENT_SECONDS if now - WORKER_STARTED_AT < JUST_STARTED else 0
    for host in Host.objects.silent().filter(written_off_at=None):
        assert host.seen_at
        sentence = f"{host} has not reported since {shown(host.seen_at)}."
        yield (
            None,
            None,
            Finding(Kind.HOST_SILENT, host.pk, now, 1, sentence, extra_hold_seconds=extra_hold_seconds),
        )


def _expiring_certificates(now: datetime) -> Iterator[Found]:
    """Yields expiring certificates that are in use, or were uploaded and would be used next."""
    horizon = now + timedelta(days=max(RULES[Kind.CERTIFICATE_EXPIRING].defaults.thresholds.values()))
    usable = Certificate.objects.usable()
    later = usable.filter(
        host=OuterRef("host"), name=OuterRef("name"), activated_at__gt=OuterRef("activated_at")
    )
    is_shown = Exists(Member.objects.filter(certificate=OuterRef("pk"), should_run=True))
    rows = usable.filter(
        is_shown | Q(~Exists(later), is_own=False), expires_at__lte=horizon, host__written_off_at=None
    )
    # The soonest comes last, and is kept.
    soonest = {
        row[0]: row for row in rows.order_by("-expires_at").values_list("host", "host__name", "expires_at")
    }
    for pk, host, expires_at in soonest.values():
        verb = "expires" if expires_at > now else "expired"
        sentence = f"The certificate of {host} {verb} at {shown(expires_at)}."
        days_left = max((expires_at - now) / timedelta(days=1), 0)
        yield None, None, Finding(Kind.CERTIFICATE_EXPIRING, pk, now, days_left, sentence)


def _failing_archive(now: datetime) -> Iterator[Found]:
    if (status := upload_status.read()).failing_since:
        last = (
            f"The last archive is from {shown(status.began_at)}."
            if status.began_at
            else "The backup store has no archive yet."
        )
        yield None, None, Finding(Kind.ARCHIVE_FAILING, "", now, 1, f"{status.error} {last}")


def _written_sources(now: datetime) -> Iterator[Found]:
    written = SourceWatch.objects.filter(noticed_at__gt=now - RECENT_WRITE)
    for watch in written.select_related("database").defer("uri"):
        yield watch.pk, watch.database.team_id, Finding(Kind.SOURCE_WRITTEN, "", now, 1, watch.sentence)


# An app above this one adds its own.
SOURCES: dict[Kind, Source] = {
    Kind.CONNECTION_CHURN: _churn,
    Kind.OPERATION_STUCK: stuck.findings,
    Kind.SOURCE_WRITTEN: _written_sources,
    Kind.HOST_SILENT: _silent_hosts,
    Kind.CERTIFICATE_EXPIRING: _expiring_certificates,
    Kind.ARCHIVE_FAILING: _failing_archive,
}


def findings(now: datetime, active: Collection[tuple[UUID | None, str, str]]) -> Iterator[Found]:
    """Yields every source's findings, and a healthy one for each `active` condition that has gone."""
    for kind, source in SOURCES.items():
        found = list(source(now))
        yield from found
        healthy = RULES[kind].ceiling if RULES[kind].lower_is_worse else 0
        earlier = {(database, subject) for database, of_kind, subject in active if of_kind == kind}
        for database, subject in earlier - {(database, finding.subject) for database, _, finding in found}:
            yield database, None, Finding(kind, subject, now, healthy)
