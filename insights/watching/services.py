"""Beginning to watch a deployment, and changing how it is reached. Operators only."""

from uuid import UUID

from django.db import IntegrityError, transaction

from controlplane.accounts import access
from controlplane.accounts.events import record_event
from controlplane.accounts.models import User
from controlplane.pool import SOURCE, take_slot
from controlplane.refusals import Conflict, Refusal
from insights.models import Watch
from insights.watching.discovery import discover
from insights.watching.members import set_members
from provisioning.databases.services import checked_name
from provisioning.drivers import uri
from provisioning.models import Database, Deployment, DeploymentState, Topology


def watch(user: User, name: str, pasted_uri: str, team_id: UUID | None = None) -> Database:
    access.require_operator(user)
    name, team = checked_name(name), access.acting_team(user, team_id)
    take_slot(team.pk, SOURCE)
    given = uri.resolved(uri.parse(pasted_uri))
    found = discover(given)
    with transaction.atomic():
        deployment = Deployment.objects.create(
            team=team,
            managed=False,
            state=DeploymentState.READY,
            topology=Topology.REPLICA_SET if found.replica_set else Topology.STANDALONE,
            replica_set=found.replica_set,
            version=found.version,
            fcv=found.fcv,
        )
        database = _save(Database(team=team, name=name, namespace=given.database[:64], deployment=deployment))
        set_members(deployment.id, found.confs)
        Watch.objects.create(deployment=deployment, login=Watch.pack(given.login))
        record_event(database, "deployment.watched", f"Started watching {name}.", user)
    return database


def reconnect(user: User, database: Database, pasted_uri: str) -> None:
    """Replace a watched deployment's connection string.

    Members that keep their address keep their history.
    """
    access.require_operator(user)
    deployment = database.deployment
    if deployment.managed:
        raise Conflict("not_watched", "Changeover manages this deployment, and knows how to reach it.")
    take_slot(database.team_id, SOURCE)
    given = uri.resolved(uri.parse(pasted_uri))
    found = discover(given)
    if deployment.replica_set not in ("", found.replica_set):
        cause = (
            f"This string does not lead to the replica set {deployment.replica_set}. "
            "Add it as a new watched deployment."
        )
        raise Refusal("wrong_replica_set", cause, field="uri")
    topology = Topology.REPLICA_SET if found.replica_set else Topology.STANDALONE
    with transaction.atomic():
        still_watched = Deployment.objects.filter(pk=deployment.pk, state=DeploymentState.READY)
        # A set that was rebuilt counts its terms from the start.
        if not still_watched.update(replica_set=found.replica_set, topology=topology, term=0):
            raise Conflict("not_watched", "This deployment is no longer watched.")
        set_members(deployment.id, found.confs)
        Watch.objects.update_or_create(deployment=deployment, defaults={"login": Watch.pack(given.login)})
        record_event(
            database, "deployment.reconnected", f"Replaced the connection string of {database}.", user
        )


def _save(database: Database) -> Database:
    try:
        database.save()
    except IntegrityError as error:
        cause = f"The team already has a database named {database.name}. Choose another name."
        raise Conflict("name_taken", cause, field="name") from error
    return database
