"""The profilers that a rehearsal borrows: stored before they are switched, and returned on every ending."""

from contextlib import suppress
from typing import Any

import msgspec
from django.db.models import Q
from django.utils import timezone
from pymongo.errors import PyMongoError

from insights.indexes.counters import data_members
from insights.profiler.collector import collect_if_on
from insights.profiler.levels import switch_members
from insights.profiler.models import Profiler
from insights.rehearsal.jobs import profiling
from insights.rehearsal.jobs.profiling import Borrowed
from insights.rehearsal.jobs.types import Signal
from insights.rehearsal.models import ProfilerLoan
from provisioning.domain.text import megabytes
from provisioning.engine.run import Run
from provisioning.models import Database, Operation
from provisioning.models.operations import UNFINISHED
from provisioning.runtime import jobs, members


def borrow(run: Run) -> tuple[dict[str, Borrowed], list[str]]:
    """Returns the profilers to record with, by address, and a note for each member that is left out."""
    database, notes = run.operation.database, []
    loans = ProfilerLoan.objects.filter(database=database)
    _release(list(loans.exclude(operation=run.operation)))
    # The recording pushes earlier entries out of the capped collection.
    collect_if_on(database)
    for address in sorted({member.address for member in data_members(database)}):
        if loan := loans.filter(address=address).first():
            cause = (
                "" if loan.operation_id == run.operation.pk else "an earlier recording has yet to be erased"
            )
        else:
            cause = _borrow(run, address)
        if cause:
            notes.append(f"Reads on {address} were not recorded: {cause}.")
    own = loans.filter(operation=run.operation)
    return {loan.address: msgspec.convert(loan.borrowed, Borrowed) for loan in own}, notes


def _borrow(run: Run, address: str) -> str:
    """Stores a member's loan, or returns why it cannot record."""
    database = run.operation.database
    try:
        borrowed = profiling.borrow(members.endpoint(database.deployment, address), database.namespace)
    except PyMongoError:
        return "it did not answer"
    if not borrowed:
        return f"its system.profile is over {megabytes(profiling.MAX_BYTES)}, too large to erase afterwards"
    with run.fenced():
        ProfilerLoan.objects.create(
            database=database,
            operation=run.operation,
            address=address,
            borrowed=msgspec.to_builtins(borrowed),
        )
    return ""


def has_borrowed(operation: Operation) -> bool:
    return ProfilerLoan.objects.filter(operation=operation).exists()


def release(operation: Operation) -> None:
    """Returns an operation's profilers, once its job has stopped recording. `release_overdue` retries."""
    _release(list(ProfilerLoan.objects.filter(operation=operation)))


def release_overdue() -> None:
    """Returns the profilers of rehearsals that were aborted, and those that could not be returned before."""
    overdue = ProfilerLoan.objects.filter(Q(is_due=True) | ~Q(operation__state__in=UNFINISHED))
    _release(list(overdue))


def before_backup(database: Database, **_: Any) -> str:
    """Ends a recording, and has the backup wait for its erasure: the files include `system.profile`."""
    loans = ProfilerLoan.objects.filter(database=database, is_due=False)
    # A delete aborts the rehearsal, and takes its last backup at once.
    _release(list(loans.exclude(operation__state__in=UNFINISHED)))
    if not (loan := loans.first()):
        return ""
    with suppress(FileNotFoundError):  # Its job has yet to start.
        Signal.BACKUP_BEGINS.send(jobs.job_of(loan.operation_id))
    return "a rehearsal is erasing the reads that it recorded"


def _release(loans: list[ProfilerLoan]) -> None:
    for loan in loans:
        row = ProfilerLoan.objects.filter(pk=loan.pk)
        if loan.operation.is_finished:
            jobs.clear(loan.operation_id)  # Or it could switch the profiler on again.
        row.update(is_due=True)
        borrowed = msgspec.convert(loan.borrowed, Borrowed)
        if _release_profiler(loan.database, loan.address, borrowed):
            row.delete()
        else:
            row.update(borrowed=msgspec.to_builtins(borrowed))
    for database in {loan.database for loan in loans if not loan.database.deleted_at}:
        _apply_own_settings(database)


def _release_profiler(database: Database, address: str, borrowed: Borrowed) -> bool:
    if database.deleted_at or address not in {member.address for member in data_members(database)}:
        return True
    with suppress(PyMongoError):
        return profiling.release(members.endpoint(database.deployment, address), database.namespace, borrowed)
    return False


def _apply_own_settings(database: Database) -> None:
    """Applies what was done meanwhile with the profiler's switch on the pages, which had to wait."""
    if (profiler := Profiler.objects.filter(database=database).first()) and switch_members(profiler):
        Profiler.objects.filter(database=database, due_at=None).update(due_at=timezone.now())
