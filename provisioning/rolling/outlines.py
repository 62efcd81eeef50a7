"""The steps that a roll expects on its timeline, from which the engine estimates its time left."""

from collections.abc import Iterator
from statistics import mean

from django.conf import settings

from provisioning.domain.discovery import HEARTBEAT_SECONDS
from provisioning.domain.estimates import Expected
from provisioning.domain.observation import Observation
from provisioning.engine import progress
from provisioning.models import Backup, Deployment, OperationKind, OperationState
from provisioning.rolling import copy_checks
from provisioning.rolling.rules import forecast
from provisioning.rolling.rules.forecast import COMMAND_SECONDS, PlannedStep, Timings
from provisioning.rolling.state import Roll

CANARY, GIVE_BACK = Expected("canary", 1), Expected("give_back", COMMAND_SECONDS)
# Of storing a backup, and of fetching it again. A guess, until the job has measured its own rate.
BACKUP_BYTES_PER_SECOND = 50 * 2**20


def pace_of(deployment: Deployment) -> Timings:
    """Estimates the timings from this deployment's last successful restarts, or else from its first start."""
    good = deployment.operations.filter(state=OperationState.SUCCEEDED).order_by("-created_at")
    seconds = forecast.RESTART_SECONDS
    if last := good.filter(steps__name="restart").first():
        seconds = mean(step.seconds for step in last.steps.filter(name="restart"))
    elif creation := good.filter(kind=OperationKind.CREATE, steps__name="start").first():
        seconds = max(seconds, mean(step.seconds for step in creation.steps.filter(name="start")))
    return Timings(round(seconds, 1), min(settings.DRIVER_DISCOVERY_SECONDS, HEARTBEAT_SECONDS))


def of_roll(roll: Roll, seen: Observation, restarts: bool) -> list[Expected]:
    state, deployment = roll.state, roll.deployment
    if roll.operation.is_by_copy:
        return _by_copy(roll.hop.version, copy_checks.data_bytes(deployment, seen))
    backup_seconds = forecast.BACKUP_SECONDS if state.take_backup else None
    planned = forecast.forecast(seen, state.hops, (), pace_of(deployment), backup_seconds, state.descends)
    if not restarts:
        planned = [step for step in planned if step.name not in ("restart", "step_down")]
        planned += [PlannedStep("step_down", "", "", COMMAND_SECONDS)] if state.vacate else []
    steps = [each for step in planned for each in _as_on_timeline(step, deployment)]
    if moves := [n for n, step in enumerate(steps) if step.name in ("restart", "discovery")]:
        steps.insert(moves[0], CANARY)
    return [*steps, GIVE_BACK]


def _by_copy(version: str, size: int) -> list[Expected]:
    planned = {
        step.name: Expected(step.name, step.seconds) for step in forecast.by_copy(version, (), size, 0)
    }
    transfer = 1 + size / BACKUP_BYTES_PER_SECOND
    return [
        *(planned["check"], planned["create"], planned["copy"]),
        *(CANARY, Expected("identity", COMMAND_SECONDS), planned["stop"], planned["switch"]),
        Expected("verify", 3),
        # The old files' backup is opened once, as a test.
        *(Expected("store", transfer), Expected("fetch", transfer), Expected("recover", 8)),
        *(Expected("remove", 2), GIVE_BACK),
    ]


def _as_on_timeline(step: PlannedStep, deployment: Deployment) -> Iterator[Expected]:
    if step.name == "backup":
        last = Backup.objects.good().filter(database__deployment=deployment).first()
        lines = progress.outline_of(last.operation) if last and last.operation.kind == "backup" else []
        yield from lines or [Expected("store", step.seconds)]
    elif step.name == "step_down":
        yield Expected("discovery", step.seconds - COMMAND_SECONDS)
        yield Expected("step_down", COMMAND_SECONDS)
    else:
        yield Expected(step.name, step.seconds, step.member)
