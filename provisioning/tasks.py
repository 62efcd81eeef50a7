from dataclasses import asdict, replace
from typing import Any

from celery.signals import worker_ready
from django.conf import settings
from django.db.models import Q
from pymongo.errors import PyMongoError

from controlplane.concurrency import HostLock, Limit
from controlplane.workers import Per, task
from provisioning.backups import capture, merging, retention, schedule
from provisioning.catalogue import build_trials, default_version, feed, version_edits
from provisioning.databases import deletion, lifetimes
from provisioning.dns import publish
from provisioning.engine import dispatch
from provisioning.engine.outcomes import ANY_HOST
from provisioning.engine.pool import OperationPool
from provisioning.hosts import drains, inventory, unreachable_hosts
from provisioning.hosts.host_heartbeat import HostHeartbeat
from provisioning.imports import gate, source_watch
from provisioning.limits import restrictions, watchdog
from provisioning.models import Deployment
from provisioning.recovery import uploads
from provisioning.runtime import auto_restart, clients, host_checks, hosts, jobs
from provisioning.tls import renewal
from provisioning.users import inventory as user_inventory
from provisioning.users import sync

OPERATION_THREADS = 16
BACKUP_TICK_SECONDS = min(settings.OPLOG_SLICE_SECONDS, 60)
PRUNE_TICK_SECONDS = min(6 * BACKUP_TICK_SECONDS, 60)

_pool = OperationPool(OPERATION_THREADS, [hosts.own_queue(), *([] if settings.IS_AGENT else [ANY_HOST])])
_heartbeat = HostHeartbeat()
_dry_runs = Limit(2)
_scheduling = Limit(1)


@task("provisioning.tasks.advance", "operations", reserve=OPERATION_THREADS)
def advance(operation_id: str) -> None:
    _pool.advance(operation_id)


@task("provisioning.tasks.sweep", "operations", every=3, at_start=True, reserve=1)
def sweep() -> None:
    dispatch.wake_due(~Q(queue__in=unreachable_hosts.park_operations()))
    if user_inventory.due().exists():
        dispatch.send("tend_users", ANY_HOST)


def _clean_up() -> None:
    jobs.clear_leftovers()
    auto_restart.release_leftover_loans()


# They share one message, since it comes every 3 s.
_SLOW_HOST_WORK = {
    HostLock("watchdog"): watchdog.reconcile,
    HostLock("loans"): _clean_up,
    HostLock("renewals"): renewal.reconcile,
}


@task(
    "provisioning.tasks.tend_host",
    "operations",
    every=3,
    per=Per.HOST,
    at_start=True,
    reserve=1 + len(_SLOW_HOST_WORK),
)
def maintain_host() -> None:
    _heartbeat.report()
    inventory.take_if_due()
    auto_restart.keep_members_running()
    for lock, work in _SLOW_HOST_WORK.items():
        lock.run_if_free(work)


@task("provisioning.tasks.tend_worker", "operations", every=3, per=Per.WORKER)
def prove_worker() -> None:
    """Gives each of several operations workers a task of its own, whose success is its heartbeat."""


@task("provisioning.tasks.schedule_backups", "operations", every=BACKUP_TICK_SECONDS, limit=_scheduling)
def schedule_backups() -> None:
    schedule.start_due()
    deletion.discard_abandoned_scratch()
    reconcile_hosts()


@task("provisioning.tasks.delete_expired", "operations", every=15, limit=Limit(1))
def delete_expired() -> None:
    lifetimes.delete_expired()


@task("provisioning.tasks.start_backups", "operations", limit=_scheduling, retry_after=0.2)
def start_backups() -> None:
    """Refills a host as soon as one of its backups or test restores has ended."""
    schedule.start_due()


@task("provisioning.tasks.tend_hosts", "operations")
def reconcile_hosts() -> None:
    unreachable_hosts.drop_messages()
    drains.advance()
    renewal.prune()


@task(
    "provisioning.tasks.tend_backups",
    "operations",
    every=BACKUP_TICK_SECONDS,
    per=Per.HOST,
    limit=HostLock("backups"),
)
def maintain_backups() -> None:
    capture.reconcile()


@task(
    "provisioning.tasks.prune_backups",
    "operations",
    every=PRUNE_TICK_SECONDS,
    per=Per.HOST,
    limit=HostLock("prune"),
)
def prune_backups() -> None:
    """It can take hours on a large repository, so it shares its message with nothing."""
    retention.prune()


@task("provisioning.tasks.merge_oplog", "operations", every=60, per=Per.HOST, limit=HostLock("merge"))
def merge_oplog() -> None:
    merging.merge_due()


@task(
    "provisioning.tasks.store_archive",
    "operations",
    every=uploads.TICK_SECONDS,
    at_start=True,
    limit=HostLock("archives"),
)
def store_archive() -> None:
    uploads.upload_if_due()


@task("provisioning.tasks.enforce_quotas", "sampling", every=settings.SURVEY_SECONDS, limit=Limit(1))
def enforce_quotas(only_recent: bool = False) -> None:
    """Checks every database's size. Recently restricted ones get five more checks before the next tick."""
    if restrictions.enforce(only_recent) and not only_recent:
        for sixth in range(1, 6):
            dispatch.send("enforce_quotas", "sampling", True, after=settings.SURVEY_SECONDS * sixth / 6)


@task("provisioning.tasks.tend_users", "operations", every=60, limit=HostLock("users"))
def reconcile_users() -> None:
    sync.reconcile()
    user_inventory.reconcile()
    gate.finish_cutovers()


@task(
    "provisioning.tasks.check_releases",
    "operations",
    every=60,
    at_start=True,
    limit=HostLock("releases"),
    retry_after=2,
)
def check_releases() -> None:
    feed.check_if_due()
    # Hosts come and go between checks. Asking first spares the catalogue a lock every minute.
    if default_version.replacement():
        version_edits.update_default()


@task("provisioning.tasks.watch_sources", "operations", every=source_watch.TICK_SECONDS, limit=Limit(1))
def watch_sources() -> None:
    source_watch.check_all()


@task("provisioning.tasks.publish_dns", "operations", every=60, limit=Limit(1), retry_after=1)
def publish_dns() -> None:
    publish.reconcile()


@task("provisioning.tasks.try_builds", "operations", every=60, per=Per.HOST, limit=HostLock("builds"))
def try_builds() -> None:
    if build_trials.advance():
        dispatch.send("try_builds", hosts.own_queue(), after=2)


@task("provisioning.tasks.check_host", "operations", answers=True, limit=_dry_runs, retry_after=0.5)
def check_host(deployment_id: str, versions: list[str], by_copy: bool = False) -> list[dict[str, str]]:
    """Runs this host's checks for a dry run, which is no operation and leaves no row."""
    deployment = Deployment.objects.get(pk=deployment_id)
    specs = [replace(deployment.spec, version=version) for version in versions]
    return [check.as_json() for check in host_checks.host_checks(deployment, specs, by_copy)]


@task("provisioning.tasks.list_clients", "operations", answers=True, limit=_dry_runs, retry_after=0.5)
def list_clients(deployment_id: str) -> list[dict[str, Any]] | None:
    """Returns the clients of this host's members, or None if one of those members does not answer."""
    try:
        return [asdict(client) for client in clients.here(Deployment.objects.get(pk=deployment_id))]
    except PyMongoError:
        return None


@worker_ready.connect
def start_agent_ticks(sender: Any, **_: Any) -> None:
    if settings.IS_AGENT and sender.hostname.startswith("operations@"):
        _heartbeat.start_agent_ticks()
