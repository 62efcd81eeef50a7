"""New databases from a backup: restores and clones. The caller has checked the role."""

from contextlib import suppress
from datetime import UTC, datetime
from uuid import UUID

from django.db import transaction
from django.utils import timezone
from pymongo.errors import PyMongoError

from controlplane.pool import MEMBERS, take_slot
from controlplane.refusals import Conflict, Refusal
from controlplane.times.moments import next_second, shown, shown_with_zone
from provisioning.backups import capture, locations, replays, schedule
from provisioning.backups import services as backups
from provisioning.backups.rules import window
from provisioning.catalogue import plans, versions
from provisioning.databases import services as databases
from provisioning.domain import cluster
from provisioning.domain.sandboxes import more_than_one, too_large
from provisioning.domain.versions import Series
from provisioning.drivers import contents, sandboxes
from provisioning.models import (
    Backup,
    BackupPolicy,
    Database,
    DeploymentState,
    Occasion,
    Operation,
    Plan,
    catalogue,
)
from provisioning.models.databases import quota_of
from provisioning.restores.params import RestoreParams
from provisioning.restores.workflows import CLONE, RESTORE, RESTORE_IN_PLACE
from provisioning.runtime import members, operations, readiness, shared
from provisioning.runtime.operations import Requester
from provisioning.users import services as users


@transaction.atomic
def restore(
    by: Requester,
    source: Database,
    name: str,
    backup: UUID | None = None,
    at: datetime | None = None,
    plan: str = "",
    keep_users: bool = False,
) -> Operation:
    base, moment = restore_point(source, backup, at)
    version = replays.version_at(base, moment) if moment else base.version
    assert source.plan
    chosen = plans.resolve(plan) if plan else source.plan
    database = _new_copy(
        source,
        name,
        chosen,
        _sandbox_version(source, chosen) if chosen.is_shared else version,
        pauses_expiry=True,
        shards=sum(cluster.is_shard(part.part) for part in base.parts),
    )
    if keep_users:
        users.copy_users(source, database)
    params = RestoreParams(
        base.pk,
        source=source.pk,
        at=moment.astimezone(UTC) if moment else None,
        extra_shards=_extra_shards(database),
    )
    title = f"Restore {source} as of {shown_with_zone(moment) if moment else base} to {database}"
    return operations.enqueue(by, RESTORE, database, title, params)


@transaction.atomic
def restore_in_place(
    by: Requester, database: Database, backup: UUID | None = None, at: datetime | None = None
) -> Operation:
    readiness.lock_changeable(database)
    _require_own_deployment(database)
    if earlier := database.operations.unfinished().filter(kind=RESTORE_IN_PLACE.kind).first():
        raise Conflict("already_requested", f"“{earlier}” is under way. Wait for it, or cancel it.")
    base, moment = restore_point(database, backup, at)
    params = RestoreParams(base.pk, source=database.pk, at=moment.astimezone(UTC) if moment else None)
    title = f"Restore {database} in place, as of {shown_with_zone(moment) if moment else base}"
    return operations.enqueue(by, RESTORE_IN_PLACE, database, title, params)


@transaction.atomic
def preview_in_place(
    database: Database, backup: UUID | None = None, at: datetime | None = None
) -> tuple[datetime, str]:
    """Returns the moment that the data would be of, and the version that the database would run."""
    _require_own_deployment(database)
    base, moment = restore_point(database, backup, at)
    then, now = replays.version_at(base, moment) if moment else base.version, database.deployment.version
    assert base.consistent_at
    return moment or base.consistent_at, now if Series.of(then) == Series.of(now) else then


def _require_own_deployment(database: Database) -> None:
    operations.require_offered(database.deployment, RESTORE_IN_PLACE)
    if database.is_sandbox:
        cause = "A sandbox has no servers of its own to replace. Restore it to a new database."
        raise Conflict("shared_deployment", cause)


def restore_point(
    source: Database, backup: UUID | None, at: datetime | None
) -> tuple[Backup, datetime | None]:
    """Returns the backup to start from, locked against expiry, and the time to replay to, if any."""
    backups.policy_of(source)
    shared.require_one_owner(source)
    if bool(backup) == bool(at):
        raise Refusal("backup_or_at", "Give either a backup or a time (at), and not both.", field="at")
    return backups.lock_backup(_base_for(source, at) if at else backup_named(source, backup)), at


def _new_copy(
    source: Database, name: str, plan: Plan, version: str, pauses_expiry: bool, shards: int
) -> Database:
    database = databases.new_database(
        source.team, name, plan.slug, version, namespace=source.namespace, shards=shards
    )
    databases.inherit_from(database, source, pauses_expiry)
    return database


def _extra_shards(database: Database) -> int:
    assert database.plan
    return max(0, len(database.deployment.shards) - database.plan.shards)


def _sandbox_version(source: Database, plan: Plan) -> str:
    """Returns the version for a restore into a sandbox: the source's if on offer, or else the default.

    A sandbox is filled by a dump, so no shared server has to be opened on the backup's old version.
    """
    offered = catalogue.selectable_versions().filter(channel__in=plan.channels)
    same = offered.filter(version=source.deployment.version).first()
    return (same or versions.resolve(None)).version


def backup_named(source: Database, backup_id: UUID | None) -> Backup:
    if not (backup := source.backups.good().filter(pk=str(backup_id)).first()):
        raise Refusal("unknown_backup", f"{source} has no backup {backup_id}.", field="backup")
    return backup


def _base_for(source: Database, at: datetime) -> Backup:
    if at > timezone.now():
        raise Refusal(
            "outside_window",
            f"{shown_with_zone(at)} is in the future. It is {shown(timezone.now())} now.",
            field="at",
        )
    bases, chains = capture.bases_of(source), capture.chains_of(source)
    if not bases and locations.on_agents(source.backups.sound().exclude(position=None)).exists():
        cause = "Its backups are on another host than its captured oplog, so only a backup can be restored."
        raise Refusal("no_window", f"{cause} {locations.BUCKET_ADVICE}", field="at")
    if not bases:
        cause = (
            "A point-in-time restore needs a replica set or sharded cluster that has a backup. "
            "Choose a backup instead, or take one first."
        )
        raise Refusal("no_window", cause, field="at")
    if not (base := window.base_for(at, bases)):
        raise Refusal(
            "outside_window",
            f"The oldest backup is from {shown(bases[0].at)}. "
            f"Choose a later time than {shown_with_zone(at)}.",
            field="at",
        )
    is_capturing = BackupPolicy.objects.filter(pk=source.pk, position__isnull=False).exists()
    if not (window.chain_to(at, base, chains) or (is_capturing and window.may_yet_reach(base, chains))):
        stretches = window.window(bases, chains).restorable
        choices = (
            "; ".join(f"{shown(next_second(s.start))} to {shown(s.end or s.start)}" for s in stretches)
            or "only the backups"
        )
        raise Refusal(
            "outside_window",
            f"The oplog up to {shown_with_zone(at)} was not captured, or is damaged. Restorable: {choices}.",
            field="at",
        )
    return source.backups.sound().filter(position=base.position)[0]


def clone(
    by: Requester,
    source: Database,
    name: str,
    plan: str,
    version: str | None = None,
    keep_users: bool = False,
) -> Operation:
    """Queues a clone. It takes a new backup, so the clone is consistent however busy the source is."""
    shared.require_one_owner(source)
    chosen, number = plans.resolve(plan), source.deployment.version
    if version or chosen.is_shared:
        # No shared server is opened on a withdrawn version.
        number = versions.resolve(version or number).version
    plans.require_channel(chosen, number)
    if chosen.is_shared:
        _require_fit(source, quota_of(chosen))
    with transaction.atomic():
        backups.require_below_backup_limit(source)
        # Only on its own version does a cluster's clone get each shard's files.
        shards = len(source.deployment.shards) if number == source.deployment.version else 0
        database = _new_copy(source, name, chosen, number, bool(source.any_expiry_paused_at), shards)
        if keep_users:
            users.copy_users(source, database)
        taking = schedule.add_backup(source, Occasion.BEFORE_COPY)
        params = RestoreParams(after=taking.pk, source=source.pk, extra_shards=_extra_shards(database))
        title = f"Clone {source} to {database} on {number}"
        return operations.enqueue(by, CLONE, database, title, params)


def _require_fit(source: Database, quota_bytes: int) -> None:
    """Refuses a source above the quota, before a backup is wasted. The copy is measured again later."""
    backups.policy_of(source)
    take_slot(source.team_id, MEMBERS)
    if source.state == DeploymentState.READY and (primary := members.observe(source.deployment).primary):
        server = members.endpoint(source.deployment, primary.address)
        with suppress(PyMongoError):
            if not source.is_sandbox and (names := contents.databases(server, source.namespace))[1:]:
                raise more_than_one(names)
            if sandboxes.stored_bytes(server, source.namespace) > quota_bytes:
                raise too_large(quota_bytes)
