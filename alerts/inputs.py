"""Reads what the rules need about every dedicated database, and decides which readings can be trusted."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.utils import timezone

from alerts.rules.situation import BackupSituation, MemberSituation, Resources, Situation
from insights.latest import latest_readings
from insights.readings import DeploymentReading, MemberReading
from provisioning.domain.layout import MemberConfig
from provisioning.domain.limits import Restriction
from provisioning.domain.observation import MemberRole
from provisioning.domain.sizes import GIGABYTE
from provisioning.models import (
    PAUSE_STATES,
    Channel,
    Database,
    DeploymentState,
    Member,
    PausedPeriod,
    Topology,
    Version,
)

# Sizes are measured less often than members are sampled.
SIZES_STALE_SECONDS = 3600
# Members that all start at once need time to listen, and then wait 10 s before they hold an election.
COLD_START_SECONDS = 45
# A cold start takes this worker along, and a member's crash does not. Their rows look the same.
WORKER_STARTED_AT = timezone.now()

# A named tuple from `values_list`. Model instances would cost several times as much, every few seconds.
Row = Any
DATABASE_COLUMNS = (
    *("id", "team_id", "deployment_id", "deployment__state", "deployment__topology", "deployment__version"),
    *("deployment__is_shared", "plan__storage_gb", "deployment__memory_mb", "stop", "stopped_at"),
    "restriction",
    *("backup_policy__backup_due_at", "backup_policy__captured_at", "backup_policy__hole_found_at"),
)
MEMBER_COLUMNS = (
    *("deployment_id", "address", "config", "role", "seen_at", "version"),
    *("planned_restart_at", "restarts", "restarted_at", "is_too_stale", "part"),
    *("files", "file_limit", "killed_at", "last_error"),
)


def situations(now: datetime) -> Iterator[tuple[Row, Situation]]:
    """Yields each dedicated database's row with the situation that the rules evaluate."""
    served = Database.objects.live().filter(is_sandbox=False).exclude(deployment__state__in=PAUSE_STATES)
    if not (databases := list(served.values_list(*DATABASE_COLUMNS, named=True))):
        return
    deployments = served.values("deployment")
    # Readings first: whatever restart one of them saw is then also in the member's row.
    readings = latest_readings(deployments)
    members = defaultdict(list)
    for row in Member.objects.filter(deployment__in=deployments).values_list(*MEMBER_COLUMNS, named=True):
        members[row.deployment_id].append(row)
    withdrawn = set(Version.objects.filter(channel=Channel.WITHDRAWN).values_list("version", flat=True))
    _excuse_delayed_members(readings, members, now)
    for database in databases:
        own = members[database.deployment_id], readings.get(database.deployment_id)
        yield database, _situation(database, *own, withdrawn, now)


def _excuse_delayed_members(
    readings: dict[UUID, DeploymentReading], members: dict[UUID, list[Row]], now: datetime
) -> None:
    """Drops a delayed member's lag after a resume. Until its delay has passed, it seems the pause behind."""
    delays = {
        (pk, row.address): timedelta(seconds=seconds)
        for pk, rows in members.items()
        for row in rows
        if (seconds := row.config.get("secondaryDelaySecs"))
    }
    if not delays:
        return
    recent = PausedPeriod.objects.filter(until__gt=now - max(delays.values()))
    for pk, until in recent.values_list("database__deployment", "until"):
        if until and (reading := readings.get(pk)):
            excused = [
                replace(sample, lag=None)
                if now - until < delays.get((pk, sample.address), timedelta())
                else sample
                for sample in reading.members
            ]
            readings[pk] = replace(reading, members=tuple(excused))


def _situation(
    database: Row, rows: Sequence[Row], reading: DeploymentReading | None, withdrawn: set[str], now: datetime
) -> Situation:
    is_replica_set = database.deployment__topology != Topology.STANDALONE
    if database.deployment__state != DeploymentState.READY or _is_starting_cold(rows, now):
        unread = tuple(MemberSituation(row.address, part=row.part) for row in rows)
        return Situation(now, unread, in_service=False, is_replica_set=is_replica_set)
    samples = {sample.address: sample for sample in reading.members} if reading else {}
    if database.deployment__topology == Topology.SHARDED:
        # A shard that is being added can wait long for its program, and has no addresses until then.
        members = tuple(
            replace(_member(row, samples.get(row.address), now), part=row.part) for row in rows if row.address
        )
    else:
        members = tuple(_member(row, samples.get(row.address), now) for row in rows)
    versions = {database.deployment__version, *(row.version for row in rows)}
    return Situation(
        now,
        members,
        is_replica_set=is_replica_set,
        sizes=reading.sizes if reading and _sizes_are_current(reading, members, now) else None,
        # A shared deployment's plan gives the quota of one sandbox.
        quota=None if database.deployment__is_shared else int((database.plan__storage_gb or 0) * GIGABYTE),
        memory=database.deployment__memory_mb * 1024**2,
        withdrawn_versions=tuple(sorted(versions & withdrawn)),
        sample_seconds=settings.SAMPLE_SECONDS,
        too_stale=tuple(row.address for row in rows if row.is_too_stale),
        resources=tuple(
            Resources(row.address, row.files, row.file_limit, row.killed_at, row.restarts, row.last_error)
            for row in rows
        ),
        is_migrating=database.restriction == Restriction.MIGRATION,
        stop=database.stop,
        stopped_at=database.stopped_at,
        backups=BackupSituation(
            database.backup_policy__backup_due_at,
            database.backup_policy__captured_at,
            database.backup_policy__hole_found_at,
            settings.OPLOG_SLICE_SECONDS,
        ),
    )


def _is_starting_cold(rows: Sequence[Row], now: datetime) -> bool:
    """Whether all members are starting, as after a reboot. One that needs a second start ends this."""
    started = [
        row
        for row in rows
        if row.restarts == 1
        and (now - row.restarted_at).total_seconds() < COLD_START_SECONDS
        and (row.restarted_at - WORKER_STARTED_AT).total_seconds() < COLD_START_SECONDS
    ]
    return bool(started) and all(row in started or row.planned_restart_at for row in rows)


def _sizes_are_current(reading: DeploymentReading, members: Sequence[MemberSituation], now: datetime) -> bool:
    is_recent = (
        reading.sizes_at is not None and (now - reading.sizes_at).total_seconds() < SIZES_STALE_SECONDS
    )
    return is_recent and any(member.figures for member in members)


def _member(row: Row, sample: MemberReading | None, now: datetime) -> MemberSituation:
    address, conf, planned_at = row.address, MemberConfig.from_mongo(row.config), row.planned_restart_at
    if planned_at and (now - planned_at).total_seconds() < settings.RESTART_ALLOWANCE_SECONDS:
        return MemberSituation(address, conf, away=sample is not None and sample.is_down)
    if sample is None:
        return MemberSituation(address, conf, why_unseen=f"{address} has not been sampled yet.")
    if reason := DeploymentReading((sample,), sample.sampled_at).why_no_data(
        now, settings.SAMPLE_STALE_SECONDS
    ):
        return MemberSituation(address, conf, why_unseen=reason)
    if sample.is_down and row.role != MemberRole.DOWN and row.seen_at and row.seen_at > sample.sampled_at:
        # Taken during a restart: an operation has seen the member up since.
        return MemberSituation(address, conf)
    return MemberSituation(address, conf, sample, overran=planned_at is not None)
