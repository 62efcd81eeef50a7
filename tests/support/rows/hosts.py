"""Hosts and their members, as rows alone."""

from datetime import timedelta

from django.conf import settings
from django.db.models import F
from django.utils import timezone

from provisioning.models import Host, Member
from tests.support.rows.databases import make_database


def make_agent(number, **fields):
    defaults = {"name": f"agent-{number}", "address": f"10.0.0.{number}", "seen_at": timezone.now()}
    return Host.objects.create(pk=f"agent{number}", is_agent=True, **defaults | fields)


def make_control(**fields):
    return Host.objects.update_or_create(pk=settings.HOST_ID, defaults={"name": "control"} | fields)[0]


def fall_silent(host):
    Host.objects.filter(pk=host.pk).update(seen_at=F("seen_at") - timedelta(hours=1))
    host.refresh_from_db()
    return host


def make_on(team, hosts, name="shop", **fields):
    """With a member of 1 GB on each host: a standalone if there is one."""
    database = make_database(team, name)
    deployment = database.deployment
    deployment.members.all().delete()
    for number, host in enumerate(hosts):
        address = f"{host.address}:{20000 + Member.objects.count()}"
        deployment.members.create(number=number, host=host, address=address, role="secondary")
    topology = "standalone" if len(hosts) == 1 else "replica_set"
    for field, value in ({"memory_mb": 1024, "topology": topology} | fields).items():
        setattr(deployment, field, value)
    deployment.save()
    return database
