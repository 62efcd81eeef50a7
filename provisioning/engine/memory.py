"""What the engine stores of an unfinished operation: a stack of plans, with each task's state."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import msgspec

from provisioning.domain.encoding import to_builtins
from provisioning.domain.estimates import Position
from provisioning.engine.outcomes import Call, Done
from provisioning.engine.steps import Task
from provisioning.models import Operation

# On the progress bar, a task that takes as long as the data needs counts as this many others.
LONG_TASK = 20
# A sub-workflow whose caller goes on afterwards counts as this much of the caller's task.
CALLED_SHARE = 0.9


class State(msgspec.Struct):
    """The base of a task's state. A field that is added after a release needs a default."""


class StoredTask(msgspec.Struct, omit_defaults=True):
    step: str
    # JSON until a step reads it, and from then on a `State` object.
    state: Any = {}
    undo: list["StoredTask"] = []
    # By step: the hosts on which it has done its work, and its job's failed tries.
    hosts_done: dict[str, list[str]] = {}
    tries: dict[str, int] = {}
    # How many of its job's stages the timeline shows.
    stages_shown: int = 0
    # While a task beside it has the turn: its step's deadline, and its open entry of the timeline.
    deadline_at: datetime | None = None
    line: int | None = None
    weight: int = 1


class Frame(msgspec.Struct, omit_defaults=True):
    """A plan that is being run. Its first task is the present one."""

    tasks: list[StoredTask]
    # The steps at which its caller continues, after success and after failure.
    then: str = ""
    otherwise: str = ""
    # The failure that is being undone, or else the last success that gave a reason.
    result: Done = Done()
    side_by_side: bool = False
    # The weight of the tasks that have ended.
    done: int = 0


class Memory(msgspec.Struct, omit_defaults=True):
    # The workflow's own plan first, and then each sub-workflow that is under way.
    frames: list[Frame] = []
    # How the latest sub-workflow ended.
    returned: Done = Done()
    # It is too late to pause or cancel.
    is_ending: bool = False
    is_rolling_back: bool = False
    # The present step's internal errors in a row, and why the operation was given up as broken.
    bugs: int = 0
    broken: str = ""

    @classmethod
    def of(cls, operation: Operation) -> "Memory":
        return msgspec.convert(operation.memory, cls)

    def as_json(self) -> dict[str, Any]:
        return to_builtins(self)

    @property
    def task(self) -> StoredTask:
        return self.frames[-1].tasks[0]

    @property
    def is_undoing(self) -> bool:
        """Whether the workflow's own plan has failed, and its undo is running."""
        return bool(self.frames) and not self.frames[0].result.has_succeeded

    @property
    def tasks_beside(self) -> list[StoredTask]:
        """The tasks that take turns with the present one."""
        return self.frames[-1].tasks[1:] if self.frames and self.frames[-1].side_by_side else []

    @property
    def position(self) -> Position:
        start, width = 0.0, 1.0
        for frame in self.frames:
            total = frame.done + sum(task.weight for task in frame.tasks)
            width *= (CALLED_SHARE if frame.then else 1) / total
            start += width * frame.done
            width *= sum(task.weight for task in frame.tasks[: None if frame.side_by_side else 1])
        left = [self.task, *(task for frame in self.frames for task in frame.tasks[1:])]
        return Position(start, start + width, None if any(t.weight > 1 for t in left) else len(left))

    def push(self, call: Call) -> None:
        then, otherwise = (step.name if step else "" for step in (call.then, call.otherwise))
        self.frames.append(Frame(_stored(call.tasks), then, otherwise, side_by_side=call.side_by_side))

    def end_task(self, ending: Done) -> Done | None:
        """Moves on to whatever follows the present task. Returns the operation's result if nothing does."""
        while self.frames:
            frame = self.frames[-1]
            _end_first_task(frame, ending)
            if frame.tasks:
                return None
            ending = self.frames.pop().result
            if step := frame.then if ending.has_succeeded else frame.otherwise:
                self.returned, self.task.step = ending, step
                return None
        return ending


def _end_first_task(frame: Frame, ending: Done) -> None:
    task, is_undoing = frame.tasks.pop(0), not frame.result.has_succeeded
    frame.done += task.weight
    if not ending.has_succeeded:
        frame.result, frame.tasks = ending, [] if is_undoing else task.undo
    elif ending.reason and not is_undoing:
        frame.result = ending


def _stored(tasks: Sequence[Task]) -> list[StoredTask]:
    return [
        StoredTask(
            task.step.name,
            to_builtins(task.state or {}),
            _stored(task.undo),
            weight=LONG_TASK if task.step.is_long else 1,
        )
        for task in tasks
    ]
