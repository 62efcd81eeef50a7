"""Keeps this host's watchdog running with current arguments, and stores its reports."""

from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from filelock import Timeout

from controlplane.accounts.events import record_event
from provisioning.domain import cluster, limits
from provisioning.domain.sizes import MEGABYTE, STARTING_SECONDS
from provisioning.drivers.jobs import Job
from provisioning.limits import restrictions
from provisioning.limits.jobs.types import (
    WATCHDOG_MODULE,
    Incident,
    MemberArgs,
    MemberReport,
    WatchdogArgs,
    WatchdogProgress,
)
from provisioning.models import Database, Deployment, DeploymentState, Member, Operation, OperationKind
from provisioning.models.databases import quota_of
from provisioning.runtime import members, processes
from provisioning.runtime.auto_restart import STABLE_SECONDS

# A watchdog outlives an upgrade. Raise this when its arguments or its rules change, and it is replaced.
ARGS_FORMAT = 2
# A database gets one event in this time, however many operations or connections are ended.
QUIET = timedelta(minutes=1)


def _job() -> Job:
    return Job(settings.HOME.jobs / "watchdog")


def reconcile() -> None:
    job, rows = _job(), _members_here()
    is_current = job.has_args and job.args.get("form") == ARGS_FORMAT
    if not (rows and is_current):
        job.stop()
    earlier = job.read_args(WatchdogArgs).members if is_current else {}
    args = WatchdogArgs(_member_args(rows, earlier), ARGS_FORMAT)
    if rows:
        job.start(WATCHDOG_MODULE, args)
    try:
        _act_on_reports(rows, job.read_progress(WatchdogProgress), args)
    finally:
        if job.has_args:
            job.update(args)


def _act_on_reports(rows: list[Member], progress: WatchdogProgress, args: WatchdogArgs) -> None:
    """Records each member's report, and acknowledges its incidents in `args`."""
    for member in rows:
        with suppress(OSError, Timeout):
            _fit_memory_limit(member)
        if (process := members.mongod_of(member).process) and process.age > STARTING_SECONDS:
            with suppress(OSError):
                processes.restore_cpu_weight(member)
        if report := progress.members.get(name := str(member.pk)):
            args.members[name].entered = _record_report(member, report, args.members[name].entered)


def _members_here() -> list[Member]:
    live = (DeploymentState.CREATING, DeploymentState.READY, DeploymentState.RESUMING)
    here = Member.objects.filter(host=settings.HOST_ID, should_run=True, deployment__state__in=live)
    return list(
        here.exclude(address="").exclude(deployment__memory_mb=0).prefetch_related("deployment__members")
    )


def _member_args(rows: list[Member], earlier: dict[str, MemberArgs]) -> dict[str, MemberArgs]:
    if not rows:
        return {}
    deployments = {member.deployment_id for member in rows}
    owners = Database.objects.filter(deployment__in=deployments, is_sandbox=False).select_related("plan")
    databases, access = {database.deployment_id: database for database in owners}, members.accesses()
    # A smaller size is stored before the members have shrunk to it.
    resizing = Operation.objects.unfinished().filter(
        deployment__in=deployments, kind=OperationKind.CHANGE_PLAN
    )
    sizes = resizing.values_list("deployment", "deployment__previous_size")
    before_mb = {pk: size["memory_mb"] for pk, size in sizes if size}

    def args_of(member: Member) -> MemberArgs:
        deployment, database = member.deployment, databases[member.deployment_id]
        others = (other for other in deployment.members.all() if other != member)
        is_shard = cluster.is_shard(member.part)
        is_open = deployment.state == DeploymentState.READY and (is_shard or not member.part)
        return MemberArgs(
            **asdict(access(deployment.key, deployment.tls)),
            address=member.address,
            is_router=member.part == cluster.ROUTERS,
            memory_mb=max(deployment.memory_mb, before_mb.get(deployment.pk, 0)),
            entered=known.entered if (known := earlier.get(str(member.pk))) else {},
            namespace=database.namespace if is_open else "",
            routers=deployment.addresses(cluster.ROUTERS) if is_shard else [],
            quota_bytes=quota_of(database.plan) if deployment.is_shared and database.plan else None,
            places=database.plan.sandboxes if database.plan else 0,
            others_file_limit=restrictions.lowest_file_limit(member, others),
            reserve_bytes=settings.MIN_FREE_DISK_MB * MEGABYTE,
        )

    return {str(member.pk): args_of(member) for member in rows}


def _fit_memory_limit(member: Member) -> None:
    """Resets the memory limit that a start or the watchdog raised, once the member can do without."""
    mongod, usual_mb = members.mongod_of(member), limits.memory_limit_mb(member.deployment.memory_mb)
    if (limit_mb := mongod.isolation.memory_limit_mb) not in (0, usual_mb):
        with mongod.lock(timeout=0):
            if (process := mongod.process) and (limit_mb < usual_mb or process.age > STABLE_SECONDS):
                # Under the lock, since a change of plan may have stored another size.
                mongod.isolation.fit_memory(Deployment.objects.get(pk=member.deployment_id).memory_mb)


def _record_report(member: Member, report: MemberReport, entered: dict[str, float]) -> dict[str, float]:
    figures = {"files": report.files, "file_limit": report.file_limit}
    if report.file_limit and figures != {"files": member.files, "file_limit": member.file_limit}:
        Member.objects.filter(pk=member.pk).update(**figures)
    return {
        namespace: incident.at
        for namespace, incident in report.incidents.items()
        if entered.get(namespace) == incident.at or _record_incident(member.deployment, namespace, incident)
    }


def _record_incident(deployment: Deployment, namespace: str, incident: Incident) -> bool:
    """Records an incident and reconciles the restrictions. Returns False if that must be tried again."""
    found = deployment.databases.live().select_related("plan", "deployment")
    found = found.filter(namespace=namespace) if deployment.is_shared else found
    if not (database := found.first()) or database.state == DeploymentState.FAILED:
        return True
    if database.state != DeploymentState.READY:
        return False
    _record_stop(database, incident)
    return restrictions.reconcile(database)


@transaction.atomic
def _record_stop(database: Database, incident: Incident) -> None:
    if not incident.stop:
        return
    stop, at = incident.stop, datetime.fromtimestamp(incident.stopped_at, UTC)
    is_news = Q(stopped_at=None) | Q(stopped_at__lt=at - QUIET) | (Q(stopped_at__lt=at) & ~Q(stop=stop))
    if Database.objects.filter(is_news, pk=database.pk).update(stop=stop, stopped_at=at):
        record_event(database, "limit.stopped", f"{database}: {stop.explanation}", cause=stop)
