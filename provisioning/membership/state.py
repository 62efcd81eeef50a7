"""What a change of shape remembers between steps: the tasks that are left, and how to undo the first."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from provisioning.domain.layout import Seat
from provisioning.domain.text import sentence
from provisioning.engine.outcomes import Next, overdue
from provisioning.engine.run import Run
from provisioning.models import Host, Member, OperationState
from provisioning.rolling.state import Roll

# They touch no process or file of their member, so they go on when its host is silent.
FROM_AFAR = (
    "shape_await_capture",
    "shape_drain",
    "shape_follow_priorities",
    "shape_place",
    "shape_reroute",
    "shape_resize_oplog",
    "shape_seat",
    "shape_tell_moved",
)


@dataclass(frozen=True)
class Task:
    step: str
    # Of the member that it is about.
    number: int
    seat: Seat | None = None
    # What is done in place of the remaining tasks if this one fails.
    undo: Sequence["Task"] = field(default_factory=list)
    # What the customer is left with after that. Empty if all is as it was.
    leaves: str = ""

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Task":
        seat = stored["seat"] and Seat(**stored["seat"])
        undo = [cls.from_json(task) for task in stored["undo"]]
        return cls(stored["step"], stored["number"], seat, undo, stored["leaves"])


class Reshaping:
    def __init__(self, run: Run) -> None:
        self.run, self.roll = run, Roll(run)
        self.deployment = run.operation.deployment
        # Apart from the rest of the memory, which a handover has to itself.
        self.memory: dict[str, Any] = run.memory.setdefault("shape", {})

    @property
    def part(self) -> str:
        """Of a cluster, the one that it changes."""
        return self.run.operation.params.get("part", "")

    @property
    def tasks(self) -> list[Task]:
        return [Task.from_json(task) for task in self.memory["tasks"]]

    @property
    def task(self) -> Task:
        return self.tasks[0]

    @property
    def notes(self) -> dict[str, Any]:
        """Kept for as long as the task lasts, in the place where the roll's draining looks for them."""
        return self.run.memory["move"]

    def find_member(self, number: int) -> Member | None:
        """None before a new member has its row, and after a removed one has lost it."""
        return next((member for member in self.roll.members if member.number == number), None)

    @property
    def member(self) -> Member:
        member = self.find_member(self.task.number)
        assert member
        return member

    @property
    def is_undoing(self) -> bool:
        return "failure" in self.memory

    def proceed(self) -> Next:
        return self.follow(self.tasks[1:])

    def follow(self, tasks: Sequence[Task]) -> Next:
        """Return its answer at once: the tasks must be stored together with the step."""
        member = self.find_member(tasks[0].number) if tasks else None
        if member and member.host and member.host.is_away and _can_do_without(member.host, tasks[0]):
            member = None
        # No canary runs between two tasks, and the last home's member may be gone.
        self.run.memory.pop("home", None)
        outcome = self.roll.go(tasks[0].step if tasks else "shape_end", member.address if member else "")
        self.memory["tasks"] = [asdict(task) for task in tasks]
        self.run.memory["move"] = {}
        return outcome

    def go_on_without_host(self, reason: str) -> Next:
        """The one on which the present task was running has been written off."""
        if not self.tasks or self.task.step in (*FROM_AFAR, "shape_discard"):
            return self.follow(self.tasks)
        return self.give_up(reason)

    def give_up(self, reason: str) -> Next:
        is_cancelled = self.run.operation.cancel_requested
        self.run.end(sentence(reason), failed=self.is_undoing or not is_cancelled)
        if self.is_undoing:
            self.memory["state"] = OperationState.FAILED
            self.memory["leaves"] = (
                f"It could not be undone: {reason.rstrip('.')}. The Members tab shows what the set is now; "
                "change or remove the member there once the cause is mended."
            )
            return self.follow([])
        task = self.task
        is_rolled_back = task.undo and not task.leaves
        state = OperationState.ROLLED_BACK if is_rolled_back else OperationState.FAILED
        self.memory.update(
            failure=sentence(reason),
            state=OperationState.CANCELLED if is_cancelled else state,
            leaves=task.leaves or "The members are as they were.",
        )
        return self.follow(task.undo)


def _can_do_without(host: Host, task: Task) -> bool:
    return task.step in FROM_AFAR or (task.step == "shape_discard" and bool(host.written_off_at))


def give_up(run: Run, reason: str) -> Next:
    return Reshaping(run).give_up(overdue(reason))


def skip(run: Run, reason: str) -> Next:
    """For a task that only makes things gentler."""
    return Reshaping(run).proceed()
