"""Rows without servers, for tests that need none."""

from datetime import timedelta
from importlib import import_module

from django.conf import settings
from django.utils import timezone

from provisioning.drivers import store
from provisioning.models import BackupPolicy, Database, Deployment, Host, Operation, Plan
from tests.support.processes import free_port


def make_host():
    return Host.objects.get_or_create(pk=settings.HOST_ID, defaults={"name": "test"})[0]


def make_database(team, name="shop", state="ready"):
    deployment = Deployment.objects.create(
        team=team, topology="replica_set", state=state, replica_set="rs", key="k", version="7.0.34", fcv="7.0"
    )
    for number in range(3):
        deployment.members.create(
            number=number,
            host=make_host(),
            address=f"127.0.0.{number + 1}:{free_port()}",
            wanted_version="7.0.34",
        )
    plan = Plan.objects.get(slug="production")
    database = Database.objects.create(
        team=team, name=name, namespace=name, plan=plan, deployment=deployment, has_served=state == "ready"
    )
    database.users.create(username="app", password="the-password")
    BackupPolicy.objects.create(database=database)
    return database


def make_operation(database, kind="restart", step="roll_check", **fields):
    """Its plan is that one step, with no undo."""
    return Operation.objects.create(
        team=database.team,
        database=database,
        deployment=database.deployment,
        kind=kind,
        title=kind,
        step=step,
        **{"memory": {"frames": [{"tasks": [{"step": step}]}]}} | fields,
    )


def make_underway(database, kind, step, memory=None, **fields):
    """An operation that format 1 stored at that step, with the plan that its migration gives it."""
    operation = make_operation(database, kind, step, memory=memory or {}, **fields)
    import_module("provisioning.migrations.0026_plans").convert(operation)
    return operation


def make_backup(database, age=timedelta(), **fields):
    """Its position is the second at which it was taken."""
    at = timezone.now() - age
    defaults = {
        "state": "good",
        "occasion": "scheduled",
        "version": "7.0.34",
        "fcv": "7.0",
        "position": int(at.timestamp()),
    }
    operation = make_operation(database, "backup", state="succeeded", due_at=None)
    backup = operation.backups.create(
        team=database.team, database=database, is_replicated=True, consistent_at=at, **defaults | fields
    )
    operation.backups.update(created_at=at)
    backup.refresh_from_db()
    return backup


def make_slice(database, since, until, chain=None):
    """Between those two ages."""
    after, last = (int((timezone.now() - age).timestamp()) for age in (since, until))
    name = f"{database.pk}/oplog/{last}"
    stored = store.put(name, b"entries")
    return database.oplog_slices.create(
        after=after,
        last=last,
        last_at=timezone.now() - until,
        chain=chain or after,
        name=name,
        stored_bytes=stored.size,
        sha256=stored.sha256,
    )
