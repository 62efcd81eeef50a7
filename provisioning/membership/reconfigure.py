"""Give one member its wanted seat: look afresh, then make at most one reconfiguration or handover."""

import time
from dataclasses import asdict

from controlplane.refusals import Refusal
from provisioning.domain.layout import Seat
from provisioning.domain.observation import Observation
from provisioning.domain.roll import Hold
from provisioning.domain.route import Hop
from provisioning.drivers import replication
from provisioning.drivers.connections import Endpoint
from provisioning.engine.outcomes import Next, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.membership.rules import reconfig
from provisioning.membership.state import Reshaping, give_up, skip
from provisioning.models import Member, OperationKind, OperationState
from provisioning.rolling.plans import require_one_version
from provisioning.runtime import members

# More than one, because a reconfiguration that crosses the server's own is refused like a wrong one.
MAX_REFUSALS = 3
MAX_HANDOVERS = 3
# A member with a higher priority calls its own election after 10 s.
TAKEOVER_SECONDS = 5


@step(give_up)
def shape_seat(run: Run) -> Outcome:
    shaping = Reshaping(run)
    if not (member := shaping.find_member(shaping.task.number)):
        return shaping.proceed()
    seen = shaping.roll.observe()
    _record_seat(shaping, member, seen)
    match reconfig.next_change(seen, member.address, shaping.task.seat, restoring=shaping.is_undoing):
        case Hold(reason):
            return Wait(reason, 0.2)
        case reconfig.Vacate():
            return _hand_over(shaping, vacate=member.address)
        case reconfig.Reseat(seat):
            return _reseat(shaping, seen, member, seat)
    if not replication.majority_has_configuration(_primary(shaping, seen)):
        return Wait("the new configuration has not reached a majority", 0.2)
    run.end()
    return shaping.proceed()


def _primary(shaping: Reshaping, seen: Observation) -> Endpoint:
    assert seen.primary
    return members.endpoint(shaping.deployment, seen.primary.address)


def _record_seat(shaping: Reshaping, member: Member, seen: Observation) -> None:
    """Alerts count votes by the rows, and the connection string is made from them."""
    if (seat := seen[member.address].seat) != member.seat:
        with shaping.run.fenced():
            Member.objects.filter(pk=member.pk).update(config=seat.to_mongo())


def _reseat(shaping: Reshaping, seen: Observation, member: Member, seat: Seat | None) -> Outcome:
    run, primary = shaping.run, _primary(shaping, seen)
    needs_default = reconfig.changes_implicit_write_concern(
        seen, reconfig.reseated(seen, member.address, seat)
    )
    if needs_default and not replication.has_default_write_concern(primary):
        run.begin("write_concern", "Set the default write concern to w:majority")
        replication.default_to_majority_writes(primary)
    run.begin("reconfigure", _title(member, seen[member.address].is_seated, seat), member.address)
    run.lease.renew()
    if not (refusal := replication.reseat(primary, seen.config_version, member.address, member.number, seat)):
        return Wait("the members are taking the new configuration", 0)
    shaping.notes["refusals"] = shaping.notes.get("refusals", 0) + 1
    reason = f"MongoDB refused the new configuration: {refusal}"
    return Wait(reason, 0.5) if shaping.notes["refusals"] < MAX_REFUSALS else shaping.give_up(reason)


def _title(member: Member, is_seated: bool, seat: Seat | None) -> str:
    if seat is None:
        return f"Take {member} out of the set"
    return (
        f"Set {member} to {seat.description}" if is_seated else f"Add {member} to the set: {seat.description}"
    )


@step(skip, lambda run: TAKEOVER_SECONDS)
def shape_follow_priorities(run: Run) -> Outcome:
    """The server would move the primary by itself, but without waiting for the application's open work."""
    shaping = Reshaping(run)
    seen = shaping.roll.observe(thorough=True)
    if not seen.is_outranked or seen.index_builds:
        return shaping.proceed()
    if problem := seen.why_unsettled:
        return Wait(problem, 0.2)
    try:
        require_one_version(shaping.deployment, seen)
    except Refusal:
        return shaping.proceed()
    return _hand_over(shaping)


def _hand_over(shaping: Reshaping, vacate: str = "") -> Next:
    """By a roll that has no member to restart."""
    handovers = shaping.memory.get("handovers", 0)
    if vacate and handovers >= MAX_HANDOVERS:
        return shaping.give_up(f"{vacate} became primary again after each of {handovers} stepdowns")
    shaping.run.end()
    shaping.memory["handovers"] = handovers + 1
    hops = [asdict(Hop(shaping.deployment.version))]
    shaping.run.memory.clear()
    shaping.run.memory.update(shape=shaping.memory, hops=hops, vacate=vacate, moves=0)
    shaping.run.memory["return_to"] = "shape_handed_over"
    if shaping.run.operation.kind == OperationKind.MOVE_MEMBER:
        # It was hidden until now, and may be the only member that drivers can follow the set to.
        shaping.run.memory["back_at"] = {shaping.roll.members[-1].address: time.time()}
    return shaping.roll.go("roll_decide")


@step(give_up)
def shape_handed_over(run: Run) -> Outcome:
    shaping, verdict = Reshaping(run), run.memory["verdict"]
    if not run.memory["vacate"]:
        return shaping.proceed()
    if verdict["state"] != OperationState.SUCCEEDED:
        return shaping.give_up(run.memory.get("turned", verdict)["reason"])
    return shaping.follow(shaping.tasks)
