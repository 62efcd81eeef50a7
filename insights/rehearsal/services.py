"""Starts a rehearsal. The caller has checked the role."""

import secrets

from django.db import transaction
from django.utils import timezone

from controlplane.accounts.events import record_event
from controlplane.refusals import Conflict, Refusal
from controlplane.times.durations import duration
from insights.rehearsal.params import USUAL_SECONDS, RehearsalParams
from insights.rehearsal.workflows import REHEARSE
from provisioning.backups import schedule
from provisioning.backups import services as backups
from provisioning.databases import services as databases
from provisioning.engine import queue
from provisioning.models import Database, Deployment, Occasion, Operation, OperationKind, Topology
from provisioning.restores.params import RestoreParams
from provisioning.restores.workflows import RESTORE
from provisioning.rolling import services as rolling
from provisioning.rolling.params import ChangeVersionParams
from provisioning.rolling.plans import hops_and_path_check
from provisioning.runtime import operations, readiness
from provisioning.runtime.operations import Requester


@transaction.atomic
def rehearse(
    by: Requester,
    deployment: Deployment,
    version: str,
    record_reads: bool = False,
    record_seconds: int | None = None,
) -> Operation:
    deployment = Deployment.locked(deployment.pk)
    source, target = readiness.database_of(deployment), rolling.target_version(version)
    backups.policy_of(source)
    operations.refuse_second_change(deployment)
    params = RehearsalParams(
        target, deployment.version, record_reads, _seconds(source, record_reads, record_seconds)
    )
    title = f"Rehearse the change of {source} from {deployment.version} to {target}"
    if record_reads and params.is_control:
        title = f"Rehearse a restart of {source} on {target}"
    else:
        hops_and_path_check(deployment, deployment.fcv, ChangeVersionParams(target, deployment.version, True))
    if earlier := deployment.operations.unfinished().filter(kind=OperationKind.REHEARSE).first():
        raise Conflict("rehearsal_in_progress", f"“{earlier.title}” is already running. Wait for it to end.")
    rehearsal = operations.enqueue(by, REHEARSE, source, title, params)
    origin, scratch = _origin(source, deployment, must_be_new=record_reads), _scratch(source, deployment)
    if record_reads:
        # Documents that expired between the two replays would look like a difference.
        scratch.expiry_paused_at = timezone.now()
        scratch.save(update_fields=["expiry_paused_at"])
        consent = f"Agreed to record the reads of {source} for {duration(params.record_seconds)}."
        record_event(rehearsal, "rehearsal.consented", consent, by.user, seconds=params.record_seconds)
    queue.add(RESTORE, scratch, f"Restore a copy of {source}", origin, parent=rehearsal)
    return rehearsal


def _seconds(source: Database, record_reads: bool, seconds: int | None) -> int:
    """Returns how long to record, or refuses a recording that nobody has agreed to."""
    if seconds and not record_reads:
        message = (
            "Reads are recorded only with consent. Set record_reads to true, or leave record_seconds out."
        )
        raise Refusal("consent_required", message, field="record_reads")
    if record_reads and source.holds_sandboxes:
        cause = "The reads of a shared deployment belong to many teams, who have not agreed to a recording."
        raise Conflict("shared_deployment", f"{cause} Rehearse without it.")
    return (seconds or USUAL_SECONDS) if record_reads else 0


def _origin(source: Database, deployment: Deployment, must_be_new: bool) -> RestoreParams:
    """Chooses a rehearsal's backup: the newest, or a new one if its version, FCV or options differ.

    Recorded reads need a new one, since they ask mostly for recent documents.
    """
    newest = None if must_be_new else source.backups.sound().first()
    if newest and (newest.version, newest.fcv, newest.options) == (
        deployment.version,
        deployment.fcv,
        deployment.options,
    ):
        return RestoreParams(backups.lock_backup(newest).pk, source=source.pk)
    backups.require_below_backup_limit(source)
    return RestoreParams(after=schedule.add_backup(source, Occasion.BEFORE_COPY).pk, source=source.pk)


def _scratch(source: Database, deployment: Deployment) -> Database:
    """Stores the rehearsal's scratch database, without member delays, which would only slow it down."""
    assert source.plan
    confs = [member.config | {"secondaryDelaySecs": 0} for member in deployment.members.all()]
    scratch = databases.new_database(
        source.team,
        f"rehearsal-{secrets.token_hex(4)}",
        source.plan.slug,
        deployment.version,
        confs if deployment.topology == Topology.REPLICA_SET else None,
        namespace=source.namespace,
        is_scratch=True,
        topology=deployment.topology,
    )
    databases.start_with_tls(scratch, deployment.tls)
    return scratch
