"""Drills and downloads: each opens a backup on a scratch server, and leaves the members alone."""

from collections.abc import Callable
from typing import Any

from provisioning.engine.outcomes import Done, Fail, Next, Outcome
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import Backup, OperationState
from provisioning.rules.wording import megabytes, sentence
from provisioning.workflows import hosts, jobs, keepers
from provisioning.workflows.backups import restoring, schedule


def _overdue(run: Run, reason: str) -> Outcome:
    return Fail(sentence(f"The deadline passed: {reason}"))


def _read(run: Run, module: str, keep: Callable[[Run, Backup, dict[str, Any]], None]) -> Outcome:
    operation = run.operation
    if operation.cancel_requested:
        return Done(OperationState.CANCELLED)
    if not isinstance(backup := restoring.backup_of(operation), Backup):
        return backup
    if operation.queue != (queue := keepers.reading_queue(backup, operation.deployment)):
        return Next(operation.step, queue)
    if outcome := hosts.install(run, backup.version):
        return outcome
    result = jobs.follow(
        run, module, lambda: restoring.recovery_orders(backup, operation.deployment.memory_mb)
    )
    if isinstance(result, jobs.Refused) and result.code in (
        "backup_damaged",
        "check_failed",
        "files_refused",
    ):
        with run.fenced():
            schedule.note_proof(backup, is_sound=False)
    if not isinstance(result, dict):
        return result
    with run.fenced():
        keep(run, backup, result)
    return Done()


@step(_overdue, lambda run: jobs.DEADLINE_SECONDS)
def drill_run(run: Run) -> Outcome:
    return _read(run, "restore", _note_proof)


def _note_proof(run: Run, backup: Backup, result: dict[str, Any]) -> None:
    run.end(result["checked"])
    schedule.note_proof(backup, is_sound=True)


@step(_overdue, lambda run: jobs.DEADLINE_SECONDS)
def download_prepare(run: Run) -> Outcome:
    return _read(run, "download", _note_download)


def _note_download(run: Run, backup: Backup, result: dict[str, Any]) -> None:
    run.end(f"{megabytes(result['bytes'])}, ready on the Backups tab.")
    Backup.objects.filter(pk=backup.pk).update(download=result)
