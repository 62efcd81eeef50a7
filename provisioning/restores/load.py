"""Fills a database by dumping an opened backup: for a clone on another version, a sandbox or a cluster."""

from msgspec import structs, to_builtins

from provisioning.backups import locations, recovery
from provisioning.engine.outcomes import Done, Fail, Next, OnHost, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import Database, OperationKind
from provisioning.restores import resume_expiry, seed
from provisioning.restores.jobs.types import CLONE, CloneArgs
from provisioning.runtime import jobs


@step("clone_fill", deadline=jobs.deadline)
def load(run: Run) -> Outcome:
    queue = locations.reading_queue(seed.required_backup(run), run.operation.deployment)
    if run.operation.queue != queue:
        return OnHost(queue)
    result = jobs.follow(run, CLONE, lambda: _args(run))
    if isinstance(result, Wait | Fail):
        return seed.give_up(run, result) if isinstance(result, Fail) else result
    run.end(result.checked)
    if not run.operation.database.expiry_paused_at:
        return Done()
    with run.fenced():
        Database.objects.filter(pk=run.operation.database_id).update(
            suspended_ttls=to_builtins(result.suspended_ttls)
        )
    return Done() if result.has_ttls else Next(resume_expiry.lift)


def _args(run: Run) -> CloneArgs:
    operation, backup = run.operation, seed.required_backup(run)
    return CloneArgs(
        **structs.asdict(
            recovery.recovery_args(backup, operation.deployment.memory_mb, seed.restore_time(run))
        ),
        target=jobs.access_to(operation.database),
        quota_bytes=operation.database.quota_bytes,
        shard_keys=backup.shard_keys if operation.deployment.is_sharded else None,
        pauses_expiry=bool(operation.database.expiry_paused_at),
        is_restore=operation.kind == OperationKind.RESTORE,
    )
