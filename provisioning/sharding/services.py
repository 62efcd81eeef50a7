"""Requests changes to a sharded cluster, and reads its distribution. The caller has checked the role."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from django.db import transaction
from pymongo.errors import PyMongoError

from controlplane.pool import CLUSTER, take_slot
from controlplane.refusals import Conflict
from provisioning.domain import cluster
from provisioning.drivers import distribution, sharding
from provisioning.drivers.connections import Endpoint
from provisioning.models import Database, Deployment, Operation, OperationKind
from provisioning.runtime import members, operations, readiness
from provisioning.runtime.operations import Requester
from provisioning.sharding.new_shard import hosts_for_a_shard
from provisioning.sharding.workflows import (
    ADD_SHARD,
    SHARD_COLLECTION,
    SWITCH_BALANCER,
    AddShardParams,
    BalancerParams,
    ShardCollectionParams,
)


def _database_of(deployment: Deployment) -> Database:
    if not deployment.is_sharded:
        cause = "This database is not a sharded cluster. Clone it to a plan that is one."
        raise Conflict("not_sharded", cause)
    return readiness.database_of(deployment)


def _locked_database(deployment: Deployment) -> Database:
    return _database_of(Deployment.locked(deployment.pk))


@contextmanager
def _router(deployment: Deployment) -> Iterator[Endpoint]:
    take_slot(deployment.team_id, CLUSTER)
    try:
        yield members.leader(deployment, cluster.ROUTERS)
    except PyMongoError as error:
        cause = "The cluster did not answer: its routers or a shard may be down. Try again in a few seconds."
        raise Conflict("unreachable", cause) from error


@transaction.atomic
def add_shard(by: Requester, deployment: Deployment) -> Operation:
    database = _locked_database(deployment)
    if earlier := database.operations.unfinished().filter(kind=OperationKind.ADD_SHARD).first():
        raise Conflict("already_requested", f"“{earlier}” is already under way. Wait for it to finish.")
    if not deployment.unfinished_shard:
        hosts_for_a_shard(deployment)
    return operations.enqueue(by, ADD_SHARD, database, f"Add a shard to {database}", AddShardParams())


def shard_collection(
    by: Requester, deployment: Deployment, collection: str, key: Sequence[str], strategy: str
) -> Operation:
    database = _database_of(deployment)
    name, fields = cluster.checked_collection(collection), cluster.checked_key(key, strategy)
    with _router(deployment) as router:
        if cause := sharding.why_unshardable(router, database.namespace, name, fields):
            raise Conflict("not_shardable", cause, field="collection")
    title = f"Shard {name} of {database} by {cluster.described(fields)}"
    with transaction.atomic():
        return operations.enqueue(
            by, SHARD_COLLECTION, _locked_database(deployment), title, ShardCollectionParams(name, fields)
        )


@transaction.atomic
def switch_balancer(by: Requester, deployment: Deployment, enabled: bool) -> Operation:
    """Queues a start or stop of the balancer, behind any roll or backup that needs it stopped."""
    database = _locked_database(deployment)
    title = f"{'Start' if enabled else 'Stop'} the balancer of {database}"
    return operations.enqueue(by, SWITCH_BALANCER, database, title, BalancerParams(enabled))


def distribution_of(deployment: Deployment) -> distribution.Distribution:
    database = _database_of(deployment)
    with _router(deployment) as router:
        return distribution.read(router, database.namespace)
