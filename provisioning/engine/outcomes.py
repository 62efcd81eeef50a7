"""The outcomes that a step can return."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING

from provisioning.domain.text import sentence
from provisioning.models import OperationState

if TYPE_CHECKING:
    from provisioning.engine.steps import Step, Task

ANY_HOST = "operations"
DISK_FULL = "the disk is full"
INTERNAL_ERROR = "Changeover had an internal error, which an operator can find in its log"


@dataclass(frozen=True)
class Next:
    """Go on with another step of the same task, which has the same type of state."""

    step: "Step"


@dataclass(frozen=True)
class OnHost:
    """Run the step again on the host that serves this queue, with a new deadline."""

    queue: str


@dataclass(frozen=True)
class Call:
    """Run tasks as a sub-workflow, and then go on at `then`, or at `otherwise` if they did not succeed.

    Without that step, the caller's task ends as the sub-workflow did.
    """

    tasks: Sequence["Task"]
    then: "Step | None" = None
    otherwise: "Step | None" = None
    # The tasks take turns whenever one waits. A `Call`, `Ask` or `Pause` of one holds up the others.
    side_by_side: bool = False


@dataclass(frozen=True)
class Wait:
    """Run the step again. The reason completes "Waiting: ...", and customers read it."""

    reason: str
    seconds: float = 0.05
    # What it waits for is seen to advance, so the step's deadline starts afresh.
    is_progressing: bool = False


@dataclass(frozen=True)
class Ask:
    """Wait for a person, with no deadline and no thread. `run.is_approved` tells the step that one agreed."""

    reason: str
    # The button's label, such as "Cut over".
    action: str
    # The step also runs this often meanwhile, to renew its reason or to notice a cancel.
    seconds: float = 10


@dataclass(frozen=True)
class Pause:
    """Run the step again once someone resumes or cancels."""


@dataclass(frozen=True)
class Done:
    """End the task. After a success the next task follows; after any other state, this task's undo."""

    state: OperationState = OperationState.SUCCEEDED
    reason: str = ""
    was_refused: bool = False
    code: str = ""

    @property
    def has_succeeded(self) -> bool:
        return self.state == OperationState.SUCCEEDED


@dataclass(frozen=True)
class Fail:
    """End the task as failed, and mark the timeline's open entry so."""

    reason: str
    # For the caller or the undo, where the kind of failure matters.
    code: str = ""
    _: KW_ONLY
    # It failed before it changed anything, so nobody is paged.
    was_refused: bool = False


Outcome = Next | OnHost | Call | Wait | Ask | Pause | Done | Fail


def refused(reason: str) -> Fail:
    return Fail(f"{sentence(reason)} No member was touched.", was_refused=True)


def overdue(reason: str) -> str:
    """Returns the message for a step that was given up, from the reason that its deadline handler got."""
    return reason if reason == INTERNAL_ERROR else f"The deadline passed: {reason}"
