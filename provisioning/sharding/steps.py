"""What only a sharded cluster does. Its parts are started and formed by the steps of create."""

from django.utils import timezone

from controlplane.refusals import Refusal
from provisioning.databases import create
from provisioning.domain import cluster
from provisioning.domain.layout import Seat, checked_layout
from provisioning.domain.text import sentence
from provisioning.drivers import canary_data, sharding
from provisioning.engine.outcomes import ANY_HOST, Done, Fail, Next, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import Deployment, Host, Member, OperationKind
from provisioning.rolling.plans import require_one_version
from provisioning.runtime import hosts, jobs, loans, members, placement
from provisioning.sharding.jobs.types import SHARD_COLLECTION, ShardArgs, ShardResult


def _fail(run: Run, reason: str) -> Fail:
    return Fail(sentence(reason))


@step(create.give_up)
def cluster_next_part(run: Run) -> Outcome:
    deployment, parts = run.operation.deployment, run.memory["parts"]
    if parts[0] == cluster.CONFIG:
        sharding.admit_control_plane(members.leader(deployment, cluster.CONFIG), deployment.key)
    with run.fenced():
        deployment.members.filter(part=parts[0]).update(planned_restart_at=None)
    # Nothing is fenced from here on, so these are stored together with the next step.
    parts.pop(0)
    run.memory.pop("hosts_done", None)
    return Next("create_start" if parts else "cluster_join")


def _not_joined(run: Run, reason: str) -> Outcome:
    if run.operation.kind != OperationKind.ADD_SHARD:
        return create.give_up(run, reason)
    # MongoDB may yet take the shard in and move data to it, so its members stay.
    return Fail(f"{sentence(reason)} The new shard's members keep running. Add a shard again to finish it.")


@step(_not_joined)
def cluster_join(run: Run) -> Outcome:
    deployment = run.operation.deployment
    run.begin("join", "Join the shards to the cluster")
    router = members.leader(deployment, cluster.ROUTERS)
    joined = sharding.shards(router)
    for shard in deployment.shards:
        if shard not in joined:
            # MongoDB refuses a list that names a hidden member.
            seeds = [m.address for m in deployment.members.filter(part=shard) if m.seat.serves_clients]
            sharding.add_shard(router, shard, deployment.set_name(shard), seeds)
        canary_data.prepare(router, shard)
    if run.operation.kind != OperationKind.ADD_SHARD:
        return Next("create_login")
    with run.fenced():
        _set_joining(deployment, "")
    return Done(reason=f"The cluster has {len(deployment.shards)} shards.")


def _set_joining(deployment: Deployment, shard: str) -> None:
    deployment.joining_shard = shard
    deployment.save(update_fields=["joining_shard"])


def _next_shard(deployment: Deployment) -> str:
    return cluster.shard_name(len(deployment.shards))


def seats_of_a_shard(deployment: Deployment) -> list[Seat]:
    plan = deployment.database.plan
    assert plan
    return checked_layout(plan.members)


def hosts_for_a_shard(deployment: Deployment) -> list[Host]:
    """Call it in a transaction."""
    if len(deployment.shards) >= cluster.MAX_SHARDS:
        raise Refusal("too_many_shards", f"A cluster has at most {cluster.MAX_SHARDS} shards.")
    placement.lock()
    return placement.beside(deployment, seats_of_a_shard(deployment), part=_next_shard(deployment))


@step(_fail)
def shard_seat(run: Run) -> Outcome:
    deployment = run.operation.deployment
    if "parts" in run.memory:
        return Next("create_install")  # A worker died just after it had stored the members.
    if deployment.joining_shard:
        return _resume_shard(run, deployment.joining_shard)
    run.begin("check", "Check the cluster, and find hosts")
    seen = members.observe(deployment)
    if problem := seen.why_unsettled:
        return Wait(problem, 0.5)
    try:
        require_one_version(deployment, seen)
        with run.fenced():
            name = _seat_shard(deployment)
            run.memory.update(shard=name, parts=[name])
    except Refusal as refusal:
        return Fail(str(refusal))
    return Next("create_install")


def _resume_shard(run: Run, shard: str) -> Outcome:
    """Finishes what an earlier attempt left, or removes it if it cannot have joined."""
    deployment, run.memory["shard"] = run.operation.deployment, shard
    started = list(deployment.members.filter(part=shard).values_list("should_run", flat=True))
    if not any(started):
        return Next("shard_abandon")
    if all(started):
        # After a restore of the control plane, not even its replica set is known to have formed.
        run.memory.update(parts=[shard], may_have_joined=True)
        return Next("create_initiate")
    has_joined = shard in sharding.shards(members.leader(deployment, cluster.ROUTERS))
    return Next("cluster_join" if has_joined else "shard_abandon")


def _seat_shard(deployment: Deployment) -> str:
    name, placed = _next_shard(deployment), hosts_for_a_shard(deployment)
    Member.add(deployment, seats_of_a_shard(deployment), placed, name, planned_restart_at=timezone.now())
    _set_joining(deployment, name)
    return name


def _not_removed(run: Run, reason: str) -> Fail:
    left = f"The members of {run.memory['shard']} are not removed yet: {reason}. Add a shard again to go on."
    return Fail(f"{run.memory.get('failure', '')} {left}".strip())


@step(_not_removed)
def shard_abandon(run: Run) -> Outcome:
    """Removes a shard that was never offered to the cluster, and so holds no data."""
    if run.memory.get("may_have_joined"):
        return _not_joined(run, run.memory["failure"])
    leaving = run.operation.deployment.members.filter(part=run.memory["shard"])
    with run.fenced():
        leaving.update(should_run=False)

    def remove_all(host: Host) -> Outcome | None:
        for member in leaving.filter(host=host):
            with (mongod := members.mongod_of(member)).lock():
                if wait := members.kill(member):
                    return wait
                mongod.remove()
        return None

    if outcome := hosts.on_each_host(run, remove_all):
        return outcome
    with run.fenced():
        leaving.delete()
        _set_joining(run.operation.deployment, "")
    if "failure" not in run.memory:
        run.memory.pop("hosts_done", None)
        return Next("shard_seat")  # They were what an earlier attempt had left.
    return Fail(f"{run.memory['failure']} The cluster is as it was.")


@step(_fail, lambda run: jobs.DEADLINE_SECONDS)
def cluster_shard_collection(run: Run) -> Outcome:
    operation = run.operation
    if operation.queue == ANY_HOST and (queue := hosts.first_queue(operation.deployment)) != ANY_HOST:
        return Next("cluster_shard_collection", queue)
    collection, key = operation.params["collection"], operation.params["key"]
    result = jobs.follow(
        run, SHARD_COLLECTION, lambda: ShardArgs(jobs.access_to(operation.database), collection, key)
    )
    return Done() if isinstance(result, ShardResult) else result


@step(_fail)
def cluster_switch_balancer(run: Run) -> Outcome:
    deployment, is_on = run.operation.deployment, run.operation.params["enabled"]
    run.begin("balancer", f"{'Start' if is_on else 'Stop'} the balancer")
    with loans.lock(deployment):
        # What an earlier operation still owes would later undo this.
        loans.return_balancer(deployment)
        sharding.switch_balancer(members.leader(deployment, cluster.ROUTERS), is_on)
    return Done()
