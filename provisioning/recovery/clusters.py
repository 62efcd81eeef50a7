"""The steps that give a lost cluster's members their files again, all as of one cluster time."""

import shutil
from functools import partial

from django.conf import settings

from provisioning.backups.recovery import install_binaries, recovery_args
from provisioning.databases import create
from provisioning.domain import cluster
from provisioning.domain.versions import sort_key
from provisioning.engine.memory import State
from provisioning.engine.outcomes import Call, Done, Fail, Next, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import Task, step
from provisioning.models import Backup, Host
from provisioning.recovery import files
from provisioning.recovery.jobs.types import REBUILD, LostSet, RebuildArgs, RebuildResult
from provisioning.recovery.state import RecoverState
from provisioning.restores import clusters, multi_host, seed
from provisioning.runtime import hosts, jobs, members, processes

# The code of a part's failure after which less of the oplog, or an older backup, is tried.
FELL_BACK = "fell_back"


class PartsState(State):
    results: dict[str, RebuildResult] = {}


def plan() -> list[Task]:
    return [Task(files.choose_backup), Task(rebuild_parts, PartsState())]


@step("recover_stop_routers")
def stop_routers(run: Run) -> Outcome:
    """A router that is left knows of later ranges and elections than the backup has."""

    def stop_all(host: Host) -> Wait | None:
        for router in run.operation.deployment.members.filter(host=host, part=cluster.ROUTERS):
            with members.mongod_of(router).lock():
                if wait := processes.kill(router):
                    return wait
        return None

    return hosts.on_each_host(run, stop_all) or Done()


@step("recover_rebuild_parts")
def rebuild_parts(run: Run[PartsState]) -> Outcome:
    backup, state = files.chosen_backup(run), run.enclosing(RecoverState)
    if not backup:
        return Next(start)
    if not clusters.fits(run.operation.deployment, backup):
        cause = (
            "has a shard that the control plane does not know"
            if backup.has_parts
            else "is in the older backup format 1"
        )
        return Fail(f"The backup of {backup} {cause}. Restore it to a new database.")
    if outcome := hosts.on_each_host(run, partial(clusters.lack_of_room, run.operation.deployment, backup)):
        return outcome
    state.as_of = files.reach(backup)
    tasks = [Task(rebuild_part, create.PartState(part.part)) for part in backup.parts]
    return Call(tasks, then=start, otherwise=take_back, side_by_side=True)


def _seeding_queue(run: Run[create.PartState]) -> str:
    return Host(pk=multi_host.holders_of(run.operation.deployment, run.state.part)[0].host_id).queue


@step("recover_rebuild_part", on=_seeding_queue, deadline=jobs.deadline)
def rebuild_part(run: Run[create.PartState]) -> Outcome:
    deployment, name, whole = run.operation.deployment, run.state.part, files.chosen_backup(run)
    assert whole
    results, as_of = run.enclosing(PartsState).results, run.enclosing(RecoverState).as_of
    part = next(part for part in whole.parts if part.part == name)
    until = as_of if as_of != whole.consistent_at else None
    rows = list(deployment.members.filter(part=name))
    seeded = [member for member in rows if member.host_id == settings.HOST_ID]

    def args() -> RebuildArgs:
        confs = [(member.address, member.config) for member in rows]
        sets = {each.part: seed.seed_list(deployment, each.part) for each in whole.parts}
        lost = LostSet(deployment.set_name(name), int(deployment.oplog_size_mb), confs, 0, name, sets)
        source = recovery_args(part, deployment.memory_mb, until)
        return RebuildArgs(source, deployment.version, lost, [str(member.pk) for member in seeded])

    if name not in results:
        result = install_binaries(run, part, until) or jobs.follow(run, REBUILD, args, name)
        if not isinstance(result, RebuildResult):
            return _failed(run, whole, part, result) if isinstance(result, Fail) else result
        with run.fenced():
            results[name] = result
            run.end()
    jobs.clear(run.operation.pk, name)
    return Done()


def _failed(run: Run, whole: Backup, part: Backup, failure: Fail) -> Fail:
    position = jobs.failed_position(run, part.part)
    # Each part's job reads the last slices of the others too.
    owners = (each for each in whole.parts if any(piece.last == position for piece in files.replayable(each)))
    has_fallen_back = files.fall_back(run, next(owners, part), failure, position)
    return Fail(failure.reason, FELL_BACK) if has_fallen_back else failure


@step("recover_take_back")
def take_back(run: Run[PartsState]) -> Outcome:
    """Removes the files that the other parts were just given, since the next try may end at another time."""
    failure, before = run.memory.returned, run.enclosing(RecoverState).with_files

    def remove_all(host: Host) -> None:
        jobs.clear(run.operation.pk)
        for member in run.operation.deployment.members.filter(host=host).exclude(pk__in=before):
            with (mongod := members.mongod_of(member)).lock():
                if mongod.has_files and not mongod.process:
                    shutil.rmtree(mongod.data)

    if outcome := hosts.on_each_host(run, remove_all):
        return outcome
    return Call(plan()) if failure.code == FELL_BACK else Fail(failure.reason)


@step("recover_start_cluster")
def start(run: Run[PartsState]) -> Outcome:
    deployment, results = run.operation.deployment, run.state.results
    newest = RebuildResult("", deployment.version, deployment.options)
    newest = max(results.values(), key=lambda result: sort_key(result.version), default=newest)
    files.record(run, files.chosen_backup(run), newest)
    return Call([Task(create.install), *clusters.start(deployment, cluster.in_order(results))])
