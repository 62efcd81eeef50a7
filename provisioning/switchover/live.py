"""The steps that a switchover adds when no write may be lost: the stand-in follows until the last moment."""

import json
import secrets
import time

from msgspec import structs

from provisioning.databases import scratch
from provisioning.domain.observation import MemberRole
from provisioning.drivers import oplog, replication
from provisioning.drivers.connections import command
from provisioning.engine.outcomes import Done, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.imports import following
from provisioning.imports.jobs.types import ImportArgs
from provisioning.models import Host
from provisioning.runtime import hosts, jobs, members, processes
from provisioning.switchover import prepare
from provisioning.switchover.jobs.types import Live, NewSet
from provisioning.switchover.state import SwitchState, pairs_on, stand_in, verdict_folder

# The switch has to happen within this time of the new oplog's founding.
WINDOW_SECONDS = 180


def following_args(run: Run) -> ImportArgs:
    database = run.operation.database
    args = following.import_args(
        run.operation, following.origin("", False, database), [database.namespace], has_all=True
    )
    return structs.replace(args, target=jobs.access_to(scratch.copy_of(run)))


def job_args(run: Run[SwitchState], host: Host) -> Live:
    state = run.state
    assert state.new_set
    return Live(
        members=[member.address for member in stand_in(run).members.all() if not member.conf.arbiter],
        ends_at=state.ends_at,
        heartbeat_ms=prepare.first_heartbeat_ms(run, state.new_set),
        verdicts=str(verdict_folder(run, host)),
        following=following_args(run) if host.pk == state.follows_on else None,
        operation_id=str(run.operation.pk),
    )


@step("switch_date_oplog")
def date_oplog(run: Run) -> Outcome:
    """Plans a fresh oplog for the stand-in, which begins after the old set's will end.

    A change stream would otherwise resume in it, and take the follower's writes for the application's.
    """
    new, state = stand_in(run), run.enclosing(SwitchState)
    config = replication.configuration(members.leader(new))
    config.pop("term", None)
    config["settings"].pop("replicaSetId", None)
    last = command(members.leader(run.operation.deployment), {"hello": 1})["lastWrite"]["opTime"]["ts"]
    state.ends_at = max(int(time.time()), oplog.position_of(last) >> 32) + WINDOW_SECONDS
    state.new_set = NewSet(json.loads(json.dumps(config)), secrets.token_hex(12), 0, state.ends_at)
    return Done()


@step("switch_restart_stand_in")
def restart_stand_in(run: Run) -> Outcome:
    """Nothing else starts these members again, since their folders are about to be moved."""
    new = stand_in(run)

    def start_all(host: Host) -> None:
        for _, member in pairs_on(run, host):
            with (mongod := members.mongod_of(member)).lock():
                if not mongod.process:
                    mongod.start(processes.next_launch(member))

    if outcome := prepare.cancelled(run) or hosts.on_each_host(run, start_all):
        return outcome
    seen = members.observe(new)
    if not seen.primary:
        best = max(seen.members, key=lambda member: member.conf.priority * member.conf.electable)
        # Not sooner, since a lost election would raise its term all the same.
        if all(member.role in (MemberRole.SECONDARY, MemberRole.ARBITER) for member in seen.members):
            replication.step_up(members.endpoint(new, best.address))
        return Wait("the copy's members are starting", 0.2)
    return Done()
