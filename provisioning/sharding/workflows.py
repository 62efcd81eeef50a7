"""The workflows of a sharded cluster: add a shard, shard a collection, switch the balancer."""

from provisioning.databases.workflows import fail_if_stranded
from provisioning.domain import cluster
from provisioning.domain.prices import Quote, dollars
from provisioning.drivers import sharding
from provisioning.engine.outcomes import Done, Outcome
from provisioning.engine.run import Run
from provisioning.engine.steps import Task, step
from provisioning.engine.workflows import Params, Workflow
from provisioning.models import Database, OperationKind
from provisioning.runtime import hosts, jobs, loans, members
from provisioning.sharding import new_shard
from provisioning.sharding.jobs.types import SHARD_COLLECTION as JOB
from provisioning.sharding.jobs.types import ShardArgs, ShardResult


class AddShardParams(Params):
    pass


class ShardCollectionParams(Params):
    collection: str
    key: cluster.ShardKey


class BalancerParams(Params):
    enabled: bool


@step("cluster_shard_collection", on=hosts.first_host, deadline=jobs.deadline)
def shard_collection(run: Run) -> Outcome:
    database, params = run.operation.database, ShardCollectionParams.of(run.operation)
    result = jobs.follow(run, JOB, lambda: ShardArgs(jobs.access_to(database), params.collection, params.key))
    return Done() if isinstance(result, ShardResult) else result


@step("cluster_switch_balancer")
def switch_balancer(run: Run) -> Outcome:
    deployment, is_on = run.operation.deployment, BalancerParams.of(run.operation).enabled
    run.begin("balancer", f"{'Start' if is_on else 'Stop'} the balancer")
    with loans.lock(deployment):
        # An earlier operation's pending restore of the balancer would later undo this.
        loans.release_balancer(deployment)
        sharding.switch_balancer(members.leader(deployment, cluster.ROUTERS), is_on)
    return Done()


def _quote_shard(database: Database, params: AddShardParams) -> Quote:
    price = new_shard.price(database)
    return Quote(price, f"Another shard adds {dollars(price)} a month to the bill.")


ADD_SHARD = Workflow(
    OperationKind.ADD_SHARD,
    AddShardParams,
    lambda database, params: [Task(new_shard.place)],
    runs_on_clusters=True,
    quote=_quote_shard,
    if_stranded=fail_if_stranded,
)
SHARD_COLLECTION = Workflow(
    OperationKind.SHARD_COLLECTION,
    ShardCollectionParams,
    lambda database, params: [Task(shard_collection)],
    runs_on_clusters=True,
)
SWITCH_BALANCER = Workflow(
    OperationKind.SWITCH_BALANCER,
    BalancerParams,
    lambda database, params: [Task(switch_balancer)],
    runs_on_clusters=True,
)
