"""A cluster's backup: one row that customers see, and an ordinary backup of each part under it."""

from collections import ChainMap
from datetime import datetime

from django.utils import timezone
from pymongo.errors import ConnectionFailure

from provisioning.backups import locations
from provisioning.backups.jobs.types import FollowArgs
from provisioning.domain import cluster
from provisioning.domain.versions import sort_key
from provisioning.drivers import contents, oplog, sharding
from provisioning.models import Backup, Database, Deployment, Host, OperationKind, TimelineEntry
from provisioning.runtime import members


def joins_of(database: Database) -> list[datetime]:
    """Lists when shards were offered to the cluster. No backup from before such a time reaches past it."""
    steps = TimelineEntry.objects.filter(
        operation__database=database, operation__kind=OperationKind.ADD_SHARD, name="join"
    )
    return sorted(steps.values_list("started_at", flat=True))


def off_common_host(deployment: Deployment) -> list[str]:
    """Lists the members to avoid without a bucket: a download needs every part in one host's home."""
    if locations.bucket():
        return []
    holders = list(deployment.members.exclude(part=cluster.ROUTERS))
    present = Host.objects.filter(members__in=holders).exclude(pk__in=Host.objects.away())
    for host in present.distinct().order_by("is_agent", "pk"):
        if {m.part for m in holders if m.host_id == host.pk} == {m.part for m in holders}:
            return [member.address for member in holders if member.host_id != host.pk]
    return []


def follow_args(deployment: Deployment, part: Backup, position: int) -> FollowArgs:
    access = members.access(deployment)
    return FollowArgs(
        key=access.key,
        ca_file=access.ca_file,
        addresses=deployment.addresses(part.part),
        position=position,
        folder=f"{part.folder}/oplog",
    )


def align(deployment: Deployment, whole: Backup) -> dict[str, tuple[int, int]]:
    """Gives the backup a cluster time that is past all of its parts' files.

    Returns each part's oplog positions at or before that time, and after it.
    """
    primaries = {part.part: members.leader(deployment, part.part) for part in whole.parts}
    before = {name: oplog.mark(primary, "cluster backup") for name, primary in primaries.items()}
    whole.position, whole.consistent_at = max(before.values()), timezone.now()
    whole.shard_keys = sharding.all_keys(primaries[cluster.CONFIG], whole.database.namespace)
    shards = (primary for name, primary in primaries.items() if cluster.is_shard(name))
    whole.collections = dict(
        ChainMap(*(contents.listing(shard, whole.database.namespace) for shard in shards))
    )
    for primary in primaries.values():
        oplog.advance_clock(primary, whole.position)
    after = {name: oplog.mark(primary, "cluster backup") for name, primary in primaries.items()}
    if min(after.values()) <= whole.position:
        raise ConnectionFailure("a member was restarted meanwhile")
    return {name: (before[name], after[name]) for name in primaries}


def sum_up(whole: Backup) -> None:
    """Describes the whole by its finished parts."""
    parts = whole.parts
    newest = max(parts, key=lambda part: sort_key(part.version))
    whole.version, whole.options = newest.version, newest.options
    whole.fcv = parts[0].fcv
    whole.file_bytes = sum(part.file_bytes for part in parts)
    whole.stored_bytes = sum(part.stored_bytes for part in parts)
    # Where a backup is kept follows from its member.
    whole.member = max(parts, key=lambda part: bool(locations.agent_storing(part))).member
