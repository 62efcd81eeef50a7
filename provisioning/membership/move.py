"""Records the events of a member's move to another host."""

from controlplane.accounts.events import new_event, record_event, record_events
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

NEW_SEED = (
    "The connection string has changed. Running applications find the new member automatically. "
    "Give them the new string anyway, since they cannot start with a string whose addresses are all gone."
)
NEW_STRING = "Give your application the new connection string."
NEW_ROUTER = "Give applications the new connection string: they use only the routers that their string names."


@step("shape_tell_moved", on=its_host_if_reachable, overdue=skip)
def record_move(run: Run[MemberTask]) -> Outcome:
    change, operation = Change(run), run.operation
    params = MoveParams.of(operation)
    old, new = params.address, change.member
    message = f"Moved a member of {operation.database} from {old} to {new}."
    advice = (
        f" {NEW_ROUTER}" if new.part == ROUTERS else f" {NEW_SEED}" if new in change.deployment.seeds else ""
    )
    with run.fenced():
        if not change.task.is_told:
            record_event(operation, "member.moved", message + advice, old=old, new=new.address)
            record_events(
                new_event(sandbox, "member.moved", f"A server of {sandbox} moved to {new}. {NEW_STRING}")
                for sandbox in (change.deployment.databases.sandboxes() if advice else ())
            )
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
