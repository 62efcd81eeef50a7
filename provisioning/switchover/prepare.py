"""The steps that get the stand-in ready to take over. The database serves throughout, and can cancel."""

import json
import secrets
import time
from contextlib import suppress
from dataclasses import replace

from django.conf import settings
from pymongo.errors import PyMongoError

from provisioning.backups import capture, locations
from provisioning.domain import heartbeats
from provisioning.domain.observation import MemberRole, Observation
from provisioning.drivers import identity, oplog, replication
from provisioning.drivers.connections import Document, Endpoint, command
from provisioning.engine.memory import State
from provisioning.engine.outcomes import Done, Fail, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import BackupPolicy, Deployment, Host, OperationState
from provisioning.runtime import hosts, jobs, members, processes
from provisioning.switchover.jobs.types import READDRESS, NewSet, ReaddressArgs
from provisioning.switchover.state import SwitchState, pairs_on, stand_in

# If the old set has no primary, its term may have risen unseen.
TERM_MARGIN = 100
CAPTURE_SECONDS = 30


class TimedState(State):
    since: float = 0
    position: int = 0


def cancelled(run: Run) -> Done | None:
    return Done(OperationState.CANCELLED, "Nothing was changed.") if run.operation.cancel_requested else None


def _best_source(deployment: Deployment, seen: Observation) -> Endpoint | None:
    """Returns the primary, or else a secondary. A database that is down can be restored too."""
    readable = seen.primary or next((m for m in seen.members if m.role == MemberRole.SECONDARY), None)
    return members.endpoint(deployment, readable.address) if readable else None


@step("switch_copy_identity")
def copy_identity(run: Run[TimedState]) -> Outcome:
    live, new = run.operation.deployment, stand_in(run)
    run.begin("identity", "Give the copy the database's users and keys")
    if not run.state.position:
        primary = members.leader(new)
        if source := _best_source(live, members.observe(live)):
            identity.copy(source, primary)
        if not new.replica_set:
            return Done()
        run.state.position = oplog.mark(primary, "switchover")
    # A member's files hold only what it knows that a majority has.
    for member in new.members.all():
        if (
            not member.conf.arbiter
            and oplog.committed(members.endpoint(new, member.address)) < run.state.position
        ):
            return cancelled(run) or Wait("the copy's members are catching up")
    return Done()


@step("switch_stop_stand_in")
def stop_stand_in(run: Run[TimedState]) -> Outcome:
    purpose = "a fresh oplog" if run.enclosing(SwitchState).follows_on else "the database's addresses"
    run.begin("stop", f"Stop the copy, and give its files {purpose}")
    with run.fenced():
        stand_in(run).members.update(should_run=False)
        run.state.since = run.state.since or time.time()

    def stop_all(host: Host) -> Outcome | None:
        waits = []
        for _, member in pairs_on(run, host):
            with (mongod := members.mongod_of(member)).lock():
                waits.append(wait := processes.stop(member, run.state.since, kill_after=None))
                if not wait and mongod.needs_recovery:
                    return Fail("A member of the copy did not shut down cleanly. Nothing was changed.")
        return next(filter(None, waits), None)

    return cancelled(run) or hosts.on_each_host(run, stop_all) or Done()


@step("switch_read_set")
def read_set(run: Run) -> Outcome:
    """Notes the old set's configuration and term. Drivers refuse a primary that is behind in those."""
    live, state = run.operation.deployment, run.enclosing(SwitchState)
    seen = members.observe(live)
    source = _best_source(live, seen)
    config = replication.configuration(source) if source else _stored_configuration(live)
    if source and seen.primary and config["version"] < 2:
        # The new set starts at version 1, which has to count as older.
        command(source, {"replSetReconfig": config | {"version": 2}}, replication.RECONFIGURE_SECONDS)
        return Wait("the replica set's configuration version is being raised", 0)
    config.pop("term", None)
    config["settings"].pop("replicaSetId", None)
    state.old_term = seen.term if seen.primary else None
    term = seen.term - 1 if seen.primary else live.term + TERM_MARGIN
    # The clock of a set that a copy has just replaced is ahead, and no change stream may resume.
    last = command(source, {"hello": 1})["lastWrite"]["opTime"]["ts"].time if source else 0
    founded_at = max(int(time.time()), last + 1)
    state.new_set = NewSet(json.loads(json.dumps(config)), secrets.token_hex(12), term, founded_at)
    return Done()


def _stored_configuration(deployment: Deployment) -> Document:
    confs = [{"_id": m.number, "host": m.address, **m.config} for m in deployment.members.all()]
    return {
        "_id": deployment.replica_set,
        "version": 1,
        "protocolVersion": 1,
        "members": confs,
        "settings": {},
    }


def first_heartbeat_ms(run: Run, new_set: NewSet) -> int:
    places = [[member.host_id for member in run.operation.deployment.members.all()]]
    if settings.FAST_HEARTBEATS and heartbeats.may_be_fast(places):
        return heartbeats.FAST_MILLISECONDS // 2
    return new_set.config["settings"].get("heartbeatIntervalMillis", 2000)


@step("switch_readdress", deadline=jobs.deadline)
def readdress(run: Run) -> Outcome:
    live, new, new_set = run.operation.deployment, stand_in(run), run.enclosing(SwitchState).new_set
    assert new_set

    def rewrite_all(host: Host) -> Outcome | None:
        here = [member for _, member in pairs_on(run, host)]
        launch = members.launch(new, here[0].address, new.spec)
        args = ReaddressArgs(
            folders=[str(member.pk) for member in here if not member.conf.arbiter],
            arbiters=[str(member.pk) for member in here if member.conf.arbiter],
            launch=replace(launch, replica_set="", oplog_mb=None, tls_files=None, ca_file=""),
            new_set=new_set,
            oplog_mb=int(live.oplog_size_mb),
            heartbeat_ms=first_heartbeat_ms(run, new_set),
        )
        if isinstance(outcome := jobs.follow(run, READDRESS, lambda: args), Wait | Fail):
            return outcome
        jobs.clear(run.operation.pk)
        return None

    return hosts.on_each_host(run, rewrite_all) or Done()


@step(
    "switch_await_capture",
    on=lambda run: locations.capture_queue(run.operation.deployment),
    deadline=lambda run: CAPTURE_SECONDS,
    overdue=lambda run, reason: Done(),
)
def await_capture(run: Run[TimedState]) -> Outcome:
    """Has the old oplog captured up to now, so that the times before the switch stay restorable."""
    database = run.operation.database
    policy = BackupPolicy.objects.filter(pk=database.pk, position__isnull=False)
    if not run.state.position and policy.exists():
        with suppress(PyMongoError):
            run.state.position = oplog.mark(members.leader(database.deployment), "switchover")
    if not policy.filter(position__lt=run.state.position).exists():
        return Done()
    capture.request_slice(database.pk)
    return Wait("the last of the oplog is being captured", 0.3)
