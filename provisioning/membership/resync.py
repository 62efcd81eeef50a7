"""Empty a member that has no vote, and keep its old data until it has synced, if the disk allows."""

from django.conf import settings

from controlplane.files import free_mb
from provisioning.domain.layout import Seat
from provisioning.domain.observation import MemberRole
from provisioning.drivers import data_files, footprint
from provisioning.engine.outcomes import Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.membership import processes
from provisioning.membership.state import Reshaping, give_up
from provisioning.models import Member, OperationState
from provisioning.runtime import members


def _label(run: Run) -> str:
    return run.operation.pk.hex[:8]


@step(give_up)
def shape_set_aside(run: Run) -> Outcome:
    shaping = Reshaping(run)
    member = shaping.member
    mongod = members.mongod_of(member)
    run.begin("set_aside", f"Stop {member} and set its data aside", member.address)
    if mongod.aside(_label(run)).exists():
        return shaping.proceed()  # A worker died just after the move.
    seen = shaping.roll.observe()
    if not (seen.primary and seen.primary.writable and seen[member.address].seat == shaping.task.seat):
        return Wait("there is no primary to copy from", 0.5)
    source = footprint.measure(members.endpoint(shaping.deployment, seen.primary.address), replicated=True)
    processes.excuse(shaping, member)
    with mongod.lock():
        if wait := processes.kill(shaping, member):
            return wait
        lacking_mb = source.copy_mb + settings.MIN_FREE_DISK_MB - free_mb(settings.HOME.members)
        if lacking_mb > mongod.data_mb:
            cause = f"Even without the old data, the disk lacks {lacking_mb - mongod.data_mb:,.0f} MB"
            return shaping.give_up(f"{cause} for a fresh copy. Ask an operator to make room")
        with run.fenced():
            shaping.memory["has_room_for_both"] = lacking_mb <= 0
            Member.objects.filter(pk=member.pk).update(
                is_too_stale=False, role=MemberRole.STARTING, should_run=True
            )
        mongod.set_data_aside(_label(run))
    return shaping.proceed()


@step(give_up)
def shape_make_room(run: Run) -> Outcome:
    shaping = Reshaping(run)
    if not shaping.memory["has_room_for_both"]:
        with run.fenced():
            shaping.memory["is_old_data_gone"] = True
        _discard_aside(shaping, "Remove the old data now, since the disk has no room for both copies")
    return shaping.proceed()


@step(give_up)
def shape_discard_aside(run: Run) -> Outcome:
    shaping = Reshaping(run)
    if shaping.memory["has_room_for_both"]:
        _discard_aside(shaping, "Remove the old data")
    return shaping.proceed()


def _discard_aside(shaping: Reshaping, title: str) -> None:
    mongod = members.mongod_of(shaping.member)
    shaping.run.begin("remove", title, shaping.member.address)
    with mongod.lock():
        shaping.run.lease.renew()
        mongod.discard_aside(_label(shaping.run))
    shaping.run.end()


@step(give_up)
def shape_put_back(run: Run) -> Outcome:
    shaping = Reshaping(run)
    member, seat = shaping.member, shaping.task.seat
    if seat and shaping.memory.get("is_old_data_gone"):
        return _leave_empty(shaping, member, seat)
    run.begin("put_back", f"Start {member} on its old data", member.address)
    mongod = members.mongod_of(member)
    with mongod.lock():
        if mongod.aside(_label(run)).exists():
            if wait := processes.kill(shaping, member):
                return wait
            mongod.put_data_back(_label(run))
        members.start(member)
    # From here on it is upkeep's again, since it may not have run before either.
    processes.release(shaping, member, "")
    return shaping.proceed()


def _leave_empty(shaping: Reshaping, member: Member, seat: Seat) -> Outcome:
    """Left to itself it would go on syncing, unwatched, perhaps until the disk is full."""
    if member.seat.votes:
        # Resynced in place: the primary may depend on its vote.
        leaves = f"{member} has no data, and goes on trying to sync."
        shaping.memory.update(state=OperationState.FAILED, leaves=leaves)
        return shaping.follow([])
    mongod = members.mongod_of(member)
    with shaping.run.fenced():
        Member.objects.filter(pk=member.pk).update(should_run=False)
    with mongod.lock():
        if wait := processes.kill(shaping, member):
            return wait
        data_files.make_empty(mongod)
    leaves = (
        f"{member} is stopped, and has no data. Remove it; or resync it and give it back: {seat.description}."
    )
    shaping.memory.update(state=OperationState.FAILED, leaves=leaves)
    return shaping.follow([])
