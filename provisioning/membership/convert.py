"""Restarts a standalone as a replica set of one member."""

import time
from dataclasses import replace

from django.conf import settings
from django.db.models import F
from django.utils import timezone

from provisioning.backups import policies
from provisioning.domain.names import set_name_for
from provisioning.domain.observation import MemberRole
from provisioning.drivers import connections, replication, trial
from provisioning.engine.outcomes import Done, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.membership.state import (
    Change,
    MemberTask,
    give_up,
    its_host,
)
from provisioning.models import Deployment, Member, Plan, Topology
from provisioning.resizing import workflows as resizing_workflows
from provisioning.runtime import host_checks, members, processes
from provisioning.runtime.params import PlanChange


@step("shape_trial", on=its_host, overdue=give_up)
def try_as_set(run: Run[MemberTask]) -> Outcome:
    change = Change(run)
    deployment, member = change.deployment, change.member
    run.begin("check", "Test the server's options on an empty replica set")
    launch = replace(
        members.launch(deployment, member.address, member.spec), replica_set=set_name_for(deployment.pk)
    )
    seconds = min(trial.TRIAL_SECONDS, settings.MEMBER_DEADLINE_SECONDS)
    if fault := trial.why_start_fails(host_checks.scratch_of(deployment), launch, seconds):
        return change.give_up(f"The server does not start in a replica set with its options: {fault}")
    run.end()
    return Done()


@step("shape_become_set", on=its_host, overdue=give_up)
def become_set(run: Run[MemberTask]) -> Outcome:
    return _store_set_name(Change(run), set_name_for(run.operation.deployment_id))


@step("shape_become_standalone", on=its_host, overdue=give_up)
def become_standalone(run: Run[MemberTask]) -> Outcome:
    change = Change(run)
    _store_topology(change, Topology.STANDALONE)
    return _store_set_name(change, "")


def _store_set_name(change: Change, name: str) -> Done:
    """Stores the set's name before the server stops, so that whoever starts it next uses that name."""
    deployment = change.deployment
    with change.run.fenced():
        if Deployment.objects.filter(pk=deployment.pk).exclude(replica_set=name).update(replica_set=name):
            deployment.members.update(generation=F("generation") + 1, planned_restart_at=timezone.now())
    deployment.replica_set = name
    return Done()


def _store_topology(change: Change, topology: Topology) -> None:
    with change.run.fenced():
        change.deployment.topology = topology
        change.deployment.save(update_fields=["topology"])


@step("shape_restart", on=its_host, overdue=give_up)
def restart(run: Run[MemberTask]) -> Outcome:
    change = Change(run)
    member = change.member
    mongod = members.mongod_of(member)
    what = "the first member of a replica set" if change.deployment.replica_set else "a standalone"
    run.begin("restart", f"Restart {member} as {what}", member.address)
    with mongod.lock():
        if not change.state.stopped_at:
            with run.fenced():
                change.state.stopped_at = time.time()
        is_outdated = mongod.process and not member.spec.is_met_by(mongod.stamp)
        # Never a kill: this is the only copy, and it may hold writes that are not in its journal yet.
        if is_outdated and (wait := processes.stop(member, change.state.stopped_at, kill_after=None)):
            return wait
    if failure := change.keep_running(member):
        return failure
    if not (connections.listens(member.address) and change.observe()[member.address].answers):
        return Wait(f"{member} is starting")
    return Done()


@step("shape_initiate", on=its_host, overdue=give_up)
def initiate(run: Run[MemberTask]) -> Outcome:
    change = Change(run)
    deployment, member, conf = change.deployment, change.member, change.task.conf
    assert conf
    run.begin("initiate", "Form the replica set")
    if failure := change.keep_running(member):
        return failure
    # Not earlier: a delete's final backup depends on the topology, and until now there is no oplog.
    _store_topology(change, Topology.REPLICA_SET)
    endpoint = members.endpoint(deployment, member.address)
    replication.initiate(endpoint, deployment.replica_set, [(member.address, conf)])
    with run.fenced():
        Member.objects.filter(pk=member.pk).update(config=conf.to_mongo())
        resizing_workflows.follow_conversion(
            run.operation.database, Plan.objects.get(slug=PlanChange.of(run.operation).plan)
        )
        policies.replan(run.operation.database)
    return Done()


@step("shape_await_first_primary", on=its_host, overdue=give_up)
def await_primary(run: Run[MemberTask]) -> Outcome:
    change = Change(run)
    member = change.member
    if failure := change.keep_running(member):
        return failure
    view = change.observe()[member.address]
    if view.role == MemberRole.SECONDARY:
        replication.step_up(members.endpoint(change.deployment, member.address))
    if not view.writable:
        return Wait(f"{member} does not accept writes yet")
    assert change.state.stopped_at
    paused = change.state.pause_seconds or round(time.time() - change.state.stopped_at, 1)
    change.state.pause_seconds = paused
    with run.fenced():
        run.lease.row.update(result={"pause_seconds": paused})
    change.release(member, f"It accepts writes again, {paused:.1f} s after it was stopped.")
    return Done()
