"""Reasons to delay a roll's next move, beyond those that `next_move` checks."""

from provisioning.domain import checks
from provisioning.domain.observation import Observation
from provisioning.domain.roll import Restart, Stepdown
from provisioning.engine.outcomes import Call, Done, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import Task, step
from provisioning.rolling import canary
from provisioning.rolling.state import Roll, home

INDEX_BUILD_DEADLINE_SECONDS = 24 * 3600


def obstacle(roll: Roll, seen: Observation, move: Restart | Stepdown) -> Outcome | None:
    if isinstance(move, Restart) and not roll.is_rolling_back and (problem := roll.why_host_unreachable):
        return Wait(problem, 0.5)  # Its member may serve, but could be neither changed nor restarted.
    if isinstance(move, Restart) and seen[move.address].why_unsettled:
        return None  # Restarting it disturbs nobody, and an index build may be waiting for its vote.
    if seen.index_builds:
        return after_index_builds(roll.run)
    if roll.goal.repairing:
        return None
    # A stepdown stops no member, so none has to catch up from the oplog after it.
    found = [c for c in checks.live_checks(seen) if isinstance(move, Restart) or c.name != "oplog_window"]
    failure = checks.first_failure(found)
    return Wait(failure.detail, 0.5) if failure else None


def after_index_builds(run: Run) -> Call:
    """Runs the present step again once no index is being built."""
    return Call([Task(await_index_builds)], then=run.step)


@step(
    "roll_await_index_builds",
    on=home,
    deadline=lambda run: INDEX_BUILD_DEADLINE_SECONDS,
    overdue=lambda run, reason: Roll(run).give_up(reason),
)
def await_index_builds(run: Run) -> Outcome:
    roll = Roll(run)
    seen = roll.observe(thorough=True)
    if seen.index_builds and not seen.why_unsettled and not roll.is_interrupted:
        if run.waited > canary.CANARY_START_SECONDS:
            canary.suspend(roll)
        return Wait(f"an index is being built on {seen.index_builds[0]}", 0.5)
    return Done()
