"""Keeps this host's watchdog running with the right orders, and enters what it reports into SQL."""

from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from filelock import Timeout

from provisioning.domain import cluster, limits
from provisioning.domain.limits import Stop
from provisioning.domain.sizes import MEGABYTE
from provisioning.drivers.jobs import Job
from provisioning.limits import restrictions
from provisioning.models import Database, Deployment, DeploymentState, Member, Operation, OperationKind
from provisioning.models.databases import quota_of
from provisioning.runtime import members
from provisioning.runtime.auto_restart import STABLE_SECONDS

# A watchdog outlives an upgrade. Raise this when its orders or its rules change, and it is replaced.
FORM = 1
# A database gets one event in this time, however much is ended.
QUIET = timedelta(minutes=1)


def _job() -> Job:
    return Job(settings.HOME.jobs / "watchdog")


def tend() -> None:
    job, rows = _job(), _members_here()
    if job.is_ordered and (not rows or job.orders.get("form") != FORM):
        job.stop()
    earlier = job.orders.get("members", {}) if job.is_ordered else {}
    given = _orders(rows, earlier)
    if rows:
        job.start("provisioning.limits.jobs.watchdog", members=given, form=FORM)
    if job.is_ordered:
        job.amend(members=given)
    reports = job.progress.get("members", {})
    for member in rows:
        with suppress(OSError, Timeout):
            _fit_memory_limit(member)
        if report := reports.get(name := str(member.pk)):
            given[name]["entered"] = _enter(member, report, given[name]["entered"])
    if rows:
        job.amend(members=given)


def _members_here() -> list[Member]:
    live = (DeploymentState.CREATING, DeploymentState.READY)
    here = Member.objects.filter(host=settings.HOST_ID, should_run=True, deployment__state__in=live)
    return list(
        here.exclude(address="").exclude(deployment__memory_mb=0).prefetch_related("deployment__members")
    )


def _orders(rows: list[Member], earlier: dict[str, Any]) -> dict[str, dict[str, Any]]:
    if not rows:
        return {}
    deployments = {member.deployment_id for member in rows}
    owners = Database.objects.filter(deployment__in=deployments, is_sandbox=False).select_related("plan")
    databases, access = {database.deployment_id: database for database in owners}, members.accesses()
    # A smaller size is stored before the members have shrunk to it.
    resizes = Operation.objects.unfinished().filter(deployment__in=deployments, memory__has_key="before")
    sizes = resizes.filter(kind=OperationKind.CHANGE_PLAN).values_list("deployment", "memory")
    before_mb = {pk: memory["before"]["memory_mb"] for pk, memory in sizes}
    return {
        str(member.pk): {
            "address": member.address,
            "is_router": member.part == cluster.ROUTERS,
            "memory_mb": max(member.deployment.memory_mb, before_mb.get(member.deployment_id, 0)),
            # By database, the time of the incident that is in SQL, which the watchdog can forget.
            "entered": earlier.get(str(member.pk), {}).get("entered", {}),
            **asdict(access(member.deployment.key, member.deployment.tls)),
            **_about_data(member, member.deployment, databases[member.deployment_id]),
        }
        for member in rows
    }


def _about_data(member: Member, deployment: Deployment, database: Database) -> dict[str, Any]:
    others = (other for other in deployment.members.all() if other != member)
    is_shard = cluster.is_shard(member.part)
    is_open = deployment.state == DeploymentState.READY and (is_shard or not member.part)
    return {
        "namespace": database.namespace if is_open else "",
        "routers": deployment.addresses(cluster.ROUTERS) if is_shard else [],
        "quota_bytes": quota_of(database.plan) if deployment.is_shared and database.plan else None,
        "places": database.plan.sandboxes if database.plan else 0,
        "others_file_limit": restrictions.lowest_file_limit(member, others),
        "reserve_bytes": settings.MIN_FREE_DISK_MB * MEGABYTE,
    }


def _fit_memory_limit(member: Member) -> None:
    """Takes back the room that a start or the watchdog gave it, once it can do without."""
    mongod, usual_mb = members.mongod_of(member), limits.memory_limit_mb(member.deployment.memory_mb)
    if (limit_mb := mongod.capsule.memory_limit_mb) not in (0, usual_mb):
        with mongod.lock(timeout=0):
            if (process := mongod.process) and (limit_mb < usual_mb or process.age > STABLE_SECONDS):
                # Under the lock, since a change of plan may have stored another size.
                mongod.capsule.fit_memory(Deployment.objects.get(pk=member.deployment_id).memory_mb)


def _enter(member: Member, report: dict[str, Any], entered: dict[str, float]) -> dict[str, float]:
    figures = {"files": report["files"], "file_limit": report["file_limit"]}
    if report["file_limit"] and figures != {"files": member.files, "file_limit": member.file_limit}:
        Member.objects.filter(pk=member.pk).update(**figures)
    return {
        namespace: incident["at"]
        for namespace, incident in report["incidents"].items()
        if entered.get(namespace) == incident["at"] or _enter_incident(member.deployment, namespace, incident)
    }


def _enter_incident(deployment: Deployment, namespace: str, incident: dict[str, Any]) -> bool:
    """False if it has to be tried again."""
    found = deployment.databases.live().filter(namespace=namespace).select_related("plan", "deployment")
    if not (database := found.first()) or database.state == DeploymentState.FAILED:
        return True
    if database.state != DeploymentState.READY:
        return False
    _record_stop(database, incident)
    return restrictions.settle(database)


@transaction.atomic
def _record_stop(database: Database, incident: dict[str, Any]) -> None:
    if "stop" not in incident:
        return
    stop, at = Stop(incident["stop"]), datetime.fromtimestamp(incident["stopped_at"], UTC)
    is_news = Q(stopped_at=None) | Q(stopped_at__lt=at - QUIET) | (Q(stopped_at__lt=at) & ~Q(stop=stop))
    if Database.objects.filter(is_news, pk=database.pk).update(stop=stop, stopped_at=at):
        database.tell("limit.stopped", f"{database}: {stop.explanation}", cause=stop)
