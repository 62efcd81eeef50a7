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
    state = roll.state
    if roll.operation.is_by_copy:
        planned = forecast.by_copy(roll.hop.version, (), copy_checks.data_bytes(roll.deployment, seen), 1)
    else:
        pace = pace_of(roll.deployment)
        planned = forecast.forecast(seen, state.hops, (), pace, state.take_backup, state.descends)
    if not restarts:
        planned = [step for step in planned if step.name not in ("restart", "step_down")]
        planned += [PlannedStep("step_down", "", "", COMMAND_SECONDS)] if state.vacate else []
    steps = [each for step in planned for each in _as_on_timeline(step, roll.deployment)]
    if moves := [n for n, step in enumerate(steps) if step.name in ("restart", "discovery", "switch")]:
        # A copy's canary starts before the steps that lead up to its switch.
        steps.insert(moves[0] - roll.operation.is_by_copy, Expected("canary", 2 * COMMAND_SECONDS))
    return [*steps, Expected("remove" if roll.operation.is_by_copy else "give_back", COMMAND_SECONDS)]


def _as_on_timeline(step: PlannedStep, deployment: Deployment) -> Iterator[Expected]:
    if step.name == "backup":
        last = Backup.objects.good().filter(database__deployment=deployment).first()
        lines = progress.outline_of(last.operation) if last and last.operation.kind == "backup" else []
        yield from lines or [Expected("store", forecast.BACKUP_SECONDS)]
    elif step.name == "step_down":
        yield Expected("discovery", step.seconds - COMMAND_SECONDS)
        yield Expected("step_down", COMMAND_SECONDS)
    else:
        yield Expected(step.name, step.seconds, step.member)
