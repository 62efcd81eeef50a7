"""Restart a standalone as a replica set of one member."""

import signal
import time
from dataclasses import replace

from django.conf import settings
from django.db.models import F
from django.utils import timezone

from provisioning.backups import schedule
from provisioning.domain.names import set_name_for
from provisioning.domain.observation import MemberRole
from provisioning.drivers import connections, replication, trial
from provisioning.engine.outcomes import Next, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.membership import processes
from provisioning.membership.state import Reshaping, give_up
from provisioning.models import Deployment, Member, Plan, Topology
from provisioning.resizing import workflows as resizing_workflows
from provisioning.runtime import host_checks, members


@step(give_up)
def shape_trial(run: Run) -> Outcome:
    shaping = Reshaping(run)
    deployment, member = shaping.deployment, shaping.member
    run.begin("check", "Try the server's options in a replica set, on an empty folder")
    launch = replace(
        members.launch(deployment, member.address, member.spec), replica_set=set_name_for(deployment.pk)
    )
    seconds = min(trial.TRIAL_SECONDS, settings.MEMBER_DEADLINE_SECONDS)
    if fault := trial.why_start_fails(host_checks.scratch_of(deployment), launch, seconds):
        return shaping.give_up(f"It does not start in a replica set with its options: {fault}")
    run.end()
    return shaping.proceed()


@step(give_up)
def shape_become_set(run: Run) -> Outcome:
    return _rename(Reshaping(run), set_name_for(run.operation.deployment_id))


@step(give_up)
def shape_become_standalone(run: Run) -> Outcome:
    shaping = Reshaping(run)
    _store_topology(shaping, Topology.STANDALONE)
    return _rename(shaping, "")


def _rename(shaping: Reshaping, name: str) -> Next:
    """Stored before the server is stopped, so that whoever starts it next starts it in this set."""
    deployment = shaping.deployment
    with shaping.run.fenced():
        if Deployment.objects.filter(pk=deployment.pk).exclude(replica_set=name).update(replica_set=name):
            deployment.members.update(generation=F("generation") + 1, planned_restart_at=timezone.now())
    deployment.replica_set = name
    return shaping.proceed()


def _store_topology(shaping: Reshaping, topology: Topology) -> None:
    with shaping.run.fenced():
        shaping.deployment.topology = topology
        shaping.deployment.save(update_fields=["topology"])


@step(give_up)
def shape_restart(run: Run) -> Outcome:
    shaping = Reshaping(run)
    member = shaping.member
    mongod = members.mongod_of(member)
    what = "the first member of a replica set" if shaping.deployment.replica_set else "a standalone"
    run.begin("restart", f"Restart {member} as {what}", member.address)
    with mongod.lock():
        if (process := mongod.process) and not member.spec.is_met_by(mongod.stamp):
            with run.fenced():
                shaping.memory.setdefault("stopped_at", time.time())
            # Never a kill: this is the only copy, and it may hold writes that are not in its journal yet.
            process.send(signal.SIGTERM)
            if not process.ends_within(0.5):
                return members.await_shutdown(member, shaping.memory["stopped_at"])
    shaping.memory.setdefault("stopped_at", time.time())
    if failure := processes.keep_running(shaping, member):
        return failure
    if not (connections.listens(member.address) and shaping.roll.observe()[member.address].answers):
        return Wait(f"{member} is starting")
    return shaping.proceed()


@step(give_up)
def shape_initiate(run: Run) -> Outcome:
    shaping = Reshaping(run)
    deployment, member, seat = shaping.deployment, shaping.member, shaping.task.seat
    assert seat
    run.begin("initiate", "Form the replica set")
    if failure := processes.keep_running(shaping, member):
        return failure
    # No sooner: a delete's last backup goes by it, and until now the files have no oplog.
    _store_topology(shaping, Topology.REPLICA_SET)
    endpoint = members.endpoint(deployment, member.address)
    replication.initiate(endpoint, deployment.replica_set, [(member.address, seat)])
    with run.fenced():
        Member.objects.filter(pk=member.pk).update(config=seat.to_mongo())
        resizing_workflows.follow_conversion(
            run.operation.database, Plan.objects.get(slug=run.operation.params["plan"])
        )
        schedule.replan(run.operation.database)
    return shaping.proceed()


@step(give_up)
def shape_await_first_primary(run: Run) -> Outcome:
    shaping = Reshaping(run)
    member = shaping.member
    if failure := processes.keep_running(shaping, member):
        return failure
    view = shaping.roll.observe()[member.address]
    if view.role == MemberRole.SECONDARY:
        replication.step_up(members.endpoint(shaping.deployment, member.address))
    if not view.writable:
        return Wait(f"{member} takes no writes yet")
    paused = shaping.memory.setdefault("pause_seconds", round(time.time() - shaping.memory["stopped_at"], 1))
    with run.fenced():
        run.lease.row.update(result={"pause_seconds": paused})
    processes.release(shaping, member, f"It takes writes again, {paused:.1f} s after it was stopped.")
    return shaping.proceed()
