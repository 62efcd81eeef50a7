"""Steps, and the tasks that plans are made of."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, TypeVar, get_args

from provisioning.domain.text import sentence
from provisioning.engine.outcomes import ANY_HOST, Fail, Outcome

if TYPE_CHECKING:
    from provisioning.engine.run import Run

S = TypeVar("S")


@dataclass(frozen=True)
class Step(Generic[S]):
    name: str
    action: Callable[["Run[S]"], Outcome]
    # From the action's annotation, `run: Run[State]`. None for a plain `Run`.
    state_type: type[S] | None
    on: Callable[["Run[S]"], str]
    deadline: Callable[["Run[S]"], float] | None
    overdue: Callable[["Run[S]", str], Outcome]
    can_cancel: bool
    starts_members: bool
    is_long: bool


@dataclass(frozen=True)
class Task(Generic[S]):
    """One item of a plan: a first step, and the state that it shares with the steps that it leads to."""

    step: Step[S]
    state: S | None = None
    # Run in place of the plan's remaining tasks if this one does not succeed.
    undo: Sequence["Task[Any]"] = ()


STEPS: dict[str, Step[Any]] = {}


def any_host(run: "Run") -> str:
    return ANY_HOST


def same_host(run: "Run") -> str:
    return run.operation.queue


def long_deadline(run: "Run") -> float:
    """Returns the deadline of work that reports nothing. Work that is seen to advance may take any time."""
    return 48 * 3600


def fail(run: "Run", reason: str) -> Fail:
    return Fail(sentence(reason))


def step(
    name: str,
    *,
    on: Callable[["Run"], str] = any_host,
    deadline: Callable[["Run"], float] | None = None,
    overdue: Callable[["Run", str], Outcome] = fail,
    can_cancel: bool = False,
    starts_members: bool = False,
    is_long: bool = False,
) -> Callable[[Callable[["Run[S]"], Outcome]], Step[S]]:
    """Declares a step, which must be safe to repeat.

    name: is stored with unfinished operations, so it changes only with a migration.
    on: gives the queue of the host that is to run it.
    deadline: gives the seconds for which it may wait. By default, MEMBER_DEADLINE_SECONDS.
    overdue: gives the outcome after the deadline, given the last reason for waiting.
    can_cancel: it honours a cancel, although its workflow as a whole does not.
    starts_members: it may still move new members to other ports, so automatic restarts leave them alone.
    is_long: it takes as long as the data needs, which `long_deadline` implies. See engine/progress.py.
    """

    def register(action: Callable[["Run[S]"], Outcome]) -> Step[S]:
        if name in STEPS:
            raise ValueError(f"There are two steps named {name}.")
        state_type = next(iter(get_args(action.__annotations__.get("run"))), None)
        traits = can_cancel, starts_members, is_long or deadline is long_deadline
        STEPS[name] = Step(name, action, state_type, on, deadline, overdue, *traits)
        return STEPS[name]

    return register


def with_undo(tasks: Iterable[Task], *undo: Task) -> list[Task]:
    return [replace(task, undo=undo) for task in tasks]
