"""After a restore of the control plane, each host corrects its members' rows from their folders.

It stops no process and removes no file. Until it is done, the host starts no member, and no operation
begins on a deployment that has one there.
"""

from collections import defaultdict
from contextlib import suppress
from uuid import UUID

from django.conf import settings
from django.db import transaction

from controlplane.accounts.events import record_event
from provisioning.backups import policies
from provisioning.domain import cluster
from provisioning.domain.observation import MemberRole
from provisioning.domain.text import counted, listed
from provisioning.domain.versions import sort_key
from provisioning.drivers.last_start import LastStart
from provisioning.drivers.mongod import Mongod, started_from
from provisioning.models import PAUSE_STATES, Deployment, DeploymentState, Host, Member, Topology
from provisioning.runtime import members, pauses

IN_SERVICE = (DeploymentState.CREATING, DeploymentState.READY, *PAUSE_STATES)


def take_if_due() -> list[str]:
    """Takes this host's inventory if due. Returns the findings, which it also records as events."""
    due = Host.objects.filter(pk=settings.HOST_ID, awaits_inventory=True)
    if not due.exists():
        return []
    running = _reclaim_processes()
    with transaction.atomic():
        # Lock every host: inventories run one at a time, so the last one sees what every other has found.
        list(Host.objects.select_for_update(no_key=True).order_by("pk"))
        if not (host := due.first()):
            return []
        due.update(awaits_inventory=False)
        return _take(host, running)


def unknown_member_folders() -> list[str]:
    """Returns the names of the member folders on this host that have no row."""
    ids = set()
    for folder in settings.HOME.members.iterdir():
        with suppress(ValueError):
            ids.add(UUID(folder.name))
    return sorted(
        map(str, ids - set(Member.objects.filter(host=settings.HOST_ID).values_list("pk", flat=True)))
    )


def _reclaim_processes() -> set[str]:
    running = started_from(settings.HOME)
    for name, process in running.items():
        mongod = Mongod(settings.HOME, name, members.member_user(), is_member=True)
        with suppress(FileNotFoundError, ProcessLookupError), mongod.lock():
            if not mongod.process:
                mongod.reclaim(process)
    return set(running)


def _take(host: Host, running: set[str]) -> list[str]:
    news: dict[Deployment, list[str]] = defaultdict(list)
    for name in unknown_member_folders():
        if member := _adopt(host, name):
            news[member.deployment].append(f"{member} was added after the backup, and is now managed again.")
    here = list(host.members.select_related("deployment"))
    for member in here:
        news[member.deployment] += _correct_member(member, str(member.pk) in running)
    messages = []
    busy = {member.deployment_id for member in here if str(member.pk) in running}
    for deployment, sentences in news.items():
        sentences.extend(_correct_pause(Deployment.objects.get(pk=deployment.pk), deployment.pk in busy))
        if found := [*sentences, *_correct_deployment(Deployment.objects.get(pk=deployment.pk))]:
            database = deployment.database
            messages.append(" ".join([f"{database}, after a restore of the control plane:", *found]))
            record_event(database, "deployment.inventoried", messages[-1])
    serving = sum(str(member.pk) in running for member in here)
    summary = f"The host {host} found {serving} of its {counted(len(here), 'member')} running."
    if unknown := unknown_member_folders():
        summary += (
            f" The metadata database has no record of {listed(unknown)} in {settings.HOME.members}. "
            "They are left as they are."
        )
    record_event(host, "host.inventoried", summary)
    return [summary, *messages]


def _adopt(host: Host, name: str) -> Member | None:
    """Creates the row of a member that was added since the backup, from its folder.

    Member numbers are never reused, which distinguishes an added member from a removed one.
    """
    if not (start := LastStart.kept_in(settings.HOME.members / name)):
        return None
    owners = Deployment.objects.filter(state__in=IN_SERVICE, highest_removed_number__lt=start.number)
    deployment = owners.filter(pk=start.deployment).exclude(members__number=start.number).first()
    if not deployment or host.members.filter(address=start.address).exists():
        return None
    if cluster.is_shard(start.part) and start.part not in deployment.shards:
        # Its files do not say whether it joined. Adding a shard again settles that for every shard.
        deployment.joining_shard = cluster.in_order({start.part, deployment.joining_shard} - {""})[-1]
        deployment.save(update_fields=["joining_shard"])
    place = {"number": start.number, "part": start.part, "config": start.config, "address": start.address}
    return deployment.members.create(pk=name, host=host, should_run=True, **place, **deployment.member_fields)


def _correct_member(member: Member, is_running: bool) -> list[str]:
    deployment, mongod = member.deployment, members.mongod_of(member)
    if deployment.state not in IN_SERVICE:
        return []
    row = Member.objects.filter(pk=member.pk)
    if not (start := LastStart.kept_in(mongod.folder)):
        # On an empty folder it would pass for the database, and be backed up in its place.
        row.update(should_run=False, role=MemberRole.DOWN, planned_restart_at=None)
        how = (
            "The version and options that it last ran with are unknown"
            if mongod.last_stamp
            else "Its files are gone"
        )
        return [f"{member.address or f'Member {member.number}'} will not be started. {how}."]
    # One that was removed since can have left its port to another.
    rivals = Member.objects.filter(host=member.host_id, address=start.address).exclude(pk=member.pk)
    rivals.update(address="", should_run=False)
    is_same = member.spec.stamp.digest == start.spec.stamp.digest
    # Its row is from before its first start, and it may hold data by now.
    is_new = deployment.state == DeploymentState.CREATING or deployment.joining_shard == member.part != ""
    row.update(
        address=start.address,
        wanted_version=start.spec.version,
        # Options that can be set live are in the row, and in no start.
        wanted_options=member.wanted_options if is_same else start.spec.options,
        wanted_tls=start.spec.tls,
        generation=start.spec.generation,
        should_run=member.should_run or is_running or is_new,
        planned_restart_at=None,
    )
    if deployment.is_sharded or (start.replica_set, bool(start.replica_set)) == (
        deployment.replica_set,
        deployment.topology == Topology.REPLICA_SET,
    ):
        return []
    topology = Topology.REPLICA_SET if start.replica_set else Topology.STANDALONE
    changed = Deployment.objects.filter(pk=deployment.pk).exclude(
        topology=topology, replica_set=start.replica_set
    )
    is_news = changed.update(topology=topology, replica_set=start.replica_set)
    return [f"It is a {topology.label.lower()} now."] if is_news else []


def _correct_pause(deployment: Deployment, is_running: bool) -> list[str]:
    """Ends a pause whose operation was cancelled halfway, or that has been resumed since the backup."""
    if deployment.state not in PAUSE_STATES or (
        deployment.state == DeploymentState.PAUSED and not is_running
    ):
        return []
    was = deployment.state
    pauses.end(deployment)
    policies.replan(deployment.database)
    return [f"It was {was} in the backup, and is in service now."]


def _correct_deployment(deployment: Deployment) -> list[str]:
    """Corrects the deployment's row from its members' rows, and returns the findings.

    It takes the newest member's spec, since a restart or a rollback leads to the deployment's spec.
    """
    if deployment.state not in IN_SERVICE:
        return []
    found, rows = [], list(deployment.members.filter(should_run=True, host__awaits_inventory=False))
    if rows:
        newest = max(rows, key=lambda row: (sort_key(row.wanted_version), row.generation))
        is_same = newest.spec.stamp.digest == deployment.spec.stamp.digest
        if newest.wanted_version != deployment.version:
            found.append(f"It runs {newest.wanted_version}, and not {deployment.version} as in the backup.")
            deployment.previous_version, deployment.version = deployment.version, newest.wanted_version
        if not is_same:
            deployment.options, deployment.tls = newest.wanted_options, newest.wanted_tls
        if len({row.spec.stamp.digest for row in rows}) > 1:
            found.append(
                "Its members differ in version or options. "
                f"A restart brings them all to {deployment.version}."
            )
    is_last = not Host.objects.awaiting_inventory().filter(members__deployment=deployment).exists()
    if deployment.state == DeploymentState.CREATING and (rows or is_last):
        deployment.state = DeploymentState.READY if rows else DeploymentState.FAILED
        # So that deleting it takes a last backup.
        deployment.databases.filter(is_sandbox=False).update(has_served=bool(rows))
        found.append(
            "It was being created, and may be incomplete." if rows else "It was never created. Delete it."
        )
    elif is_last and not rows:
        found.append(
            "No member is left. "
            "An operator can recover the database, or you can delete it without a final backup."
        )
    if shard := deployment.joining_shard:
        found.append(f"Adding {shard} may not have finished. Add a shard again to finish it.")
    deployment.save(update_fields=["version", "previous_version", "options", "tls", "state"])
    return found
