"""The steps of a pause. The database serves, and is monitored, until `begin` takes it out of service."""

from contextlib import suppress

from django.utils import timezone
from pymongo.errors import PyMongoError

from provisioning.backups import capture, locations, policies, take
from provisioning.domain import cluster
from provisioning.domain.text import sentence
from provisioning.drivers import oplog
from provisioning.engine import queue
from provisioning.engine.memory import State
from provisioning.engine.outcomes import Call, Done, Fail, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import BackupPolicy, Database, Deployment, DeploymentState, Occasion, Operation
from provisioning.runtime import members, pauses

CAPTURE_SECONDS = 30


class CaptureState(State):
    # By part: the oplog position to reach.
    marks: dict[str, int] | None = None


class StopState(State):
    parts: list[str]
    primaries: bool
    # By host.
    since: dict[str, float] = {}


@step("pause_back_up")
def back_up(run: Run) -> Outcome:
    return Call(take.tasks(Occasion.SCHEDULED), otherwise=backup_failed)


@step("pause_unbacked")
def backup_failed(run: Run) -> Outcome:
    cause = sentence(run.memory.returned.reason)
    return Fail(f"The backup failed, so nothing was stopped. {cause} Try again, or pause without a backup.")


@step(
    "pause_await_capture",
    on=lambda run: locations.capture_queue(run.operation.deployment),
    deadline=lambda run: CAPTURE_SECONDS,
    # What is left stays in the members' oplog, and is captured after the resume.
    overdue=lambda run, reason: Done(),
)
def await_capture(run: Run[CaptureState]) -> Outcome:
    """Has the oplog captured up to now, so that a point-in-time restore reaches up to the pause."""
    deployment = run.operation.deployment
    if not (
        policy := BackupPolicy.objects.filter(pk=run.operation.database_id).exclude(position=None).first()
    ):
        return Done()
    reached = policy.part_positions or {"": policy.position or 0}
    if run.state.marks is None:
        run.state.marks = {}
        for part in reached:
            with suppress(PyMongoError):
                run.state.marks[part] = oplog.mark(members.leader(deployment, part), "pause")
    if all(reached.get(part, mark) >= mark for part, mark in run.state.marks.items()):
        return Done()
    run.begin("capture", "Capture the last oplog entries")
    capture.request_slice(policy.pk)
    return Wait("the last oplog entries are being captured", 0.3)


@step("pause_begin")
def begin(run: Run) -> Outcome:
    operation = run.operation
    seen = members.observe(operation.deployment)
    primaries = [part.primary.address for part in seen.sets.values() if part.primary]
    with run.fenced():
        deployment = Deployment.locked(operation.deployment_id)
        deployment.state = DeploymentState.PAUSING
        deployment.save(update_fields=["state"])
        deployment.members.update(is_final_source=False)
        deployment.members.filter(address__in=primaries).update(is_final_source=True)
        policies.suspend(operation.database)
        # Such as a scheduled backup that fell due meanwhile.
        behind = Operation.objects.unfinished().on_members().holding(deployment.pk).exclude(pk=operation.pk)
        for other in behind.select_for_update(no_key=True):
            queue.abort(other, "The database was paused.")
    return Done()


@step("pause_stop")
def stop(run: Run[StopState]) -> Outcome:
    """Stops a set's primary after the rest, so that no election happens and it keeps the latest writes."""
    state = run.state
    which = run.operation.deployment.members.filter(part__in=state.parts, is_final_source=state.primaries)
    if not which.exists():
        return Done()
    run.begin("stop", _stop_title(run))
    return pauses.stop(run, which, state.since) or Done()


def _stop_title(run: Run[StopState]) -> str:
    if not (part := run.state.parts[0]):
        if not run.operation.deployment.replica_set:
            return "Stop the server"
        return "Stop the primary" if run.state.primaries else "Stop every member but the primary"
    return "Stop the shards" if cluster.is_shard(part) else f"Stop {cluster.title_of(part)}"


@step("pause_finish")
def finish(run: Run) -> Outcome:
    with run.fenced():
        Deployment.objects.filter(pk=run.operation.deployment_id).update(state=DeploymentState.PAUSED)
        database = Database.objects.get(pk=run.operation.database_id)
        period = {"since": timezone.now(), "stored_bytes": database.stored_bytes}
        database.paused_periods.get_or_create(until=None, defaults=period)
    return Done(reason="It keeps its data and its connection string, and is charged only for storage.")


def reopen(run: Run) -> None:
    with run.fenced():
        pauses.end(Deployment.locked(run.operation.deployment_id))
        policies.replan(run.operation.database)


@step("pause_undo")
def undo(run: Run) -> Outcome:
    """Ends a pause or a resume that failed halfway. In service, restarts, alerts and repairs apply again."""
    reopen(run)
    return Fail(
        f"{sentence(run.failure.reason)} The database is still in service: the members that can start are "
        "kept running."
    )
