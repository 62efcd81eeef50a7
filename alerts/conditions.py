"""Turns findings into alerts: advances each condition's streak, and fires or resolves."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, fields
from datetime import datetime
from functools import cached_property
from itertools import chain
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from alerts import lifecycle, sandboxes, sources
from alerts.inputs import situations
from alerts.locks import exclusively
from alerts.models import Alert, AlertChannel, Condition, Resolution, RuleSetting
from alerts.rules import availability, backups, measures, resources
from alerts.rules.audiences import SIDES, Audience, by_audience
from alerts.rules.catalogue import OPERATION_KINDS, RULES, Kind, Severity, Tuning
from alerts.rules.situation import Finding, Found
from alerts.rules.streaks import Streak, Timing, advance
from alerts.tunings import Tunings
from provisioning.models import PAUSE_STATES, Database

CHANNEL_FAILING_SECONDS = 60

# A database's id, a kind and a subject.
Subject = tuple[UUID | None, str, str]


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
        hold = self.tuning.hold_seconds + self.finding.extra_hold_seconds
        return Timing(hold, self.tuning.clear_seconds, settings.SAMPLE_STALE_SECONDS)

    @property
    def report(self) -> dict[str, object]:
        report: dict[str, object] = {
            "summary": self.finding.sentence,
            "operation_id": self.finding.operation_id,
        }
        if not RULES[self.finding.kind].measures:
            return report
        return report | {
            "value": round(self.finding.value or 0, 2),
            "threshold": self.tuning.thresholds[self.severity],
        }


@dataclass(frozen=True)
class Fire:
    fields: dict[str, Any]

    def apply(self, audience: Audience) -> None:
        lifecycle.fire(Alert(audience=audience, **self.fields))


@dataclass(frozen=True)
class Update:
    alert: Alert
    report: dict[str, object]

    def apply(self, audience: Audience) -> None:
        for row in lifecycle.rows_for(self.alert, audience):
            Alert.objects.filter(pk=row.pk).update(**self.report)


@dataclass(frozen=True)
class Resolve:
    alert: Alert
    resolution: Resolution

    def apply(self, audience: Audience) -> None:
        for row in lifecycle.rows_for(self.alert, audience):
            lifecycle.resolve(row, self.resolution)


Change = Fire | Update | Resolve
# By side and key.
Streaks = dict[tuple[Audience, str], Streak]
Alerts = dict[tuple[Audience, str], Alert]


def evaluate() -> None:
    """Evaluates every rule. It locks only to write, since on SQLite the lock blocks all other writers."""
    stored = _stored_state()
    decided = _Evaluation(timezone.now(), *stored)
    if not (decided.changes or decided.advanced):
        return
    with exclusively():
        if (current := _stored_state()) != stored:
            decided = _Evaluation(timezone.now(), *current)
        decided.write()


def _stored_state() -> tuple[Streaks, Alerts]:
    streaks: Streaks = {}
    for row in Condition.objects.all():
        side, _, key = row.key.partition(":")
        streaks[Audience(side), key] = row.streak
    alerts = Alert.objects.open().exclude(kind__in=OPERATION_KINDS)
    return streaks, {(side, alert.key): alert for alert in alerts for side in Audience(alert.audience).sides}


class _Evaluation:
    """One reading of everything, judged by each side's tuning, and the changes that it calls for."""

    def __init__(self, now: datetime, streaks: Streaks, alerts: Alerts) -> None:
        self.now = now
        # Entries are taken out as they are checked. What is left has no rule or no subject any more.
        self.streaks, self.alerts = dict(streaks), dict(alerts)
        self.active = {Alert.parts_of(key) for _, key in streaks.keys() | alerts.keys()}
        self.advanced: dict[tuple[Audience, str], Streak | None] = {}
        self.changes: dict[str, dict[Audience, Change]] = defaultdict(dict)
        self.subjects: set[Subject] = set()
        tunings = Tunings(RuleSetting.objects.all())
        for found in chain(self._of_databases(), self._of_channels(), sources.findings(now, self.active)):
            self._evaluate(found, tunings)
        self._close_leftovers()

    def write(self) -> None:
        changes = [pair for by_side in self.changes.values() for pair in by_audience(by_side).items()]
        # A warning's incident stays open for a critical alert only if that has fired before it resolves.
        for audience, change in sorted(changes, key=lambda pair: isinstance(pair[1], Resolve)):
            change.apply(audience)
        _store({f"{side}:{key}": streak for (side, key), streak in self.advanced.items()})

    def _of_databases(self) -> Iterator[Found]:
        shared = {}
        for database, seen in situations(self.now):
            for finding in chain(
                availability.findings(seen),
                measures.findings(seen),
                backups.findings(seen),
                resources.findings(seen),
            ):
                yield database.id, database.team_id, finding
                # A set's comes after its members', and says whether its sandboxes are down.
                if database.deployment__is_shared and finding.kind in (Kind.MEMBER_DOWN, Kind.NO_PRIMARY):
                    shared[database.deployment_id] = finding
        yield from sandboxes.findings(self.now, shared, {pk for pk, _, _ in self.active if pk})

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
                extra_hold_seconds=CHANNEL_FAILING_SECONDS,
            )
            yield None, channel.team_id, finding

    def _evaluate(self, found: Found, tunings: Tunings) -> None:
        database_id, team_id, finding = found
        subject, by_side = (database_id, finding.kind, finding.subject), tunings.of(database_id, finding.kind)
        # Nearly all of a fleet's findings were well and still are.
        if subject not in self.active and not _crosses(finding, by_side):
            return
        self.subjects.add(subject)
        for side in SIDES:
            outranked = False
            for severity in by_side[side].thresholds:
                check = Check(database_id, team_id, finding, by_side[side], severity)
                streak = self._advance(side, check)
                if change := _change(self.alerts.pop((side, check.key), None), check, streak, outranked):
                    self.changes[check.key][side] = change
                outranked = streak is not None and streak.ripe

    def _advance(self, side: Audience, check: Check) -> Streak | None:
        before = self.streaks.pop((side, check.key), None)
        after = (
            advance(before, check.holds, check.finding.at, check.timing) if before or check.holds else None
        )
        if after != before:
            self.advanced[side, check.key] = after
        return after

    def _close_leftovers(self) -> None:
        self.advanced |= dict.fromkeys(self.streaks)
        theirs = Database.objects.filter(pk__in={alert.database_id for alert in self.alerts.values()})
        paused = set(theirs.filter(deployment__state__in=PAUSE_STATES).values_list("pk", flat=True))
        for (side, key), alert in self.alerts.items():
            gone = Resolution.PAUSED if alert.database_id in paused else Resolution.GONE
            exists = (alert.database_id, alert.kind, alert.subject) in self.subjects
            self.changes[key][side] = Resolve(alert, Resolution.RULE_CHANGED if exists else gone)


def _change(alert: Alert | None, check: Check, streak: Streak | None, outranked: bool) -> Change | None:
    if alert is None:
        if streak and streak.ripe and check.holds and not outranked:
            return Fire(_fields(check, streak))
    elif outranked or streak is None:
        return Resolve(alert, Resolution.ESCALATED if outranked else Resolution.CLEARED)
    elif check.holds and any(getattr(alert, name) != value for name, value in check.report.items()):
        return Update(alert, check.report)
    return None


def _store(streaks: dict[str, Streak | None]) -> None:
    """Saves the streaks in bulk, since one cause can affect thousands of databases."""
    Condition.objects.filter(key__in=[key for key, streak in streaks.items() if not streak]).delete()
    Condition.objects.bulk_create(
        (Condition(key, **vars(streak)) for key, streak in streaks.items() if streak),
        batch_size=1000,
        update_conflicts=True,
        unique_fields=["key"],
        update_fields=[field.name for field in fields(Streak)],
    )


def _crosses(finding: Finding, by_side: dict[Audience, Tuning]) -> bool:
    if (value := finding.value) is None:
        return False
    rule = RULES[finding.kind]
    return any(
        rule.crosses(value, limit) for tuning in by_side.values() for limit in tuning.thresholds.values()
    )


def _fields(check: Check, streak: Streak) -> dict[str, Any]:
    return {
        "key": check.key,
        "team_id": check.team_id,
        "database_id": check.database_id,
        "kind": check.finding.kind,
        "subject": check.finding.subject,
        "severity": check.severity,
        "since": streak.since,
        **check.report,
    }
