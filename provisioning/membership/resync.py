"""Empties a member that has no vote, and keeps its old data until it has synced, if the disk allows."""

from django.conf import settings

from controlplane.files import free_mb
from provisioning.domain.layout import MemberConfig
from provisioning.domain.observation import MemberRole
from provisioning.drivers import data_files, footprint
from provisioning.engine.outcomes import Done, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.membership.state import (
    Change,
    MemberTask,
    give_up,
    its_host,
)
from provisioning.models import Member
from provisioning.runtime import members, processes
from provisioning.runtime import processes as runtime_processes


def _label(run: Run) -> str:
    return run.operation.pk.hex[:8]


@step("shape_set_aside", on=its_host, overdue=give_up)
def set_aside(run: Run[MemberTask]) -> Outcome:
    change = Change(run)
    member = change.member
    mongod = members.mongod_of(member)
    run.begin("set_aside", f"Stop {member} and set its data aside", member.address)
    if mongod.aside(_label(run)).exists():
        return Done()  # A worker died just after the move.
    seen = change.observe()
    if not (seen.primary and seen.primary.writable and seen[member.address].conf == change.task.conf):
        return Wait("there is no primary to copy from", 0.5)
    source = footprint.measure(members.endpoint(change.deployment, seen.primary.address), replicated=True)
    change.mark_planned_restart(member)
    with mongod.lock():
        change.run.lease.renew()
        if wait := processes.kill(member):
            return wait
        lacking_mb = source.copy_mb + settings.MIN_FREE_DISK_MB - free_mb(settings.HOME.members)
        if lacking_mb > mongod.data_mb:
            cause = f"Even without the old data, the disk lacks {lacking_mb - mongod.data_mb:,.0f} MB"
            return change.give_up(f"{cause} for a fresh copy. Ask an operator to make room")
        with run.fenced():
            change.state.has_room_for_both = lacking_mb <= 0
            Member.objects.filter(pk=member.pk).update(
                is_too_stale=False, role=MemberRole.STARTING, should_run=True
            )
        mongod.set_data_aside(_label(run))
    return Done()


@step("shape_make_room", on=its_host, overdue=give_up)
def make_room(run: Run[MemberTask]) -> Outcome:
    change = Change(run)
    if not change.state.has_room_for_both:
        with run.fenced():
            change.state.is_old_data_gone = True
        _discard_aside(change, "Remove the old data now, since the disk has no room for both copies")
    return Done()


@step("shape_discard_aside", on=its_host, overdue=give_up)
def discard_aside(run: Run[MemberTask]) -> Outcome:
    change = Change(run)
    if change.state.has_room_for_both:
        _discard_aside(change, "Remove the old data")
    return Done()


def _discard_aside(change: Change, title: str) -> None:
    mongod = members.mongod_of(change.member)
    change.run.begin("remove", title, change.member.address)
    with mongod.lock():
        change.run.lease.renew()
        mongod.discard_aside(_label(change.run))
    change.run.end()


@step("shape_put_back", on=its_host, overdue=give_up)
def put_back(run: Run[MemberTask]) -> Outcome:
    change = Change(run)
    member, conf = change.member, change.task.conf
    if conf and change.state.is_old_data_gone:
        return _leave_empty(change, member, conf)
    run.begin("put_back", f"Start {member} on its old data", member.address)
    mongod = members.mongod_of(member)
    with mongod.lock():
        if mongod.aside(_label(run)).exists():
            change.run.lease.renew()
            if wait := processes.kill(member):
                return wait
            mongod.put_data_back(_label(run))
        runtime_processes.start(member)
    # Leave it to automatic restarts without waiting: it may not have been running before either.
    change.release(member, "")
    return Done()


def _leave_empty(change: Change, member: Member, conf: MemberConfig) -> Outcome:
    """Stops a member whose old data is gone. It would go on syncing, perhaps until the disk is full."""
    if member.conf.votes:
        # Resynced in place: the primary may depend on its vote.
        leaves = f"{member} has no data, and keeps trying to sync."
        return change.stop_undoing(leaves)
    mongod = members.mongod_of(member)
    with change.run.fenced():
        Member.objects.filter(pk=member.pk).update(should_run=False)
    with mongod.lock():
        change.run.lease.renew()
        if wait := processes.kill(member):
            return wait
        data_files.make_empty(mongod)
    leaves = (
        f"{member} is stopped, and has no data. "
        f"Remove it, or resync it and change it back to: {conf.description}."
    )
    return change.stop_undoing(leaves)
