"""Keeps an operation's estimate, and describes it for the pages and the API.

The worker stores it with the operation, so reading it takes no query, and every reader sees the same bar.
"""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum

import msgspec
from django.db import DatabaseError
from msgspec import structs

from controlplane.times.durations import duration
from provisioning.domain import estimates
from provisioning.domain.estimates import Entry, Estimate, Expected
from provisioning.engine import workflows
from provisioning.engine.memory import Memory
from provisioning.engine.run import Run
from provisioning.models import Operation, OperationKind, OperationState

logger = logging.getLogger(__name__)

RENEW_SECONDS = 0.5
# The time left counts down for this long after an estimate. A step that blocks for longer is gaining none.
COUNTDOWN_SECONDS = 2
# An older estimate is of a step that blocks, or of a worker that is gone.
STALE_SECONDS = 30


class Basis(StrEnum):
    """Why there is a time left, or why there is none."""

    ESTIMATED = "estimated"
    AT_LEAST = "at_least"
    UNKNOWN = "unknown"
    QUEUED = "queued"
    PAUSED = "paused"
    AWAITING_APPROVAL = "awaiting_approval"
    ROLLING_BACK = "rolling_back"
    ENDED = "ended"


WORDS = {
    Basis.ESTIMATED: "About {} left",
    Basis.AT_LEAST: "At least {} left",
    Basis.UNKNOWN: "No estimate yet",
    Basis.QUEUED: "Not started yet",
    Basis.PAUSED: "Paused until someone resumes it",
    Basis.AWAITING_APPROVAL: "Waiting for someone to approve",
    Basis.ROLLING_BACK: "Rolling back, with no estimate",
    Basis.ENDED: "Ended",
}


@dataclass(frozen=True)
class Outlook:
    """An estimate as it is shown."""

    basis: Basis
    fraction: float
    seconds_left: int | None
    text: str

    @property
    def percent(self) -> int:
        return round(self.fraction * 100)


def outlook(operation: Operation) -> Outlook:
    estimate = _stored(operation)
    basis, age = _basis(operation, estimate), min(max(0, time.time() - estimate.at), COUNTDOWN_SECONDS)
    fraction = 1 if operation.state == OperationState.SUCCEEDED else round(estimate.fraction, 3)
    if basis in (Basis.ESTIMATED, Basis.AT_LEAST):
        left = max(1, (estimate.seconds_left or 0) - age)
        return Outlook(basis, fraction, round(left), WORDS[basis].format(duration(estimates.rounded(left))))
    if basis == Basis.AWAITING_APPROVAL:
        return Outlook(basis, fraction, None, f"{WORDS[basis]} “{operation.asks}”")
    if (
        basis == Basis.ROLLING_BACK
        and operation.cancel_requested
        and not Memory.of(operation).is_rolling_back
    ):
        return Outlook(basis, fraction, None, "Cancelling, with no estimate")
    return Outlook(basis, fraction, None, WORDS[basis])


def _basis(operation: Operation, estimate: Estimate) -> Basis:
    if operation.state != OperationState.RUNNING:
        return Basis.ENDED if operation.is_finished else Basis(operation.state)
    if operation.can_approve:
        return Basis.AWAITING_APPROVAL
    if _is_going_back(operation, Memory.of(operation)):
        return Basis.ROLLING_BACK
    if estimate.seconds_left is None or time.time() - estimate.at > STALE_SECONDS:
        return Basis.UNKNOWN
    return Basis.AT_LEAST if estimate.is_minimum else Basis.ESTIMATED


def _is_going_back(operation: Operation, memory: Memory) -> bool:
    return operation.cancel_requested or memory.is_rolling_back or memory.is_undoing


def _stored(operation: Operation) -> Estimate:
    return msgspec.convert(operation.estimate or {}, Estimate, str_keys=True)


def _store(run: Run, estimate: Estimate) -> None:
    run.operation.estimate = msgspec.to_builtins(estimate, str_keys=True)
    run.lease.row.update(estimate=run.operation.estimate)


@contextmanager
def optional(run: Run) -> Iterator[None]:
    """Logs a fault in the estimate, which must not fail the operation."""
    try:
        yield
    except DatabaseError:
        raise
    except Exception:
        logger.exception("No estimate for operation %s", run.operation.pk)


def expect(run: Run, forecast: Sequence[Expected]) -> None:
    """Sets the operation's outline, for a workflow that knows its steps better than an earlier one does."""
    outline = estimates.calibrated(forecast, _earlier_outline(run.operation))
    _store(run, structs.replace(_stored(run.operation), outline=outline))


def renew(run: Run, is_asking: bool = False) -> None:
    """Stores a new estimate if one is due. An operation that ends at once never needs one."""
    operation, last, now = run.operation, _stored(run.operation), time.time()
    if is_asking and run.line and run.line.pk not in last.held:
        last = structs.replace(last, held=[*last.held, run.line.pk])
    elif abs(now - (last.at or (operation.started_at or operation.created_at).timestamp())) < RENEW_SECONDS:
        return
    if _is_going_back(operation, run.memory):
        return
    if last.outline is None:
        last = structs.replace(last, outline=_earlier_outline(operation))
    gauges = dict(last.gauges)
    for line, reading in run.readings.items():
        gauges[line] = estimates.gauged(gauges.get(line), reading.share, now)
        if not reading.is_steady:
            gauges[line] = structs.replace(gauges[line], seconds_left=reading.seconds_left)
    _store(run, estimates.renewed(last, _entries(operation), gauges, run.memory.position, now))


def _entries(operation: Operation) -> list[Entry]:
    rows = operation.steps.values_list("pk", "name", "member", "started_at", "finished_at")
    return [
        Entry(pk, name, member, start.timestamp(), end.timestamp() if end else None)
        for pk, name, member, start, end in rows
    ]


def outline_of(operation: Operation) -> list[Expected]:
    """Returns the steps of a finished operation, as an outline for another."""
    return estimates.outline_of(_entries(operation), _stored(operation).held)


def _earlier_outline(operation: Operation) -> list[Expected]:
    """Returns the outline of the last operation like this one that succeeded, or an empty one."""
    alike = Operation.objects.filter(kind=operation.kind, state=OperationState.SUCCEEDED)
    if operation.kind not in workflows.creating_kinds():
        alike = alike.filter(database=operation.database_id)
    else:
        # A new database has no past. Another of the team's will do, if it was made from the same data.
        shape = {"deployment__topology": operation.deployment.topology, "on_sandbox": operation.on_sandbox}
        alike = alike.filter(team=operation.team_id, **shape)
        if source := operation.params.get("source"):
            alike = alike.filter(params__source=source)
        elif operation.kind != OperationKind.CREATE:
            return []
    latest = alike.only("kind", "params", "estimate").order_by("-created_at")[:5]
    earlier = next((each for each in latest if each.is_by_copy == operation.is_by_copy), None)
    return outline_of(earlier) if earlier else []
