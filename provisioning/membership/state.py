"""The state of a membership change, and the helpers that its steps share."""

from collections.abc import Callable
from functools import cached_property

from django.conf import settings
from django.utils import timezone

from provisioning.domain.layout import MemberConfig
from provisioning.domain.observation import Observation
from provisioning.domain.text import sentence
from provisioning.engine.memory import State
from provisioning.engine.outcomes import Done, Fail, overdue
from provisioning.engine.run import Run
from provisioning.models import Member, OperationState
from provisioning.rolling.state import Move
from provisioning.runtime import hosts, members, processes


class ChangeState(State):
    """The state of the whole change."""

    # In a cluster, the part that is being changed.
    part: str = ""
    # The addresses in the connection string at the start.
    served_by: list[str] = []
    handovers: int = 0
    # For a conversion.
    stopped_at: float | None = None
    pause_seconds: float | None = None
    # For a resync.
    has_room_for_both: bool = False
    is_old_data_gone: bool = False
    # After a failure: its cause, the state in which the operation ends, and what the customer is left with.
    failure: str = ""
    state: OperationState = OperationState.FAILED
    leaves: str = ""


class MemberTask(Move):
    """The state of one task, which is about one member."""

    number: int
    conf: MemberConfig | None = None
    # What the customer is left with if it fails and is undone. Empty if all is then as it was.
    leaves: str = ""

    # Progress that its steps record.
    host: str = ""
    starts: dict[str, int] = {}
    rerouted_at: dict[str, float] = {}
    began_at: float | None = None
    position: int | None = None
    refusals: int = 0
    vacates: bool = False
    is_told: bool = False


class Change:
    def __init__(self, run: Run) -> None:
        self.run, self.deployment = run, run.operation.deployment
        self.state = run.enclosing(ChangeState)

    @property
    def task(self) -> MemberTask:
        return self.run.enclosing(MemberTask)

    @cached_property
    def members(self) -> list[Member]:
        return list(self.deployment.members.select_related("host"))

    def find_member(self) -> Member | None:
        """Finds the task's member. None before a new one has its row, and after a removed one has lost it."""
        return next((member for member in self.members if member.number == self.task.number), None)

    @property
    def member(self) -> Member:
        member = self.find_member()
        assert member
        return member

    def observe(self, thorough: bool = False) -> Observation:
        return members.observe_and_record(self.deployment, self.members, thorough, self.state.part)

    @property
    def is_undoing(self) -> bool:
        return bool(self.state.failure)

    def give_up(self, reason: str) -> Fail:
        is_cancelled = self.run.operation.cancel_requested
        self.run.end(sentence(reason), failed=self.is_undoing or not is_cancelled)
        if self.is_undoing:
            return self.stop_undoing(
                f"It could not be undone: {reason.rstrip('.')}. The Members page shows the replica set as "
                "it is now. Change or remove the member there once the cause is fixed."
            )
        is_rolled_back = self.run.memory.task.undo and not self.task.leaves
        state = OperationState.ROLLED_BACK if is_rolled_back else OperationState.FAILED
        self.state.failure = sentence(reason)
        self.state.state = OperationState.CANCELLED if is_cancelled else state
        self.state.leaves = self.task.leaves or "The members are as they were."
        return Fail(reason)

    def stop_undoing(self, leaves: str) -> Fail:
        self.state.state, self.state.leaves = OperationState.FAILED, leaves
        return Fail(leaves)

    def mark_planned_restart(self, member: Member) -> None:
        """Marks a member's absence as planned, which keeps alerts and automatic restarts off it."""
        now, since = timezone.now(), member.planned_restart_at
        if not since or (now - since).total_seconds() > max(1, settings.RESTART_ALLOWANCE_SECONDS / 4):
            with self.run.fenced():
                Member.objects.filter(pk=member.pk).update(planned_restart_at=now)

    def release(self, member: Member, detail: str) -> None:
        """Hands a member back to alerts and automatic restarts."""
        with self.run.fenced():
            Member.objects.filter(pk=member.pk).update(planned_restart_at=None, restarts=0)
            self.run.end(detail)

    def keep_running(self, member: Member, new_address: Callable[[], str] | None = None) -> Fail | None:
        self.mark_planned_restart(member)
        if not (last_error := processes.keep_running(self.run, member, self.task.starts, new_address)):
            return None
        return self.give_up(
            f"{member} exited each of the {processes.MAX_STARTS} times that it was started: {last_error}"
        )


def its_host(run: Run) -> str:
    member = Change(run).find_member()
    return member.host.queue if member and member.host else hosts.first_host(run)


def its_host_if_reachable(run: Run) -> str:
    """Chooses the host for a step that touches no process or file of its member."""
    member = Change(run).find_member()
    return hosts.first_host(run) if member and member.host and member.host.is_away else its_host(run)


def its_host_if_alive(run: Run) -> str:
    member = Change(run).find_member()
    return hosts.first_host(run) if member and member.host and member.host.written_off_at else its_host(run)


def give_up(run: Run, reason: str) -> Fail:
    return Change(run).give_up(overdue(reason))


def skip(run: Run, reason: str) -> Done:
    """Skips an overdue task that only reduces disruption."""
    return Done()
