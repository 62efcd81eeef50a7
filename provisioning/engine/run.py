"""`Run`, the context that a step is given: its operation, state, lease and timeline."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
from django.db import transaction
from django.utils import timezone

from provisioning.engine.leases import Lease, LeaseLost
from provisioning.engine.memory import Memory, State, StoredTask
from provisioning.engine.outcomes import Done
from provisioning.engine.steps import STEPS, Step
from provisioning.models import Operation, StepState, TimelineEntry

S = TypeVar("S")
T = TypeVar("T")
REQUESTS = ("pause_requested", "cancel_requested", "is_approved")


class Reading(NamedTuple):
    share: float
    # The share grows at an even rate, from which the time left follows. Otherwise the step gives the time.
    is_steady: bool
    seconds_left: float | None


class Run(Generic[S]):
    def __init__(self, lease: Lease, operation: Operation) -> None:
        self.lease = lease
        self.operation = operation
        self.memory = Memory.of(operation)
        self._entered_at = time.monotonic()
        # By `id` of each task that has passed its turn on.
        self._others_entered_at: dict[int, float] = {}
        # By entry of the timeline: how far it has got.
        self.readings: dict[int, Reading] = {}
        others = [task.line for frame in self.memory.frames for task in frame.tasks if task.line]
        self.line = operation.steps.filter(state=StepState.RUNNING).exclude(pk__in=others).last()

    @property
    def step(self) -> Step[S]:
        return STEPS[self.memory.task.step]

    @property
    def state(self) -> S:
        """The present task's state. It is stored with the step's outcome, and by `fenced`."""
        return _state_of(self.memory.task)

    def enclosing(self, state_type: type[T]) -> T:
        """Finds the state of this type: the present task's, or that of the nearest task that called it."""
        tasks = (frame.tasks[0] for frame in reversed(self.memory.frames))
        return next(_state_of(task) for task in tasks if STEPS[task.step].state_type is state_type)

    @property
    def failure(self) -> Done:
        """The failed result that the present task is undoing."""
        return self.memory.frames[-1].result

    @property
    def is_approved(self) -> bool:
        """Whether a person has agreed to the present step's `Ask`."""
        return self.operation.is_approved

    def leave_calls(self, keep: int = 0) -> None:
        """Drops the sub-workflows under way, but for the outermost `keep`, without running their undo."""
        del self.memory.frames[keep + 1 :]

    @property
    def waited(self) -> float:
        """Seconds that this worker has spent on the present step."""
        return time.monotonic() - self._entered_at

    def enter_step(self) -> None:
        self._entered_at = self._others_entered_at.pop(id(self.memory.task), time.monotonic())

    def pass_turn(self) -> None:
        """Puts the present task behind those beside it, as it is."""
        tasks = self.memory.frames[-1].tasks
        tasks.append(task := tasks.pop(0))
        task.deadline_at, task.line = self.operation.deadline_at, self.line.pk if self.line else None
        self._others_entered_at[id(task)], self.line = self._entered_at, None

    def take_turn(self) -> datetime | None:
        """Takes the present task up where it passed its turn, if it did, and returns its deadline."""
        task = self.memory.task
        if deadline := task.deadline_at:
            self.end()
            self.line = self.operation.steps.filter(pk=task.line).first() if task.line else None
            task.deadline_at = task.line = None
        return deadline

    def read_requests(self) -> None:
        requests = self.lease.row.values_list(*REQUESTS).first()
        if not requests:
            raise LeaseLost
        for name, value in zip(REQUESTS, requests, strict=True):
            setattr(self.operation, name, value)

    @contextmanager
    def fenced(self) -> Iterator[None]:
        """Opens a transaction that commits only while the lease is held. Make no network call inside."""
        with transaction.atomic():
            self.lease.renew()
            self.read_requests()
            yield
            self.lease.row.update(memory=self.memory.as_json())

    def begin(self, name: str, title: str, member: str = "") -> None:
        """Starts an entry of the timeline, unless it is the open one."""
        if self.line and self.line.title == title:
            return
        with self.fenced():
            self.end()
            self.line = TimelineEntry.objects.create(
                operation=self.operation, name=name, title=title, member=member
            )

    def measure(self, share: float, is_steady: bool = True, seconds_left: float | None = None) -> None:
        """Says how much of the open entry's work is done, from 0 to 1, for the operation's estimate."""
        if self.line:
            self.readings[self.line.pk] = Reading(share, is_steady, seconds_left)

    def note(self, name: str, detail: str) -> None:
        """Sets the detail of the timeline's last entry of that name, which may have ended."""
        with self.fenced():
            last = self.operation.steps.filter(name=name).order_by("-pk").values("pk")[:1]
            TimelineEntry.objects.filter(pk__in=last).update(detail=detail)

    def end(self, detail: str = "", failed: bool = False) -> None:
        if not self.line:
            return
        state = StepState.FAILED if failed else StepState.DONE
        with self.fenced():
            changes = {"state": state, "finished_at": timezone.now()} | ({"detail": detail} if detail else {})
            TimelineEntry.objects.filter(pk=self.line.pk).update(**changes)
        self.line = None


def _state_of(task: StoredTask) -> Any:
    if isinstance(task.state, dict):
        task.state = msgspec.convert(task.state, STEPS[task.step].state_type or State)
    return task.state
