"""What a step can answer."""

from dataclasses import dataclass, field

from provisioning.domain.text import sentence
from provisioning.models import OperationState

ANY_HOST = "operations"
DISK_FULL = "the disk is full"
INTERNAL_ERROR = "Changeover met an internal error, which its log describes for an operator"


@dataclass(frozen=True)
class Next:
    step: str
    # A step that touches a process or a disk names that host's queue.
    queue: str = ANY_HOST


@dataclass(frozen=True)
class Wait:
    """Run the step again. The reason completes "Waiting: ...", and customers read it."""

    reason: str
    seconds: float = 0.05
    # What it waits for is seen to advance, so the step's deadline starts afresh.
    is_progressing: bool = False


@dataclass(frozen=True)
class Pause:
    """Run the step again once someone resumes or cancels."""


@dataclass(frozen=True)
class Done:
    state: OperationState = OperationState.SUCCEEDED
    reason: str = ""
    was_refused: bool = False


@dataclass(frozen=True)
class Fail:
    reason: str
    # Before it touched anything, which is no reason to page anyone.
    was_refused: bool = field(default=False, kw_only=True)


Outcome = Next | Wait | Pause | Done | Fail


def refused(reason: str) -> Fail:
    return Fail(f"{sentence(reason)} No member was touched.", was_refused=True)


def overdue(reason: str) -> str:
    """Why a step was given up, from the reason that its deadline handler got."""
    return reason if reason == INTERNAL_ERROR else f"The deadline passed: {reason}"
