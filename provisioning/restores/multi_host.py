"""A restore over several hosts. One of them unpacks the backup, and the members on the others sync."""

from controlplane.refusals import Conflict
from provisioning.backups import locations, recovery
from provisioning.databases import create
from provisioning.domain.placement import is_loopback
from provisioning.engine.outcomes import Call, Done, Fail, OnHost, Outcome
from provisioning.engine.run import Run
from provisioning.engine.steps import Step, Task, same_host, step
from provisioning.models import Deployment, Host, Member
from provisioning.restores import seed
from provisioning.runtime import hosts, placement


def why_unreadable(run: Run, backup_host: Host | None) -> Fail | None:
    if backup_host and backup_host.is_agent and seed.restore_time(run):
        cause = (
            f"The backup is on the local disk of the host at {backup_host.address}, and the oplog is on "
            "another host's."
        )
        return Fail(f"{cause} {locations.BUCKET_ADVICE}")
    return None


def _continue_on(run: Run, queue: str) -> Outcome:
    """Ends the task on that host, where the next steps stay."""
    return Done() if run.operation.queue == queue else OnHost(queue)


@step("restore_check_location")
def check_location(run: Run) -> Outcome:
    """Moves the operation to a host that can read the backup."""
    backup = seed.required_backup(run)
    queue = locations.reading_queue(backup, run.operation.deployment)
    failure = recovery.why_scattered(backup) or why_unreadable(run, locations.host_storing(backup))
    return failure or _continue_on(run, queue)


def holders_of(deployment: Deployment, part: str = "") -> list[Member]:
    """Lists a set's members that hold data, the likeliest primary first."""
    holders = [m for m in deployment.members.filter(part=part).select_related("host") if not m.conf.arbiter]
    return sorted(holders, key=lambda member: -member.conf.priority)


@step("restore_choose_host")
def choose_seeder(run: Run) -> Outcome:
    """Picks ports for the other hosts' members, then moves to the host that will unpack the backup."""
    backup_host, deployment = locations.host_storing(seed.required_backup(run)), run.operation.deployment
    if failure := why_unreadable(run, backup_host):
        return failure
    holders = holders_of(deployment)
    seeder = backup_host or holders[0].host
    assert seeder
    if all(member.host != seeder for member in holders):
        return move_to_backup(run, holders[0], seeder, then=choose_seeder)

    def assign_ports(host: Host) -> None:
        # The files name every member. The seeder picks its own ports last.
        for member in deployment.members.filter(host=host).exclude(host=seeder):
            seed.assign_address(run, member)

    return hosts.on_each_host(run, assign_ports) or _continue_on(run, seeder.queue)


def move_to_backup(run: Run, member: Member, backup_host: Host, then: Step) -> Outcome:
    """Places a member, which has no process and no files yet, on the host that keeps the backup."""
    deployment = run.operation.deployment
    cause = (
        f"The backup is on the local disk of the host at {backup_host.address}, which cannot run a member "
        "of the new database."
    )
    if is_loopback(backup_host.address):
        return Fail(f"{cause} An operator has to give that host a network address")
    try:
        with run.fenced():
            placement.lock()
            # Also if it is draining: a restore is one of the ways off it.
            placement.choose([backup_host], deployment.memory_mb, [member.conf])
            Member.objects.filter(pk=member.pk).update(host=backup_host)
    except Conflict:
        return Fail(f"{cause} {locations.BUCKET_ADVICE}")
    return Call([Task(create.install)], then=then)


@step("restore_spread", on=same_host, deadline=hosts.install_deadline)
def install_everywhere(run: Run) -> Outcome:
    """Installs on every host the version that the restored files need, which may be a new one."""
    return (
        hosts.on_each_host(run, lambda host: hosts.install(run, run.operation.deployment.version)) or Done()
    )
