"""Looks at the watches that are due: reads the members, judges, and goes back after a crash."""

import logging
from dataclasses import asdict
from datetime import datetime, timedelta

import msgspec
from django.db import transaction
from django.db.models import Min, QuerySet
from django.utils import timezone

from controlplane.accounts.events import record_event
from controlplane.refusals import Refusal
from controlplane.times.durations import duration
from fleet.campaigns import verdicts
from fleet.models import ChangeWatch, WatchVerdict
from fleet.rules import regressions
from fleet.watches import counters, triggers
from fleet.watches.counters import Measurements, Reading
from provisioning.domain.text import counted, sentence
from provisioning.domain.versions import sort_key
from provisioning.models import PAUSE_STATES, DeploymentState, Member, OperationKind
from provisioning.rolling import going_back
from provisioning.rolling.params import ChangeVersionParams

logger = logging.getLogger(__name__)

LOOKS = 10
SHORTEST_INTERVAL_SECONDS = 1
RETRY_AFTER_ERROR = timedelta(minutes=1)
# How often a crash is looked at again while another version change is under way.
RETRY_GOING_BACK = timedelta(seconds=10)


def _started() -> QuerySet[ChangeWatch]:
    return ChangeWatch.objects.exclude(started_at=None)


def next_due() -> datetime | None:
    return _started().filter(due_at__isnull=False).aggregate(at=Min("due_at"))["at"]


def look_at_due() -> bool:
    """Looks at every watch that is due, crashes first, and returns whether there was one."""
    found = False
    due = _started().select_related("deployment").order_by("-crash", "due_at")
    while watch := due.filter(due_at__lte=timezone.now()).first():
        found = True
        # Booked before the look, so that one that dies is repeated, and no other worker makes it meanwhile.
        claim = ChangeWatch.objects.filter(pk=watch.pk, due_at=watch.due_at)
        if claim.update(due_at=timezone.now() + RETRY_AFTER_ERROR):
            try:
                _look(watch)
            except Exception:
                logger.exception("The watch of operation %s failed; the others go on", watch.pk)
    return found


def _look(seen: ChangeWatch) -> None:
    is_measured = seen.is_watching and not (seen.crash or _why_interrupted(seen))
    readings, is_complete = counters.read(seen.deployment) if is_measured else ({}, False)
    with transaction.atomic():
        rows = ChangeWatch.objects.select_for_update(no_key=True, of=["self"])
        watch, now = rows.select_related("deployment", "operation").get(pk=seen.pk), timezone.now()
        earlier, watch.due_at = watch.verdict, None
        if watch.crash:
            _after_crash(watch, now)
        elif watch.is_watching and (why := _why_interrupted(watch)):
            watch.verdict, watch.summary = WatchVerdict.INTERRUPTED, why
        elif watch.is_watching:
            _compare(watch, readings, is_complete, now)
        if watch.verdict != earlier:
            watch.judged_at, watch.measurements = now, {}
            message = f"After “{watch.operation}”: {watch.get_verdict_display().lower()}. {watch.summary}"
            record_event(watch, "version.judged", message, verdict=watch.verdict)
        watch.save()
        verdicts.wake_campaign_of(watch)


def _why_interrupted(watch: ChangeWatch) -> str:
    if watch.deployment.state != DeploymentState.READY:
        return f"The database was {'paused' if watch.deployment.state in PAUSE_STATES else 'deleted'}."
    if watch.is_superseded or watch.deployment.version != watch.version:
        return f"The database was changed to {watch.deployment.version}."
    return ""


def _compare(watch: ChangeWatch, readings: dict[str, Reading], is_complete: bool, now: datetime) -> None:
    assert watch.started_at
    assert watch.ends_at
    elapsed, wanted = (now - watch.started_at).total_seconds(), triggers.canary_seconds(watch.operation)
    watch.ends_at = max(watch.ends_at, watch.started_at + timedelta(seconds=wanted))
    length = (watch.ends_at - watch.started_at).total_seconds()
    measured = msgspec.convert(watch.measurements, Measurements)
    measured.add(readings, elapsed)
    measured.missed_looks = 0 if is_complete else measured.missed_looks + 1
    watch.measurements = msgspec.to_builtins(measured)

    before = measured.before or regressions.Traffic()
    errors = regressions.errors(before, [traffic for _, traffic in measured.intervals])
    # The caches are cold in the first half. The interval that closes it ends a moment late.
    warm = [traffic for at, traffic in measured.intervals if at > 0.55 * elapsed]
    figures = [*regressions.latencies(before, warm), *filter(None, [errors])]
    worse = [figure.detail for figure in figures if figure.is_worse]
    killed = [f"{member} ran out of memory and was killed." for member in _killed_members(watch)]
    worse += killed
    watch.figures = [asdict(figure) for figure in figures]
    watch.well_at = now if is_complete and not worse else None

    # A cold cache makes nothing fail, so errors need not wait for the end. Latency may yet recover.
    if worse and (elapsed >= length or killed or (errors and errors.is_worse)):
        watch.verdict, watch.summary = WatchVerdict.REGRESSED, " ".join(worse)
    elif elapsed >= length:
        watch.verdict, detail = _verdict_without_regression(watch, measured)
        watch.summary = f"No member crashed in {duration(length)}. {detail}"
    else:
        # A campaign can ask at any look, so the second half of the time so far must hold enough intervals.
        period = max(wanted, elapsed) if wanted else length
        interval = max(period / LOOKS, SHORTEST_INTERVAL_SECONDS)
        seconds = min(elapsed + interval, wanted if elapsed < wanted else length)
        watch.due_at = watch.started_at + timedelta(seconds=seconds)


def _killed_members(watch: ChangeWatch) -> QuerySet[Member]:
    return watch.deployment.members.filter(killed_at__gt=watch.started_at)


def _verdict_without_regression(watch: ChangeWatch, measured: Measurements) -> tuple[WatchVerdict, str]:
    if measured.missed_looks >= regressions.SUSTAINED_INTERVALS:
        return WatchVerdict.NOT_MEASURED, f"A member did not answer the last {measured.missed_looks} checks."
    if ChangeVersionParams.of(watch.operation).repairing:
        return WatchVerdict.NOT_MEASURED, "A change back after a crash has no earlier figures to compare."
    if watch.figures:
        return WatchVerdict.HEALTHY, "Errors and latency are not significantly worse than before."
    if not (measured.before and measured.intervals):
        when = "after" if measured.before else "before"
        return WatchVerdict.NOT_MEASURED, f"The members' counters could not be read {when} the change."
    after = regressions.Traffic.total(traffic for _, traffic in measured.intervals)
    counts = (
        f"{counted(measured.before.operations, 'operation')} before, and {after.operations:,} similar ones"
    )
    return (
        WatchVerdict.TOO_LITTLE_TRAFFIC,
        f"Errors and latency were not compared: there were {counts} after.",
    )


def _after_crash(watch: ChangeWatch, now: datetime) -> None:
    if not watch.revert_id:
        watch.verdict, watch.well_at = WatchVerdict.CRASHED, None
        watch.summary = f"{sentence(watch.crash)} {_go_back(watch, now)}"


def _go_back(watch: ChangeWatch, now: datetime) -> str:
    """Starts the change back if it may, and returns a sentence about that."""
    deployment, params = watch.deployment, ChangeVersionParams.of(watch.operation)
    if why := _why_interrupted(watch):
        return why
    if params.repairing or sort_key(params.version) < sort_key(params.from_version):
        return (
            "This change was itself a downgrade or a revert, so Changeover does not change the version again."
        )
    if deployment.operations.unfinished().filter(kind=OperationKind.CHANGE_VERSION).exists():
        watch.due_at = now + RETRY_GOING_BACK
        return "Another version change is under way."
    try:
        with transaction.atomic():
            watch.revert = going_back.go_back(deployment, watch.crash)
    except Refusal as refusal:
        return f"Changeover could not revert the change. {refusal}"
    return f"Changeover started a change back to {deployment.previous_version}."
