"""Adds a shard, reusing the steps of `databases.create` to start it and form its replica set."""

from decimal import Decimal

from django.utils import timezone

from controlplane.refusals import Refusal
from provisioning.backups import policies
from provisioning.databases import create
from provisioning.databases.workflows import form_part
from provisioning.domain import cluster
from provisioning.domain.layout import MemberConfig, checked_layout
from provisioning.domain.text import sentence
from provisioning.drivers import sharding
from provisioning.engine.memory import State
from provisioning.engine.outcomes import Call, Done, Fail, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import Task, step, with_undo
from provisioning.models import Database, Deployment, Host, Member
from provisioning.rolling.plans import require_one_version
from provisioning.runtime import hosts, members, placement, processes


class ShardState(State):
    # The shard whose members this operation has stored.
    placed: str = ""


def price(database: Database) -> Decimal:
    assert database.plan
    return database.plan.terms.of_added_shard(database.plan.shards).price


def _next_shard(deployment: Deployment) -> str:
    return cluster.shard_name(len(deployment.shards))


def _layout(deployment: Deployment) -> list[MemberConfig]:
    plan = deployment.database.plan
    assert plan
    return checked_layout(plan.members)


def hosts_for_a_shard(deployment: Deployment) -> list[Host]:
    """Chooses a host for each member of the next shard. Needs a transaction."""
    if len(deployment.shards) >= cluster.MAX_SHARDS:
        raise Refusal("too_many_shards", f"A cluster has at most {cluster.MAX_SHARDS} shards.")
    placement.lock()
    return placement.hosts_for_added_members(deployment, _layout(deployment), part=_next_shard(deployment))


def _set_joining(deployment: Deployment, shard: str) -> None:
    deployment.joining_shard = shard
    deployment.save(update_fields=["joining_shard"])


def _join(*first: Task) -> list[Task]:
    """Returns the tasks that join the shard. A failure keeps its members: MongoDB may have added it."""
    return with_undo([*first, Task(create.join_shards), Task(finish)], Task(leave_running))


@step("shard_seat")
def place(run: Run[ShardState]) -> Outcome:
    deployment = run.operation.deployment
    if not run.state.placed:
        if deployment.joining_shard:
            return _resume(deployment, deployment.joining_shard)
        run.begin("check", "Check the cluster, and find hosts")
        seen = members.observe(deployment)
        if problem := seen.why_unsettled:
            return Wait(problem, 0.5)
        try:
            require_one_version(deployment, seen)
            with run.fenced():
                run.state.placed = _store_members(deployment)
        except Refusal as refusal:
            return Fail(str(refusal))
    forming = [Task(create.install), *form_part(run.state.placed)]
    return Call([*with_undo(forming, Task(remove)), *_join()])


def _resume(deployment: Deployment, shard: str) -> Call:
    """Finishes what an earlier attempt left, or removes it if it cannot have joined."""
    started = list(deployment.members.filter(part=shard).values_list("should_run", flat=True))
    if started and all(started):
        # After a restore of the control plane, even the shard's replica set may not have formed.
        return Call(_join(*form_part(shard)[1:]))
    if any(started) and shard in sharding.shards(members.leader(deployment, cluster.ROUTERS)):
        return Call(_join())
    return Call([Task(remove)], then=place)


def _store_members(deployment: Deployment) -> str:
    name, placed = _next_shard(deployment), hosts_for_a_shard(deployment)
    Member.add(deployment, _layout(deployment), placed, name, planned_restart_at=timezone.now())
    _set_joining(deployment, name)
    return name


@step("shard_finish")
def finish(run: Run) -> Outcome:
    with run.fenced():
        _set_joining(run.operation.deployment, "")
        policies.replan(run.operation.database)  # No backup has the new shard yet.
    return Done(reason=f"The cluster has {len(run.operation.deployment.shards)} shards.")


@step("shard_unjoined")
def leave_running(run: Run) -> Outcome:
    with run.fenced():
        policies.replan(run.operation.database)
    cause = sentence(run.failure.reason)
    return Fail(f"{cause} The new shard's members keep running. Add a shard again to finish it.")


def _not_removed(run: Run, reason: str) -> Fail:
    cause = "" if run.failure.has_succeeded else f"{sentence(run.failure.reason)} "
    shard = run.operation.deployment.joining_shard
    return Fail(
        f"{cause}The members of {shard} are not removed yet: {reason}. Add a shard again to continue."
    )


@step("shard_abandon", overdue=_not_removed)
def remove(run: Run) -> Outcome:
    """Removes a shard that was never offered to the cluster, and so holds no data."""
    deployment = run.operation.deployment
    # Empty if a worker died just after removing them, since every member of a cluster has a part.
    leaving = deployment.members.filter(part=deployment.joining_shard)
    with run.fenced():
        leaving.update(should_run=False)

    def remove_all(host: Host) -> Wait | None:
        return next(
            filter(None, (processes.remove(run, member) for member in leaving.filter(host=host))), None
        )

    if outcome := hosts.on_each_host(run, remove_all):
        return outcome
    with run.fenced():
        leaving.delete()
        _set_joining(deployment, "")
    if run.failure.has_succeeded:
        return Done()  # They were what an earlier attempt had left.
    return Fail(f"{sentence(run.failure.reason)} The cluster is as it was.")
