"""What a step can answer."""

from dataclasses import dataclass

from provisioning.models import OperationState

ANY_HOST = "operations"
DISK_FULL = "the disk is full"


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


@dataclass(frozen=True)
class Pause:
    """Run the step again once someone resumes or cancels."""


@dataclass(frozen=True)
class Done:
    state: OperationState = OperationState.SUCCEEDED
    reason: str = ""


@dataclass(frozen=True)
class Fail:
    reason: str


Outcome = Next | Wait | Pause | Done | Fail
