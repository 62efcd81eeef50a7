"""Runs an operation's steps for as long as they are this worker's to run."""

import logging
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import DatabaseError
from django.utils import timezone

from controlplane.accounts.events import record_event
from controlplane.backoff import Backoff
from controlplane.outages import outage_behind
from provisioning.domain.text import sentence
from provisioning.engine import dispatch, errors, leases, progress, stranded, workflows
from provisioning.engine.outcomes import (
    ANY_HOST,
    DISK_FULL,
    INTERNAL_ERROR,
    Ask,
    Call,
    Done,
    Fail,
    Next,
    OnHost,
    Outcome,
    Pause,
    Wait,
)
from provisioning.engine.run import Run
from provisioning.engine.steps import STEPS
from provisioning.models import Operation, OperationState, StepState

logger = logging.getLogger(__name__)

# A wait this short is slept in place: a trip through Redis would cost more than it frees.
SHORT_WAIT_SECONDS = 1
# After this long an operation goes to the back of its queue at its next wait.
TURN_SECONDS = 60
# A step that has outlasted the wait for drivers by this much gives way to operations that lack a thread.
PATIENCE_SECONDS = 4
# A wait shows on the timeline, and as the operation's reason, once it has lasted this long.
NOTABLE_WAIT_SECONDS = 0.3
# A step that meets a bug is tried again after each of these waits. Then it counts as overdue.
BUG_BACKOFF = Backoff((1, 2, 4, 8, 15, 30))
# How often its deadline handler may then fail too.
HANDLER_TRIES = 3


def advance(
    operation_id: UUID | str, queues: Collection[str], is_crowded: Callable[[], bool] = lambda: False
) -> None:
    workflows.load()
    if not (lease := leases.take(operation_id, queues)):
        return
    with suppress(leases.LeaseLost), lease.kept():
        try:
            _Turn(lease, queues, is_crowded).run_steps()
        except leases.LeaseLost:
            raise
        except Exception as error:
            if isinstance(error, DatabaseError) and outage_behind(error):
                raise
            logger.exception("Internal error in operation %s", operation_id)
            # Reload the stored row, as after a crash: the objects in memory may be half changed.
            _Turn(lease, queues, is_crowded).recover()


class _Turn:
    def __init__(self, lease: leases.Lease, queues: Collection[str], is_crowded: Callable[[], bool]) -> None:
        if not (operation := lease.row.select_related("deployment", "database").first()):
            raise leases.LeaseLost
        self.run: Run[Any] = Run(lease, operation)
        self.operation, self.queues = operation, queues
        self.is_crowded = is_crowded
        self.ends_at = time.monotonic() + TURN_SECONDS

    def run_steps(self) -> None:
        while True:
            outcome = self._attempt()
            self.run.memory.bugs = 0
            with progress.optional(self.run):
                progress.renew(self.run, is_asking=isinstance(outcome, Ask))
            if not self._apply(outcome):
                return

    def recover(self) -> None:
        """Schedules another try after an internal error."""
        self.run.memory.bugs = bugs = self.run.memory.bugs + 1
        if bugs > len(BUG_BACKOFF.delays) + HANDLER_TRIES:
            self.run.memory.bugs = 0
            if self._apply(self._last_resort(INTERNAL_ERROR)):
                self._requeue(0)
        else:
            self._store(reason=f"Waiting: {INTERNAL_ERROR}")
            self._requeue(BUG_BACKOFF.seconds_after(bugs) if bugs <= len(BUG_BACKOFF.delays) else 1)

    def _last_resort(self, reason: str) -> Outcome:
        """Lets the workflow end a broken operation, once only: it may lead back to the broken step."""
        if self.run.memory.broken:
            self.run.memory.frames.clear()
            return Fail(sentence(reason))
        self.run.memory.broken = sentence(reason)
        return Next(stranded.broken)

    def _attempt(self) -> Outcome:
        self.run.read_requests()
        if not (definition := STEPS.get(self.operation.step)):
            logger.error("Operation %s is at an unknown step, %s", self.operation.pk, self.operation.step)
            return self._last_resort("this operation was begun by another release of Changeover")
        if self.run.memory.bugs > len(BUG_BACKOFF.delays):
            return definition.overdue(self.run, INTERNAL_ERROR)
        if not self.operation.deadline_at:
            # The first step, or one that was paused.
            if (queue := definition.on(self.run)) not in (ANY_HOST, self.operation.queue):
                return OnHost(queue)
            self._store(deadline_at=self._deadline(self.operation.step))
        try:
            outcome = definition.action(self.run)
        except Exception as error:
            if isinstance(error, DatabaseError) or not (cause := errors.cause_of(error)):
                raise
            # Steps are safe to repeat, so trouble is a reason to wait, as far as the deadline.
            logger.warning("%s, in %s", error, self.operation.step, exc_info=self.run.waited < 1)
            outcome = Wait(cause, 0.5)
        if isinstance(outcome, Wait) and outcome.is_progressing:
            self._renew_deadline()
        if isinstance(outcome, Wait) and DISK_FULL not in outcome.reason and settings.HOME.is_disk_full:
            # Whatever the step sees, such as a member that is down, this is the likely cause.
            outcome = replace(outcome, reason=f"{outcome.reason.rstrip('.')}; {DISK_FULL}")
        if isinstance(outcome, Wait) and timezone.now() > (self.operation.deadline_at or timezone.now()):
            return definition.overdue(self.run, outcome.reason)
        return outcome

    def _renew_deadline(self) -> None:
        fresh = self._deadline(self.operation.step)
        if fresh - (self.operation.deadline_at or fresh) > timedelta(seconds=SHORT_WAIT_SECONDS):
            self._store(deadline_at=fresh, progressed_at=timezone.now())

    def _apply(self, outcome: Outcome) -> bool:
        """Stores a step's outcome, and returns whether this worker goes on."""
        memory = self.run.memory
        match outcome:
            case Wait():
                return self._wait(outcome)
            case Ask():
                return self._ask(outcome)
            case Pause():
                return self._pause()
            case OnHost(queue):
                return self._enter(self.operation.step, queue)
            case Next(stranded.broken):
                return self._enter(stranded.broken.name, ANY_HOST)
            case Next(step):
                if step.state_type is not self.run.step.state_type:
                    raise TypeError(f"{step.name} has another type of state than {memory.task.step}.")
                memory.task.step = step.name
            case Call():
                memory.push(outcome)
            case Fail() | Done():
                return self._end_task(outcome)
        return self._enter(memory.task.step)

    def _end_task(self, outcome: Done | Fail) -> bool:
        if isinstance(outcome, Fail):
            self.run.end(failed=True)
            outcome = Done(OperationState.FAILED, outcome.reason, outcome.was_refused, outcome.code)
        if result := self.run.memory.end_task(outcome):
            self._finish(result)
            return False
        return self._enter(self.run.memory.task.step)

    def _enter(self, step: str, queue: str = "") -> bool:
        """Stores the step together with the plan that has led to it."""
        # An approval is for one step, on whichever hosts that runs.
        approval = {} if queue else {"asks": "", "is_approved": False}
        with self.run.fenced():
            queue = queue or (STEPS[step].on(self.run) if step in STEPS else ANY_HOST)
            if self.run.line and self.run.line.name == "wait":
                self.run.end()
            if step != stranded.broken.name and (deadline := self.run.take_turn()):
                self._store(step=step, queue=queue, deadline_at=deadline)
            else:
                times = {"deadline_at": self._deadline(step), "progressed_at": timezone.now()}
                self._store(step=step, queue=queue, reason="", **times, **approval)
        self.run.enter_step()
        return queue in self.queues or self._requeue(0)

    def _ask(self, outcome: Ask) -> bool:
        reason, knew_of_cancel = f"Waiting: {outcome.reason}", self.operation.cancel_requested
        with self.run.fenced():
            if not self.operation.asks:
                record_event(
                    self.operation, "operation.awaiting_approval", f"{self.operation.title}. {reason}."
                )
            if not self.run.line:
                self.run.begin("wait", reason)
            now = timezone.now()
            # Someone may have answered while the step was running.
            is_answered = self.operation.is_approved or self.operation.cancel_requested != knew_of_cancel
            times = {
                "due_at": now + timedelta(seconds=0 if is_answered else outcome.seconds),
                "progressed_at": now,
            }
            self._release(reason=reason, asks=outcome.action, deadline_at=None, **times)
        dispatch.wake(self.operation, 0 if is_answered else outcome.seconds)
        return False

    def _wait(self, outcome: Wait) -> bool:
        # The longer a step has waited, the less often it is polled.
        seconds = max(outcome.seconds, min(self.run.waited / 40, SHORT_WAIT_SECONDS))
        reason = f"Waiting: {outcome.reason}"
        if self.operation.asks and not self.operation.is_approved:
            self._store(asks="")
        if self.run.waited + seconds > NOTABLE_WAIT_SECONDS and reason != self.operation.reason:
            self._store(reason=reason, progressed_at=timezone.now())
            if not (self.run.line or self.run.memory.tasks_beside):
                self.run.begin("wait", reason)
        if self.run.memory.tasks_beside:
            time.sleep(min(seconds, SHORT_WAIT_SECONDS / 4))
            gives_way = self.is_crowded() and self._has_waited_long()
            self.run.pass_turn()
            goes_on = self._enter(self.run.memory.task.step)
            return self._requeue(SHORT_WAIT_SECONDS) if goes_on and gives_way else goes_on
        if seconds > SHORT_WAIT_SECONDS or time.monotonic() > self.ends_at:
            return self._requeue(seconds)
        if self.is_crowded() and self._has_waited_long():
            return self._requeue(SHORT_WAIT_SECONDS)
        time.sleep(seconds)
        return True

    def _has_waited_long(self) -> bool:
        """Whether the step has waited long. The used part of its deadline also counts its earlier turns."""
        fresh = self._deadline(self.operation.step)
        used = (fresh - (self.operation.deadline_at or fresh)).total_seconds()
        return used > settings.DRIVER_DISCOVERY_SECONDS + PATIENCE_SECONDS

    def _pause(self) -> bool:
        with self.run.fenced():
            if self.operation.cancel_requested or not self.operation.pause_requested:
                return True
            self.run.begin("wait", "Paused")
            self._release(state=OperationState.PAUSED, due_at=None, deadline_at=None, reason="")
        return False

    def _finish(self, outcome: Done) -> None:
        with self.run.fenced():
            self.run.end(failed=outcome.state == OperationState.FAILED)
            # Those of tasks that were dropped while they ran side by side.
            unended = self.operation.steps.filter(state=StepState.RUNNING)
            unended.update(state=StepState.FAILED, finished_at=timezone.now())
            self._release(
                state=outcome.state,
                reason=outcome.reason,
                was_refused=outcome.was_refused,
                finished_at=timezone.now(),
                secret="",
                asks="",
                due_at=None,
                deadline_at=None,
            )
            ending = sentence(f"{self.operation.title}: {outcome.state.label.lower()}")
            record_event(self.operation, f"operation.{outcome.state}", f"{ending} {outcome.reason}".strip())
        dispatch.wake_due(pk__in=Operation.objects.holding(*self.operation.deployment_ids))
        if (workflow := workflows.workflow_of(self.operation)) and workflow.wakes:
            dispatch.send(workflow.wakes, ANY_HOST)

    def _requeue(self, seconds: float) -> bool:
        self._release(due_at=timezone.now() + timedelta(seconds=seconds))
        dispatch.wake(self.operation, seconds)
        return False

    def _deadline(self, step: str) -> datetime:
        own = STEPS[step].deadline if step in STEPS else None
        return timezone.now() + timedelta(seconds=own(self.run) if own else settings.MEMBER_DEADLINE_SECONDS)

    def _release(self, **fields: Any) -> None:
        self._store(lease=None, **fields)

    def _store(self, **fields: Any) -> None:
        if not self.run.lease.row.update(memory=self.run.memory.as_json(), **fields):
            raise leases.LeaseLost
        for name, value in fields.items():
            setattr(self.operation, name, value)
