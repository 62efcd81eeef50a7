"""Taking a backup. These steps also run inside other operations, so none has to wait for a second one."""

from datetime import datetime, timedelta

from django.conf import settings
from django.utils import timezone
from msgspec import to_builtins
from pymongo.errors import PyMongoError

from provisioning.backups import schedule
from provisioning.backups.jobs.types import BACKUP, CLUSTER_BACKUP, SANDBOX_BACKUP, BackupArgs, BackupResult
from provisioning.backups.rules import source as rules
from provisioning.domain import cluster
from provisioning.domain.text import megabytes, sentence
from provisioning.domain.versions import Series
from provisioning.drivers import sharding
from provisioning.engine.outcomes import Done, Fail, Next, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import (
    Backup,
    BackupState,
    DeploymentState,
    Host,
    Member,
    Occasion,
    OperationState,
    Topology,
)
from provisioning.runtime import hosts, jobs, loans, members, sync_sources

# The job gives up its lock by itself. This is for a job that hangs.
LOCK_GRACE_SECONDS = 30


def begin(run: Run, occasion: Occasion, then: str, otherwise: str) -> Next:
    """`otherwise` is also the step after a cancel. It finds the cause in `failure_of(run)`."""
    run.memory["backup"] = {"occasion": occasion, "then": then, "otherwise": otherwise}
    return Next("backup_choose")


def begin_from_files(run: Run, member: Member, occasion: Occasion, then: str, otherwise: str) -> Next:
    """Of a member that has ended, and will not be started."""
    begin(run, occasion, then, otherwise)
    run.memory["backup"] |= {"member": str(member.pk), "address": "", "primary": ""}
    return _on_its_host(run, "backup_copy")


def failure_of(run: Run) -> str:
    return run.memory["backup"]["failure"]


def _source(run: Run) -> Member:
    return Member.objects.select_related("host").get(pk=run.memory["backup"]["member"])


def _on_its_host(run: Run, name: str) -> Next:
    host = _source(run).host
    assert isinstance(host, Host)
    return Next(name, host.queue)


def _abandon(run: Run, reason: str) -> Next:
    run.end(failed=not run.operation.cancel_requested)
    run.memory["backup"]["failure"] = sentence(reason)
    with run.fenced():
        run.operation.backups.filter(state=BackupState.TAKING).update(state=BackupState.DISCARDED)
    return _on_its_host(run, "backup_tidy") if "member" in run.memory["backup"] else _go_on(run)


def _go_on(run: Run, reason: str = "") -> Next:
    state = run.memory["backup"]
    return Next(
        state["otherwise" if "failure" in state else "then"], hosts.first_queue(run.operation.deployment)
    )


@step(_abandon)
def backup_choose(run: Run) -> Outcome:
    deployment, state = run.operation.deployment, run.memory["backup"]
    if run.operation.cancel_requested:
        return _abandon(run, "it was cancelled")
    if run.operation.on_sandbox:
        state.update(member=str(deployment.members.all()[0].pk), address="", primary="")
        return _on_its_host(run, "backup_copy")
    if deployment.is_sharded:
        return _choose_router(run)
    loans.return_write_lock(deployment)
    seen = members.observe(deployment)
    if not (seen.primary and seen.primary.writable):
        return Wait("there is no primary", 0.5)
    if not (source := rules.source_of(seen, hosts.out_of_reach(deployment))):
        return Wait(f"no secondary is fit to be copied: {seen.why_unsettled}", 0.5)
    is_pause_unusual = rules.holds_writes(seen, source) and not rules.layout_holds_writes(
        [m.seat for m in seen.members]
    )
    if is_pause_unusual and state["occasion"] == Occasion.SCHEDULED:
        return Wait(f"a backup would hold up writes, because {seen.why_unsettled}", 5)
    state.update(
        member=str(deployment.members.get(address=source.address).pk),
        address=source.address,
        primary=seen.primary.address if deployment.topology == Topology.REPLICA_SET else "",
        version=source.version,
        holds_writes=rules.holds_writes(seen, source),
        rerouted_at={},
    )
    return Next("backup_reroute")


def _choose_router(run: Run) -> Outcome:
    deployment = run.operation.deployment
    seen = members.observe(deployment)
    if not (seen.primary and seen.parts[cluster.CONFIG].primary):
        return Wait(seen.why_unsettled or "there is no primary", 0.5)
    # A shard that has not joined holds nothing, and may never have run.
    joined = sharding.shards(members.endpoint(deployment, seen.primary.address))
    primaries = [primary.address for name in joined if (primary := seen.parts[name].primary)]
    if len(primaries) < len(joined):
        return Wait(seen.why_unsettled or "a shard has no primary", 0.5)
    if not loans.stop_balancer(run):
        return Wait("the balancer is finishing its move", 0.5)
    loans.keep_history(run, primaries, jobs.DEADLINE_SECONDS)
    away = hosts.out_of_reach(deployment)
    router = min(deployment.entrances, key=lambda router: router.address in away)
    members.record(deployment.entrances, seen, timezone.now())
    run.memory["backup"].update(member=str(router.pk), address="", primary="")
    return _on_its_host(run, "backup_copy")


@step(lambda run, reason: _on_its_host(run, "backup_copy"), lambda run: sync_sources.REROUTE_SECONDS)
def backup_reroute(run: Run) -> Outcome:
    deployment, state = run.operation.deployment, run.memory["backup"]
    wait = sync_sources.around(
        deployment, members.observe(deployment), state["address"], state["rerouted_at"]
    )
    return wait or _on_its_host(run, "backup_copy")


@step(_abandon, lambda run: jobs.DEADLINE_SECONDS)
def backup_copy(run: Run) -> Outcome:
    if run.operation.cancel_requested:
        return _abandon(run, "it was cancelled")
    if run.operation.backups.good().exists():
        return _on_its_host(run, "backup_tidy")  # A worker died just after it had stored the result.
    is_sharded = run.operation.deployment.is_sharded
    job_type = CLUSTER_BACKUP if is_sharded else SANDBOX_BACKUP if run.operation.on_sandbox else BACKUP
    match ending := jobs.watch(run, job_type, lambda: _args(run)):
        case Wait() if _is_lock_overdue(run):
            return _abandon(run, "the copy hung")
        case Wait():
            return ending
        case Fail(reason):
            run.memory["backup"]["code"] = getattr(ending, "code", "")
            return _abandon(run, reason)
        case jobs.RetryableError():
            if failure := jobs.try_again(run, ending):
                return _abandon(run, failure.reason)
            has_choice = is_sharded or run.memory["backup"]["address"]
            return Next("backup_choose") if has_choice else Wait("trying again", 1)
        case BackupResult():
            _keep(run, ending)
    return _on_its_host(run, "backup_tidy")


def _is_lock_overdue(run: Run) -> bool:
    limit = settings.BACKUP_LOCK_SECONDS + LOCK_GRACE_SECONDS
    return bool(run.line and run.line.name == "copy" and run.line.seconds > limit)


def _args(run: Run) -> BackupArgs:
    operation, state, source = run.operation, run.memory["backup"], _source(run)
    deployment, version = operation.deployment, state.get("version") or source.wanted_version
    facts = {
        "version": version,
        "fcv": deployment.fcv or str(Series.of(version)),
        "options": source.wanted_options,
        "is_replicated": deployment.topology == Topology.REPLICA_SET,
        "member": source.address,
    }
    is_dump = operation.on_sandbox or deployment.is_sharded
    if is_dump:
        # Its files are those of a new server, with nothing of the source's.
        facts |= {"fcv": str(Series.of(version)), "options": {}}
    with run.fenced():
        owners = {"team_id": operation.team_id, "database": operation.database}
        backup, _ = operation.backups.update_or_create(
            state=BackupState.TAKING, defaults=facts | owners | {"occasion": state["occasion"]}
        )
    if state["address"]:
        with loans.lock(deployment):
            loans.record_write_lock(run, state["address"])
    access = members.access(deployment)
    return BackupArgs(
        key=access.key,
        ca_file=access.ca_file,
        member=state["member"],
        address=state["address"],
        primary=state["primary"],
        source=jobs.access_to(operation.database) if is_dump else None,
        namespace=operation.database.namespace,
        folder=backup.folder,
        about=facts | {"database": operation.database.name, "namespace": operation.database.namespace},
        lock_seconds=settings.BACKUP_LOCK_SECONDS,
        spare_mb=settings.MIN_FREE_DISK_MB,
    )


def _keep(run: Run, result: BackupResult) -> None:
    operation, state = run.operation, run.memory["backup"]
    backup: Backup = operation.backups.get(state=BackupState.TAKING)
    facts = to_builtins(result)
    checked = facts.pop("checked", "")
    for name, value in (facts | {"consistent_at": datetime.fromisoformat(result.consistent_at)}).items():
        setattr(backup, name, value)
    backup.state = BackupState.GOOD
    if backup.occasion == Occasion.BEFORE_DELETE:
        backup.kept_until = timezone.now() + timedelta(days=settings.LAST_BACKUP_DAYS)
    held = "Writes waited" if state.get("holds_writes") else f"{backup.member} was locked"
    lock = f" {held} for {backup.locked_seconds:.1f} s." if state["address"] else ""
    with run.fenced():
        schedule.hold(operation.database)
        backup.save()
        schedule.replan(operation.database)
        run.lease.row.update(result={"backup": str(backup.pk)})
        run.end(f"The data as of {backup}, in {megabytes(backup.stored_bytes)}.{lock} {checked}".strip())
        state["checked"] = checked
        operation.tell(
            "backup.taken", f"Backed up {operation.database} as of {backup}.", backup=str(backup.pk)
        )


@step(_go_on, lambda run: 20)
def backup_tidy(run: Run) -> Outcome:
    """After its deadline, upkeep goes on trying."""
    jobs.clear(run.operation.pk)
    if run.operation.on_sandbox:
        return _go_on(run)  # A lock would be that of the shared deployment's own backup.
    try:
        loans.return_write_lock(run.operation.deployment)
        if run.operation.deployment.is_sharded:
            loans.give_back(run.operation.deployment)
    except (PyMongoError, loans.NotReturned):
        if run.operation.deployment.is_sharded:
            return Wait("the cluster has yet to take its own settings back", 0.5)
        return Wait(f"{run.memory['backup']['address']} has yet to confirm that it is not locked", 0.5)
    return _go_on(run)


@step(lambda run, reason: Fail(reason))
def backup_start(run: Run) -> Outcome:
    if run.operation.database.state != DeploymentState.READY:
        return Fail("The database could not be created.")
    return begin(run, Occasion(run.operation.params["occasion"]), "backup_end", "backup_end")


@step(lambda run, reason: Fail(reason))
def backup_end(run: Run) -> Outcome:
    if "failure" not in run.memory["backup"]:
        return Done(reason=run.memory["backup"].get("checked", ""))
    return Done(OperationState.CANCELLED) if run.operation.cancel_requested else Fail(failure_of(run))
