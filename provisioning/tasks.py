import importlib
import threading
from dataclasses import asdict, replace
from typing import Any

from celery import Task
from celery.signals import worker_ready
from django.conf import settings
from django.db.models import Q
from pymongo.errors import PyMongoError

from controlplane.celery import app
from controlplane.concurrency import if_alone, if_free
from provisioning import stranded  # noqa: F401
from provisioning.backups import capture, retention, schedule
from provisioning.databases import delete
from provisioning.drivers import connections
from provisioning.engine import dispatch
from provisioning.engine.outcomes import ANY_HOST
from provisioning.engine.pool import Turns
from provisioning.hosts import drains, inventory, unreachable_hosts
from provisioning.hosts.host_heartbeat import Presence
from provisioning.limits import restrictions, watchdog
from provisioning.models import Deployment
from provisioning.runtime import auto_restart, clients, host_checks, hosts, jobs
from provisioning.tls import renewal
from provisioning.users import inventory as user_inventory
from provisioning.users import sync

# Importing a workflow registers its steps.
for _module in (
    *("rolling.restart", "rolling.stepdown", "rolling.finish", "options.workflows", "resizing.workflows"),
    *("databases.final_backup", "databases.adoption", "databases.create_sandbox", "databases.delete_sandbox"),
    *("restores.load", "restores.multi_host", "restores.rehearsal", "imports.workflows", "sharding.steps"),
    *("membership.workflows", "membership.oplog", "membership.convert", "membership.join", "backups.verify"),
    *("membership.leave", "membership.resize", "membership.resync", "membership.reconfigure"),
):
    importlib.import_module(f"provisioning.{_module}")

_turns = Turns(settings.OPERATION_THREADS, [hosts.own_queue(), *([] if settings.IS_AGENT else [ANY_HOST])])
_presence = Presence()
_dry_runs = threading.Semaphore(settings.DRY_RUN_THREADS)
_quota_checks = threading.Semaphore(1)


@app.task
def advance(operation_id: str) -> None:
    _turns.advance(operation_id)


@app.task
def sweep() -> None:
    dispatch.wake_due(~Q(queue__in=unreachable_hosts.hold_back()))
    # An agent sends itself this.
    dispatch.send("tend_host", hosts.own_queue())
    if user_inventory.due().exists():
        dispatch.send("tend_users", ANY_HOST)


@app.task
def tend_host() -> None:
    _presence.report()
    inventory.take_if_due()
    auto_restart.keep_members_running()
    with if_alone("watchdog") as free:
        if free:
            watchdog.tend()
    with if_alone("loans") as free:
        if free:
            jobs.clear_leftovers()
            auto_restart.return_forgotten_loans()
    with if_alone("renewals") as free:
        if free:
            renewal.tend()


@app.task
def tend_worker() -> None:
    connections.close_idle()


@app.task
def schedule_backups() -> None:
    schedule.start_due()
    delete.discard_abandoned_scratch()
    dispatch.send("tend_backups", hosts.own_queue())
    tend_hosts()


@app.task
def tend_hosts() -> None:
    unreachable_hosts.drop_messages()
    drains.advance()
    renewal.prune()


@app.task
def tend_backups() -> None:
    with if_alone("backups") as free:
        if free:
            capture.tend()
            retention.prune()


@app.task
def enforce_quotas(only_recent: bool = False) -> None:
    with if_free(_quota_checks) as free:
        if free and restrictions.enforce(only_recent) and not only_recent:
            for sixth in range(1, 6):
                dispatch.send("enforce_quotas", "sampling", True, after=settings.SURVEY_SECONDS * sixth / 6)


@app.task
def tend_users() -> None:
    with if_alone("users") as free:
        if free:
            sync.tend()
            user_inventory.tend()


@app.task(bind=True, ignore_result=False, max_retries=None)
def check_host(task: Task, deployment_id: str, versions: list[str]) -> list[dict[str, str]]:
    """For a dry run, which is no operation and leaves no row."""
    deployment = Deployment.objects.get(pk=deployment_id)
    specs = [replace(deployment.spec, version=version) for version in versions]
    with if_free(_dry_runs) as free:
        if not free:
            raise task.retry(countdown=0.5)  # Until the message expires.
        return [check.as_json() for check in host_checks.host_checks(deployment, specs)]


@app.task(bind=True, ignore_result=False, max_retries=None)
def list_clients(task: Task, deployment_id: str) -> list[dict[str, Any]] | None:
    """None if a member that runs here does not answer."""
    with if_free(_dry_runs) as free:
        if not free:
            raise task.retry(countdown=0.5)
        try:
            return [asdict(client) for client in clients.here(Deployment.objects.get(pk=deployment_id))]
        except PyMongoError:
            return None


@worker_ready.connect
def sweep_at_once(sender: Any, **_: Any) -> None:
    if not settings.IS_AGENT:
        dispatch.send("sweep", ANY_HOST)
    elif sender.hostname.startswith("operations@"):
        _presence.keep_ticking()
