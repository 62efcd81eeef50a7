"""Growing a sharded cluster and spreading its data. The caller has checked the role."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal

from django.db import transaction
from pymongo.errors import PyMongoError

from controlplane.pool import CLUSTER, take_turn
from controlplane.refusals import Conflict
from provisioning.domain import cluster
from provisioning.drivers import distribution, sharding
from provisioning.drivers.connections import Endpoint
from provisioning.models import Database, Deployment, Operation, OperationKind
from provisioning.runtime import members, operations, readiness
from provisioning.runtime.operations import Requester
from provisioning.sharding.steps import hosts_for_a_shard


def _database_of(deployment: Deployment) -> Database:
    if not deployment.is_sharded:
        cause = "This database is not a sharded cluster. Clone it to a plan that is one."
        raise Conflict("not_sharded", cause)
    return readiness.database_of(deployment)


def _held(deployment: Deployment) -> Database:
    return _database_of(Deployment.locked(deployment.pk))


@contextmanager
def _router(deployment: Deployment) -> Iterator[Endpoint]:
    take_turn(deployment.team_id, CLUSTER)
    try:
        yield members.leader(deployment, cluster.ROUTERS)
    except PyMongoError as error:
        cause = "The cluster did not answer: its routers or a shard may be down. Try again in a few seconds."
        raise Conflict("unreachable", cause) from error


def price_of_a_shard(database: Database) -> Decimal:
    assert database.plan
    return database.plan.terms.of_added_shard(database.plan.shards).price


@transaction.atomic
def add_shard(by: Requester, deployment: Deployment) -> Operation:
    database = _held(deployment)
    if earlier := database.operations.unfinished().filter(kind=OperationKind.ADD_SHARD).first():
        raise Conflict("already_requested", f"Operation {earlier.pk} is adding a shard. Wait for it.")
    if not deployment.unfinished_shard:
        hosts_for_a_shard(deployment)
    return operations.enqueue(
        by, database, OperationKind.ADD_SHARD, f"Add a shard to {database}", "shard_seat"
    )


def shard_collection(
    by: Requester, deployment: Deployment, collection: str, key: Sequence[str], strategy: str
) -> Operation:
    database = _database_of(deployment)
    name, fields = cluster.checked_collection(collection), cluster.checked_key(key, strategy)
    with _router(deployment) as router:
        if cause := sharding.why_unshardable(router, database.namespace, name, fields):
            raise Conflict("not_shardable", cause, field="collection")
    kind, title = OperationKind.SHARD_COLLECTION, f"Shard {name} of {database} by {cluster.described(fields)}"
    with transaction.atomic():
        return operations.enqueue(
            by, _held(deployment), kind, title, "cluster_shard_collection", collection=name, key=fields
        )


@transaction.atomic
def switch_balancer(by: Requester, deployment: Deployment, enabled: bool) -> Operation:
    """It is an operation, so that it waits for a roll or a backup that needs the balancer stopped."""
    database = _held(deployment)
    kind, title = (
        OperationKind.SWITCH_BALANCER,
        f"{'Start' if enabled else 'Stop'} the balancer of {database}",
    )
    return operations.enqueue(by, database, kind, title, "cluster_switch_balancer", enabled=enabled)


def distribution_of(deployment: Deployment) -> distribution.Distribution:
    database = _database_of(deployment)
    with _router(deployment) as router:
        return distribution.read(router, database.namespace)
