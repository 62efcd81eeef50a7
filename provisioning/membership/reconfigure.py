"""Gives a member its wanted configuration. Each attempt observes, then reconfigures or steps down once."""

import time

from controlplane.refusals import Refusal
from provisioning.domain.layout import MemberConfig
from provisioning.domain.observation import Observation
from provisioning.domain.roll import Blocked
from provisioning.drivers import replication
from provisioning.drivers.connections import Endpoint
from provisioning.engine.outcomes import Call, Done, Next, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.membership.rules import reconfig
from provisioning.membership.state import (
    Change,
    MemberTask,
    give_up,
    its_host_if_reachable,
    skip,
)
from provisioning.models import Member, OperationKind
from provisioning.rolling.plans import require_one_version
from provisioning.rolling.workflows import stepdown
from provisioning.runtime import members

# More than one: MongoDB refuses a reconfig that races with its own just as it refuses an invalid one.
MAX_REFUSALS = 3
MAX_STEPDOWNS = 3
# A member with a higher priority calls its own election after 10 s.
TAKEOVER_SECONDS = 5


@step("shape_seat", on=its_host_if_reachable, overdue=give_up)
def configure(run: Run[MemberTask]) -> Outcome:
    change = Change(run)
    if not (member := change.find_member()):
        return Done()
    seen = change.observe()
    _store_conf(change, member, seen)
    match reconfig.next_change(seen, member.address, change.task.conf, restoring=change.is_undoing):
        case Blocked(reason):
            return Wait(reason, 0.2)
        case reconfig.Vacate():
            return _step_down(change, vacate=member.address)
        case reconfig.Reconfigure(conf):
            return _reconfigure(change, seen, member, conf)
    if not replication.majority_has_configuration(_primary(change, seen)):
        return Wait("the new configuration has not reached a majority", 0.2)
    run.end()
    return Done()


def _primary(change: Change, seen: Observation) -> Endpoint:
    assert seen.primary
    return members.endpoint(change.deployment, seen.primary.address)


def _store_conf(change: Change, member: Member, seen: Observation) -> None:
    """Stores the member's observed configuration, which alerts and the connection string depend on."""
    if (conf := seen[member.address].conf) != member.conf:
        with change.run.fenced():
            Member.objects.filter(pk=member.pk).update(config=conf.to_mongo())


def _reconfigure(change: Change, seen: Observation, member: Member, conf: MemberConfig | None) -> Outcome:
    run, primary = change.run, _primary(change, seen)
    needs_default = reconfig.changes_implicit_write_concern(
        seen, reconfig.reconfigured(seen, member.address, conf)
    )
    if needs_default and not replication.has_default_write_concern(primary):
        run.begin("write_concern", "Set the default write concern to w:majority")
        replication.default_to_majority_writes(primary)
    run.begin("reconfigure", _title(member, seen[member.address].is_in_config, conf), member.address)
    run.lease.renew()
    if not (
        refusal := replication.reconfigure_member(
            primary, seen.config_version, member.address, member.number, conf
        )
    ):
        return Wait("the members are applying the new configuration", 0)
    change.task.refusals += 1
    reason = f"MongoDB refused the new configuration: {refusal}"
    return Wait(reason, 0.5) if change.task.refusals < MAX_REFUSALS else change.give_up(reason)


def _title(member: Member, is_in_config: bool, conf: MemberConfig | None) -> str:
    if conf is None:
        return f"Remove {member} from the replica set"
    return (
        f"Set {member} to {conf.description}"
        if is_in_config
        else f"Add {member} to the replica set: {conf.description}"
    )


@step(
    "shape_follow_priorities", on=its_host_if_reachable, deadline=lambda run: TAKEOVER_SECONDS, overdue=skip
)
def follow_priorities(run: Run[MemberTask]) -> Outcome:
    """Steps down for a member of higher priority. MongoDB would too, but without draining open work."""
    change = Change(run)
    seen = change.observe(thorough=True)
    if not seen.outranking or seen.index_builds:
        return Done()
    if problem := seen.why_unsettled:
        return Wait(problem, 0.2)
    try:
        require_one_version(change.deployment, seen)
    except Refusal:
        return Done()
    return _step_down(change)


def _step_down(change: Change, vacate: str = "") -> Outcome:
    handovers = change.state.handovers
    if vacate and handovers >= MAX_STEPDOWNS:
        return change.give_up(f"{vacate} became primary again after each of {handovers} stepdowns")
    change.run.end()
    change.state.handovers, change.task.vacates = handovers + 1, bool(vacate)
    # A replacement was hidden until now, and may be the only member that drivers can follow the set to.
    is_move = change.run.operation.kind == OperationKind.MOVE_MEMBER
    back_at = {change.members[-1].address: time.time()} if is_move else {}
    tasks = stepdown(change.deployment, change.state.part, vacate, back_at)
    return Call(tasks, then=after_stepdown, otherwise=after_stepdown)


@step("shape_handed_over", on=its_host_if_reachable, overdue=give_up)
def after_stepdown(run: Run[MemberTask]) -> Outcome:
    if not run.state.vacates:
        return Done()
    if not run.memory.returned.has_succeeded:
        return Change(run).give_up(run.memory.returned.reason)
    run.state.refusals = 0
    return Next(configure)
