"""Fills a cluster's members from a cluster's backup, each part on its own host, and starts it.

The parts are as one crash would have left them, so MongoDB itself then finishes or undoes the transactions,
range moves and schema changes that were under way.
"""

from django.conf import settings

from controlplane.refusals import Refusal
from provisioning.backups import locations
from provisioning.backups.jobs.types import RESTORE, RestoreResult
from provisioning.backups.recovery import backup_of, install_binaries
from provisioning.databases import create
from provisioning.databases.workflows import form_part
from provisioning.domain import cluster
from provisioning.domain.text import by_database
from provisioning.domain.versions import sort_key
from provisioning.drivers import data_files, sharding
from provisioning.engine.memory import State
from provisioning.engine.outcomes import Call, Done, Fail, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import Task, step
from provisioning.models import Backup, Deployment, Host
from provisioning.restores import multi_host, seed
from provisioning.runtime import hosts, jobs, members


class SeedState(State):
    # By part.
    results: dict[str, RestoreResult] = {}


def fits(deployment: Deployment, backup: Backup) -> bool:
    """Returns whether the backup's own files can become the deployment's."""
    return backup.has_parts and {part.part for part in backup.parts} <= set(deployment.parts)


def seed_and_start(deployment: Deployment, backup: Backup) -> list[Task]:
    *starts, join = start(deployment, [part.part for part in backup.parts])
    return [Task(place, SeedState()), Task(multi_host.install_everywhere), *starts, Task(settle), join]


def start(deployment: Deployment, seeded: list[str]) -> list[Task]:
    """Plans the start of a cluster whose `seeded` sets have files, the config servers first.

    Any other set starts empty, and joins.
    """
    tasks: list[Task] = []
    # The shards start together, since each may have to ask another how a transaction ended.
    for together in (seeded[:1], seeded[1:]):
        tasks += [Task(create.start, create.StartState(part, keeps_addresses=True)) for part in together]
        steps = (create.await_sync, create.elect, create.finish_part)
        tasks += [Task(each, create.PartState(part)) for part in together for each in steps]
    empty = [part for part in deployment.parts if part not in (*seeded, cluster.ROUTERS)]
    tasks += [task for part in empty for task in form_part(part)]
    tasks += [
        Task(create.start, create.StartState(cluster.ROUTERS, keeps_addresses=True)),
        Task(create.finish_part, create.PartState(cluster.ROUTERS)),
    ]
    return [*tasks, Task(create.join_shards)]


@step("restore_place_parts")
def place(run: Run[SeedState]) -> Outcome:
    """Gives every member its address, since each part's files name the other parts."""
    backup, deployment = seed.required_backup(run), run.operation.deployment
    for part in backup.parts:
        keeper, holders = locations.host_storing(part), multi_host.holders_of(deployment, part.part)
        if failure := multi_host.why_unreadable(run, keeper):
            return failure
        if keeper and all(member.host != keeper for member in holders):
            return multi_host.move_to_backup(run, holders[0], keeper, then=place)

    def assign_ports(host: Host) -> Fail | None:
        for member in deployment.members.filter(host=host, address=""):
            seed.assign_address(run, member)
        return lack_of_room(deployment, backup, host)

    tasks = [Task(seed_part, create.PartState(part.part)) for part in backup.parts]
    return hosts.on_each_host(run, assign_ports) or Call(tasks, then=record, side_by_side=True)


def lack_of_room(deployment: Deployment, backup: Backup, host: Host) -> Fail | None:
    """Checks this host's disk for all parts together, since they are unpacked side by side."""
    sizes = {part.part: part.file_bytes for part in backup.parts}
    needed = sum(sizes.get(member.part, 0) for member in deployment.members.filter(host=host))
    try:
        data_files.require_room(settings.HOME.members, needed, settings.MIN_FREE_DISK_MB)
    except Refusal as refusal:
        return Fail(str(refusal), refusal.code)
    return None


def _seeding_queue(run: Run[create.PartState]) -> str:
    backup, name = backup_of(run.operation), run.state.part
    parts = backup.parts if isinstance(backup, Backup) else []
    keeper = next((locations.host_storing(part) for part in parts if part.part == name), None)
    return (keeper or Host(pk=multi_host.holders_of(run.operation.deployment, name)[0].host_id)).queue


@step("restore_seed_part", on=_seeding_queue, deadline=jobs.deadline)
def seed_part(run: Run[create.PartState]) -> Outcome:
    name, results = run.state.part, run.enclosing(SeedState).results
    if name not in results:
        part = next(part for part in seed.required_backup(run).parts if part.part == name)
        if outcome := install_binaries(run, part, seed.restore_time(run)):
            return outcome
        result = jobs.follow(run, RESTORE, lambda: seed.restore_args(run, part), name)
        if not isinstance(result, RestoreResult):
            return seed.give_up(run, result, name) if isinstance(result, Fail) else result
        with run.fenced():
            results[name] = result
            run.end()
    jobs.clear(run.operation.pk, name)
    return Done()


@step("restore_parts_seeded")
def record(run: Run[SeedState]) -> Outcome:
    results = {name: run.state.results[name] for name in cluster.in_order(run.state.results)}
    # During a version change the parts can end on different ones. The later opens the files of both.
    newest = max(results.values(), key=lambda result: sort_key(result.version))
    checked = by_database(
        {name: result.checked for name, result in results.items() if name != cluster.CONFIG}
    )
    has_ttls = any(result.has_ttls for result in results.values())
    seed.record(
        run, seed.required_backup(run), RestoreResult(checked, newest.version, newest.options, has_ttls)
    )
    return Done()


@step("restore_settle_cluster")
def settle(run: Run) -> Outcome:
    """Waits until no transaction is committed on one shard and only prepared on another."""
    deployment = run.operation.deployment
    run.begin("settle", "Finish what the cluster was doing at that time")
    for shard in deployment.shards:
        if work := sharding.unfinished_work(members.leader(deployment, shard)):
            return Wait(f"{shard} is finishing {work}", 0.2)
    return Done()


@step("restore_start_balancer")
def start_balancer(run: Run) -> Outcome:
    """A version change may have had it stopped at that time."""
    sharding.switch_balancer(members.leader(run.operation.deployment, cluster.ROUTERS), True)
    return Done()
