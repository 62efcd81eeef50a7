"""Rows of a sharded cluster, without servers."""

from provisioning.databases import services as databases
from provisioning.models import Database, Deployment, Operation
from provisioning.runtime.operations import Requester
from tests.support.processes import free_port
from tests.support.rows.databases import make_host


def make_cluster(owner, team):
    """Ready, with nothing at its members' addresses."""
    database = databases.create_database(Requester(owner), team, "big", "sharded", "7.0").database
    Operation.objects.update(state="succeeded", due_at=None)
    Deployment.objects.filter(topology="sharded").update(state="ready", fcv="7.0")
    Database.objects.filter(pk=database.pk).update(has_served=True)
    for member in database.deployment.members.select_related("host"):
        member.address = (
            f"{member.host.address}:{free_port() if member.host.pk == make_host().pk else member.number + 1}"
        )
        member.save()
    return Database.objects.get(pk=database.pk)
