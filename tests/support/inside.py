"""Database rows that are backed by real mongods with access control, and need no Stack."""

import secrets

from django.conf import settings

from provisioning.drivers import sandboxes
from provisioning.models import Database, Host, Topology
from provisioning.runtime.members import leader
from tests.support.monitoring import make_database


def database_on(servers, team, name="shop", version="8.0.23", **deployment_fields):
    """`servers` is a PlainSet with `auth`. The namespace is new, so tests can share the servers."""
    host = Host.objects.get_or_create({"name": "here"}, id=settings.HOST_ID)[0]
    shape = {"replica_set": servers.name} if servers.layout else {"topology": Topology.STANDALONE}
    addresses = [member.address for member in servers.members]
    database = make_database(
        team, name, addresses, host=host, key=servers.key, version=version, **shape | deployment_fields
    )
    for number, config in enumerate(servers.layout or ()):
        database.deployment.members.filter(number=number).update(config=config)
    database.namespace = f"{name}_{secrets.token_hex(4)}"
    database.save()
    return database


def sandbox_beside(database, team, name="trial"):
    """Another team's database in the same deployment. One without a key has only rows, and no server."""
    namespace = f"{name}_{secrets.token_hex(4)}"
    if database.deployment.key:
        sandboxes.create_roles(leader(database.deployment), namespace)
    shared = {"plan": database.plan, "deployment": database.deployment, "is_sandbox": True}
    return Database.objects.create(team=team, name=name, namespace=namespace, **shared)
