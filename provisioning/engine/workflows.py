"""Workflows: what the rest of Changeover knows of each kind of operation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import msgspec
from django.apps import apps

from provisioning.domain.prices import Quote
from provisioning.engine.memory import Memory
from provisioning.engine.outcomes import Fail, Outcome
from provisioning.engine.run import Run
from provisioning.engine.steps import STEPS, Step, Task
from provisioning.models import Database, Operation, OperationKind


class Params(msgspec.Struct, omit_defaults=True):
    """The base of an operation's parameters. The API shows them, so they hold no secret."""

    @classmethod
    def of(cls, operation: Operation) -> Self:
        return msgspec.convert(operation.params, cls)

    def as_json(self) -> dict[str, Any]:
        # Times end in +00:00, as the API has always given them here.
        fields = msgspec.to_builtins(self, builtin_types=[datetime])
        return {name: v.isoformat() if isinstance(v, datetime) else v for name, v in fields.items()}


P = TypeVar("P", bound=Params)


class Cancel(Enum):
    NEVER = auto()
    UNTIL_STARTED = auto()
    # Its steps look at `operation.cancel_requested`.
    ALWAYS = auto()


def try_again(run: Run, cause: str) -> Outcome:
    run.leave_calls()
    return Fail(f"{cause} Try again.")


@dataclass(frozen=True)
class Workflow(Generic[P]):
    """One kind of operation. Declare it in a feature's `workflows.py`, where the engine finds it."""

    kind: OperationKind
    params: type[P]
    # Called once, in the transaction that stores the operation.
    plan: Callable[[Database, P], Sequence[Task]]
    cancel: Cancel = Cancel.UNTIL_STARTED
    # Its steps look at `operation.pause_requested`.
    can_pause: bool = False
    # It creates its database. To stop it, the user deletes that database.
    creates: bool = False
    # It works on stored backups and not on the members, so it queues only behind others that do.
    is_aside: bool = False
    # It restarts or removes members, which lose what they have counted.
    stops_members: bool = False
    runs_on_clusters: bool = False
    # If it does not, the key in `cluster.NOT_OFFERED` that says why.
    cluster_refusal: str = "operation"
    keeps_connection_string: bool = False
    # The task that is sent when one ends, to start the next.
    wakes: str = ""
    # What it does to the bill. By default, nothing.
    quote: Callable[[Database, P], Quote] | None = None
    # Ends it, given the cause, when its host is decommissioned or its step is unknown or broken.
    if_stranded: Callable[[Run, str], Outcome] = try_again

    def __post_init__(self) -> None:
        if _WORKFLOWS.setdefault(self.kind, self) is not self:
            raise ValueError(f"There are two workflows of the kind {self.kind}.")


_WORKFLOWS: dict[str, Workflow[Any]] = {}


@cache
def load() -> None:
    """Imports every `APP/FEATURE/workflows.py`, and with them their steps."""
    for app in apps.get_app_configs():
        for path in sorted(Path(app.path).glob("*/workflows.py")):
            import_module(f"{app.name}.{path.parent.name}.workflows")


def workflow_of(operation: Operation) -> Workflow[Any] | None:
    """Finds an operation's workflow. None if a later release stored a kind that this one lacks."""
    load()
    return _WORKFLOWS.get(operation.kind)


def workflow_named(kind: OperationKind) -> Workflow[Any]:
    load()
    return _WORKFLOWS[kind]


def kinds(where: Callable[[Workflow[Any]], bool]) -> list[str]:
    load()
    return [kind for kind, workflow in _WORKFLOWS.items() if where(workflow)]


def creating_kinds() -> list[str]:
    return kinds(lambda workflow: workflow.creates)


def step_names(where: Callable[[Step[Any]], bool]) -> list[str]:
    load()
    return [name for name, step in STEPS.items() if where(step)]


def can_cancel(operation: Operation) -> bool:
    if operation.is_finished or operation.cancel_requested or Memory.of(operation).is_ending:
        return False
    cancel = workflow.cancel if (workflow := workflow_of(operation)) else Cancel.UNTIL_STARTED
    if cancel == Cancel.ALWAYS or operation.step in step_names(lambda step: step.can_cancel):
        return True
    return cancel == Cancel.UNTIL_STARTED and not operation.started_at


def can_pause(operation: Operation) -> bool:
    pausable = kinds(lambda workflow: workflow.can_pause)
    is_pausable = operation.kind in pausable and not operation.is_by_copy
    return is_pausable and can_cancel(operation) and not operation.pause_requested
