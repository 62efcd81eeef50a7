"""A restore over several hosts. One of them unpacks the backup, and the members on the others sync."""

import time

from django.conf import settings

from controlplane.refusals import Conflict
from provisioning.backups import locations
from provisioning.databases import create
from provisioning.domain.observation import MemberRole
from provisioning.domain.placement import is_loopback
from provisioning.engine.outcomes import Fail, Next, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import Host, Member
from provisioning.restores import seed
from provisioning.runtime import hosts, members, placement


@step(create.give_up)
def restore_choose_host(run: Run) -> Outcome:
    backup, deployment = seed.required_backup(run), run.operation.deployment
    keeper = locations.keeper_of(backup)
    if keeper and keeper.is_agent and "at" in run.operation.params:
        cause = f"The backup is in the home of the host at {keeper.address}, and the oplog in another's."
        return create.give_up(run, f"{cause} {locations.WAY_OUT}")
    if not seed.is_seeded_from(run, backup):
        return Next("restore_install", locations.reading_queue(backup, deployment))
    holders = [member for member in deployment.members.select_related("host") if not member.seat.arbiter]
    holders.sort(key=lambda member: -member.seat.priority)
    seeder = keeper or holders[0].host
    assert seeder
    if all(member.host != seeder for member in holders):
        return _move_to_backup(run, holders[0], seeder)

    def give_ports(host: Host) -> None:
        """The files name every member. The seeder picks its own ports last."""
        for member in deployment.members.filter(host=host).exclude(host=seeder):
            seed.give_address(run, member)

    return hosts.on_each_host(run, give_ports) or Next("restore_install", seeder.queue)


def _move_to_backup(run: Run, member: Member, keeper: Host) -> Outcome:
    """It has no process and no files yet."""
    deployment = run.operation.deployment
    cause = f"The backup is in the home of the host at {keeper.address}, which cannot take a member of it."
    if is_loopback(keeper.address):
        return create.give_up(run, f"{cause} An operator has to give that host an address")
    try:
        with run.fenced():
            placement.lock()
            # Also if it is draining: a restore is one of the ways off it.
            placement.choose([keeper], deployment.memory_mb, [member.seat])
            Member.objects.filter(pk=member.pk).update(host=keeper)
    except Conflict:
        return create.give_up(run, f"{cause} {locations.WAY_OUT}")
    return Next("create_install")


@step(create.give_up, lambda run: hosts.INSTALL_DEADLINE_SECONDS)
def restore_spread(run: Run) -> Outcome:
    """The files can need another version than the one that was installed for them."""
    outcome = hosts.on_each_host(run, lambda host: hosts.install(run, run.operation.deployment.version))
    if isinstance(outcome, Fail):
        return create.give_up(run, outcome.reason)
    return outcome or Next("create_start")


def _extend(run: Run, reason: str) -> Outcome:
    is_at_work = time.time() - run.memory.get("copying_at", 0) < settings.MEMBER_DEADLINE_SECONDS / 2
    return Next("restore_await_copies") if is_at_work else create.give_up(run, reason)


@step(_extend)
def restore_await_copies(run: Run) -> Outcome:
    deployment = run.operation.deployment
    if len(hosts.hosts_of(deployment)) == 1:
        return Next("create_initiate")
    run.begin("sync", "Let the members on other hosts copy the data")
    seen = members.observe(deployment)
    ready = (MemberRole.PRIMARY, MemberRole.SECONDARY, MemberRole.ARBITER)
    if not (behind := [member for member in seen.members if member.role not in ready]):
        return Next("create_initiate")
    if any(member.sync_source or member.copied is not None for member in behind):
        run.memory["copying_at"] = time.time()
    return Wait(f"{behind[0].address} has yet to copy the data", 0.5 if run.waited < 30 else 2)
