"""Following an operation's job, which a killed worker does not disturb. Call these on the job's host."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.conf import settings

from provisioning.domain.text import sentence
from provisioning.drivers import trial
from provisioning.drivers.jobs import Job
from provisioning.drivers.mongod import Mongod
from provisioning.engine.outcomes import DISK_FULL, Fail, Wait
from provisioning.engine.run import Run
from provisioning.models import Operation
from provisioning.runtime import members

DEADLINE_SECONDS = 48 * 3600
MAX_TRIES = 3
PREFIX = "work-"


@dataclass(frozen=True)
class Refused(Fail):
    """The job has found that another try would end the same."""

    code: str


@dataclass(frozen=True)
class Mishap:
    cause: str
    # What it counts as, if the last try also ends so.
    code: str = ""


def job_of(operation_id: uuid.UUID) -> Job:
    """An operation has one at a time."""
    return Job(settings.HOME.jobs / f"{PREFIX}{operation_id}")


def scratch_of(operation_id: uuid.UUID) -> Mongod:
    """A server and a folder that the job can use. They go with the job."""
    return Mongod(settings.HOME, f"{PREFIX}{operation_id}", members.member_user())


def follow(run: Run, module: str, orders: Callable[[], dict[str, Any]]) -> dict[str, Any] | Wait | Fail:
    """Starts `provisioning.jobs.MODULE`, also anew after a mishap, and in the end returns its result.

    The result stays until `clear`, so call that in a later step, or once the result is stored.
    """
    ending = watch(run, module, orders)
    if not isinstance(ending, Mishap):
        return ending
    return try_again(run, ending) or Wait(f"trying again, because {ending.cause}", 1)


def watch(
    run: Run, module: str, orders: Callable[[], dict[str, Any]]
) -> dict[str, Any] | Wait | Fail | Mishap:
    """For a caller that has more to do between two tries than `follow` does."""
    job = job_of(run.operation.pk)
    if not job.is_ordered or job.orders.get("module") != module:
        clear(run.operation.pk)
        # Only after the clearing, since the last try's own files may be what has filled it.
        if run.memory.get("tries") and settings.HOME.is_disk_full:
            return Wait(DISK_FULL, 1)
        given = orders()
        with run.fenced():
            run.memory["stages_shown"] = 0
        job.start(f"provisioning.jobs.{module}", **given | {"module": module})
    is_running, progress = job.process, job.progress
    _show_stages(run, progress.get("stages", []))
    if not (ending := progress.get("ending")):
        job.attend()
        doing = progress.get("doing") or (run.line.title[:1].lower() + run.line.title[1:] if run.line else "")
        if is_running:
            return Wait(doing or "the work is starting", 0.1)
        return Mishap(DISK_FULL if settings.HOME.is_disk_full else "its process was ended")
    if "result" in ending:
        return ending["result"]
    return (
        Refused(ending["error"], ending["code"])
        if "code" in ending
        else Mishap(ending["error"].rstrip("."), ending["suspicion"])
    )


def try_again(run: Run, mishap: Mishap) -> Fail | None:
    """Clears the way for another try, unless there have been enough."""
    run.end(sentence(mishap.cause), failed=True)
    tries = run.memory.setdefault("tries", {})
    tries[run.operation.step] = tries.get(run.operation.step, 0) + 1
    if tries[run.operation.step] >= MAX_TRIES:
        return Refused(f"It was tried {MAX_TRIES} times: {mishap.cause}.", mishap.code)
    clear(run.operation.pk)
    if settings.HOME.is_disk_full:
        tries[run.operation.step] -= 1  # Something other than the job has filled it.
    return None


def _show_stages(run: Run, stages: list[list[str]]) -> None:
    for name, title in stages[run.memory.get("stages_shown", 0) :]:
        with run.fenced():
            run.begin(name, title)
            run.memory["stages_shown"] += 1


def clear(operation_id: uuid.UUID) -> None:
    job, scratch = job_of(operation_id), scratch_of(operation_id)
    job.stop()
    with scratch.lock():
        trial.discard(scratch)
    # Last, since it is what upkeep looks for.
    job.discard()


def clear_leftovers() -> None:
    """Of operations that have ended, however they did."""
    ids = {uuid.UUID(path.name.removeprefix(PREFIX)) for path in settings.HOME.jobs.glob(f"{PREFIX}*")}
    if ids:
        wanted = Operation.objects.unfinished().filter(pk__in=ids).values_list("pk", flat=True)
        for operation_id in ids - set(wanted):
            clear(operation_id)
