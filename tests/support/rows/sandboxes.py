"""Sandboxes as the service makes them, with no worker behind it."""

from provisioning.databases import services as databases
from provisioning.models import Database, Deployment, Member, Operation, Plan
from provisioning.runtime import shared
from provisioning.runtime.operations import Requester
from tests.support.processes import free_port
from tests.support.rows.databases import make_host


def set_plan(**fields):
    Plan.objects.filter(slug="sandbox").update(**fields)


def request_sandbox(team, name, version=None):
    make_host()
    return databases.create_database(Requester(None), team, name, "sandbox", version)


def open_all(address="", key="k"):
    """As if every shared deployment that was asked for had started. With `address`, as that standalone."""
    opening = Operation.objects.unfinished().filter(database__team=shared.TEAM_ID, kind="create")
    for deployment in Deployment.objects.filter(operations__in=opening):
        row, rows = Deployment.objects.filter(pk=deployment.pk), Member.objects.filter(deployment=deployment)
        if address:
            rows.exclude(number=0).delete()
            row.update(topology="standalone", replica_set="")
        leading = "primary" if row.get().replica_set else "standalone"
        for member in rows.all():
            member.address, member.should_run = address or f"127.0.0.1:{free_port()}", True
            member.role = "secondary" if member.number else leading
            member.save()
        row.update(state="ready", key=key, fcv="8.0")
    opening.update(state="succeeded", due_at=None)


def make_sandbox(team, name="toy", version=None, **fields):
    creation = request_sandbox(team, name, version)
    open_all()
    Operation.objects.filter(pk=creation.pk).update(state="succeeded", due_at=None)
    Database.objects.filter(pk=creation.database_id).update(
        **{"sandbox_state": "ready", "has_served": True} | fields
    )
    return Database.objects.get(pk=creation.database_id)
