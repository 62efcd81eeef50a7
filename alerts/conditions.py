"""Turns findings into alerts: advances each condition's streak, and fires or resolves."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from datetime import datetime
from functools import cached_property, partial
from itertools import chain
from uuid import UUID

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from alerts import lifecycle, sandboxes, troubles
from alerts.locking import exclusively
from alerts.models import Alert, AlertChannel, Condition, Resolution, RuleSetting
from alerts.rules import availability, backups, measures
from alerts.rules.catalogue import OPERATION_KINDS, RULES, Kind, Severity, Tuning
from alerts.rules.situation import Finding, Found
from alerts.rules.streaks import Streak, Timing, advance
from alerts.situations import situations
from alerts.tunings import Tunings

CHANNEL_FAILING_SECONDS = 60

Write = Callable[[], object]


@dataclass(frozen=True)
class Check:
    """A finding against one of its rule's thresholds: one unique alert."""

    database_id: UUID | None
    team_id: UUID | None
    finding: Finding
    tuning: Tuning
    severity: Severity

    @cached_property
    def key(self) -> str:
        return Alert.key_of(self.database_id, self.finding.kind, self.finding.subject, self.severity)

    @property
    def holds(self) -> bool | None:
        if self.finding.value is None:
            return None
        if RULES[self.finding.kind].crosses(self.finding.value, self.tuning.thresholds[self.severity]):
            return True
        return None if self.finding.partial else False

    @property
    def timing(self) -> Timing:
        hold = self.tuning.hold_seconds + self.finding.patience
        return Timing(hold, self.tuning.clear_seconds, settings.SAMPLE_STALE_SECONDS)

    @property
    def report(self) -> dict[str, object]:
        if not RULES[self.finding.kind].measures:
            return {"summary": self.finding.sentence}
        return {
            "summary": self.finding.sentence,
            "value": round(self.finding.value or 0, 2),
            "threshold": self.tuning.thresholds[self.severity],
        }


def evaluate() -> None:
    """Decides without the lock, which on SQLite holds up every other writer too."""
    standing = _standing()
    if not (writes := list(_Pass(timezone.now(), *standing).writes())):
        return
    with exclusively():
        if (current := _standing()) != standing:
            writes = list(_Pass(timezone.now(), *current).writes())
        for write in writes:
            write()


def _standing() -> tuple[dict[str, Streak], dict[str, Alert]]:
    streaks = {row.key: row.streak for row in Condition.objects.all()}
    return streaks, {alert.key: alert for alert in Alert.objects.open().exclude(kind__in=OPERATION_KINDS)}


class _Pass:
    """One reading of everything, and the writes that it calls for."""

    def __init__(self, now: datetime, streaks: dict[str, Streak], alerts: dict[str, Alert]) -> None:
        self.now = now
        # Entries are taken out as they are checked. What is left has no rule or no subject any more.
        self.streaks, self.alerts = dict(streaks), dict(alerts)
        self.standing = {Alert.parts_of(key) for key in streaks.keys() | alerts.keys()}
        self.advanced: dict[str, Streak | None] = {}
        self.subjects: set[tuple[UUID | None, str, str]] = set()

    def writes(self) -> Iterator[Write]:
        tunings = Tunings(RuleSetting.objects.all())
        for database_id, team_id, finding in chain(
            self._of_databases(), self._of_channels(), troubles.findings(self.now, self.standing)
        ):
            subject, tuning = (
                (database_id, finding.kind, finding.subject),
                tunings.of(database_id, finding.kind),
            )
            # Nearly all of a fleet's findings were well and still are.
            if subject not in self.standing and not _crosses(finding, tuning):
                continue
            self.subjects.add(subject)
            outranked = False
            for severity in tuning.thresholds:
                check = Check(database_id, team_id, finding, tuning, severity)
                streak = self._advance(check)
                yield from self._follow(check, streak, outranked)
                outranked = streak is not None and streak.ripe
        yield from self._leftovers()

    def _of_databases(self) -> Iterator[Found]:
        shared = {}
        for database, seen in situations(self.now):
            for finding in chain(
                availability.findings(seen), measures.findings(seen), backups.findings(seen)
            ):
                yield database.id, database.team_id, finding
                if database.deployment__is_shared and finding.kind == Kind.MEMBER_DOWN:
                    shared[database.deployment_id] = finding
        yield from sandboxes.findings(self.now, shared, {pk for pk, _, _ in self.standing if pk})

    def _of_channels(self) -> Iterator[Found]:
        channels = AlertChannel.objects.live().defer("destination")
        was_failing = [alert.subject for alert in self.alerts.values() if alert.kind == Kind.CHANNEL_FAILING]
        for channel in channels.filter(Q(keeps_failing=True) | Q(pk__in=was_failing)):
            sentence = f"Deliveries to {channel} keep failing. {channel.last_error}"
            value = float(channel.keeps_failing)
            finding = Finding(
                Kind.CHANNEL_FAILING,
                str(channel.pk),
                self.now,
                value,
                sentence,
                patience=CHANNEL_FAILING_SECONDS,
            )
            yield None, channel.team_id, finding

    def _advance(self, check: Check) -> Streak | None:
        before = self.streaks.pop(check.key, None)
        after = (
            advance(before, check.holds, check.finding.at, check.timing) if before or check.holds else None
        )
        if after != before:
            self.advanced[check.key] = after
        return after

    def _follow(self, check: Check, streak: Streak | None, outranked: bool) -> Iterator[Write]:
        alert = self.alerts.pop(check.key, None)
        if alert is None:
            if streak and streak.ripe and check.holds and not outranked:
                yield partial(lifecycle.fire, _new_alert(check, streak))
        elif outranked or streak is None:
            yield partial(lifecycle.resolve, alert, Resolution.ESCALATED if outranked else Resolution.CLEARED)
        elif check.holds and any(getattr(alert, name) != value for name, value in check.report.items()):
            yield partial(Alert.objects.filter(pk=alert.pk).update, **check.report)

    def _leftovers(self) -> Iterator[Write]:
        if changes := self.advanced | dict.fromkeys(self.streaks):
            yield partial(_store, changes)
        for alert in self.alerts.values():
            exists = (alert.database_id, alert.kind, alert.subject) in self.subjects
            yield partial(lifecycle.resolve, alert, Resolution.RULE_CHANGED if exists else Resolution.GONE)


def _store(streaks: dict[str, Streak | None]) -> None:
    """Together, since one cause can hold on thousands of databases."""
    Condition.objects.filter(key__in=[key for key, streak in streaks.items() if not streak]).delete()
    Condition.objects.bulk_create(
        (Condition(key, **vars(streak)) for key, streak in streaks.items() if streak),
        batch_size=1000,
        update_conflicts=True,
        unique_fields=["key"],
        update_fields=[field.name for field in fields(Streak)],
    )


def _crosses(finding: Finding, tuning: Tuning) -> bool:
    value, rule = finding.value, RULES[finding.kind]
    return value is not None and any(rule.crosses(value, limit) for limit in tuning.thresholds.values())


def _new_alert(check: Check, streak: Streak) -> Alert:
    return Alert(
        key=check.key,
        team_id=check.team_id,
        database_id=check.database_id,
        kind=check.finding.kind,
        subject=check.finding.subject,
        severity=check.severity,
        since=streak.since,
        **check.report,
    )
