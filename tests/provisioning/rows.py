"""Rows without servers, for tests that need none."""

from django.conf import settings

from provisioning.models import Database, Deployment, Host, Operation, Plan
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
    database = Database.objects.create(team=team, name=name, namespace=name, plan=plan, deployment=deployment)
    database.users.create(username="app", password="the-password")
    return database


def make_operation(database, kind="restart", step="roll_check", **fields):
    return Operation.objects.create(
        team=database.team,
        database=database,
        deployment=database.deployment,
        kind=kind,
        title=kind,
        step=step,
        **fields,
    )
