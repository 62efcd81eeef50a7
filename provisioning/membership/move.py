"""Records the events of a member's move to another host."""

from controlplane.accounts.events import record_event
from provisioning.domain.cluster import ROUTERS
from provisioning.engine import dispatch
from provisioning.engine.outcomes import ANY_HOST, Done, Outcome
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.membership.params import MoveParams
from provisioning.membership.state import (
    Change,
    MemberTask,
    its_host_if_reachable,
    skip,
)
from provisioning.models import Host

NEW_ROUTER = "Give applications the new connection string: they use only the routers that theirs names."


@step("shape_tell_moved", on=its_host_if_reachable, overdue=skip)
def record_move(run: Run[MemberTask]) -> Outcome:
    change, operation = Change(run), run.operation
    params = MoveParams.of(operation)
    old, new = params.address, change.member
    message = f"Moved a member of {operation.database} from {old} to {new}."
    if new.part == ROUTERS:
        message += f" {NEW_ROUTER}"
    elif new in change.deployment.seeds:
        message += (
            " The connection string has changed. Running applications follow by themselves; give them the "
            "new one, since they cannot start on a string whose addresses are all gone."
        )
    with run.fenced():
        if not change.task.is_told:
            record_event(operation, "member.moved", message, old=old, new=new.address)
            _record_if_drained(params.host)
            change.task.is_told = True
    return Done()


def _record_if_drained(host_id: str) -> None:
    if host := Host.objects.filter(pk=host_id, members=None).first():
        message = f"The host {host} has no members left."
        record_event(host, "host.drained", message)


def schedule_next() -> None:
    """Schedules the host drain's next move for just after this one, instead of at the next minute."""
    dispatch.send("tend_hosts", ANY_HOST, after=2)
