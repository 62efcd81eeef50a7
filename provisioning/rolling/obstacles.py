"""Reasons to delay a roll's next move, beyond those that `next_move` checks."""

import time
from contextlib import suppress

from pymongo.errors import PyMongoError

from controlplane.times.durations import duration
from provisioning.domain import checks
from provisioning.domain.observation import IndexBuild, MemberRole, Observation
from provisioning.domain.roll import Restart, Stepdown
from provisioning.engine.memory import State
from provisioning.engine.outcomes import Call, Done, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import Task, step
from provisioning.rolling import canary
from provisioning.rolling.state import Roll, home
from provisioning.runtime import loans

# Some phases of a build report no progress, such as the wait for a secondary's own build.
STALLED_BUILD_SECONDS = 6 * 3600
# An application often builds its indexes one after another. One that always does must not hold the roll.
LATER_BUILDS_SECONDS = 60


class BuildWait(State):
    # Builds that begin within this time of the wait's start are waited for too.
    patience: float = 0
    done: int = 0


def obstacle(roll: Roll, seen: Observation, move: Restart | Stepdown) -> Outcome | None:
    if isinstance(move, Restart) and not roll.is_rolling_back and (problem := roll.why_host_unreachable):
        return Wait(problem, 0.5)  # Its member may serve, but could be neither changed nor restarted.
    if isinstance(move, Restart) and seen[move.address].why_unsettled:
        return None  # Restarting it disturbs nobody, and an index build may be waiting for its vote.
    # A restarted secondary resumes its build. A stepdown fails the client's command.
    is_harmless = isinstance(move, Restart) and not seen[move.address].leads
    if wait := after_index_builds(roll, seen, 0 if is_harmless else LATER_BUILDS_SECONDS):
        return wait
    if roll.goal.repairing:
        return None
    # A stepdown stops no member, so none has to catch up from the oplog after it.
    found = [c for c in checks.live_checks(seen) if isinstance(move, Restart) or c.name != "oplog_window"]
    failure = checks.first_failure(found)
    return Wait(failure.detail, 0.5, is_progressing=roll.is_catching_up) if failure else None


def hold_takeovers(roll: Roll, seen: Observation) -> bool:
    """Freezes the members that outrank their primary, and says whether there are any.

    One would soon call an election itself, and cut short what the roll is waiting for.
    """
    rivals = [
        member.address
        for part in seen.sets.values()
        for member in part.outranking
        if member.role == MemberRole.SECONDARY
    ]
    if rivals:
        with suppress(PyMongoError):
            loans.freeze(roll.run, rivals)
    return bool(rivals)


def after_index_builds(roll: Roll, seen: Observation, patience: float = LATER_BUILDS_SECONDS) -> Call | None:
    """Runs the present step again once the index builds that hold it up have ended."""
    if _build_in_the_way(roll, seen, patience):
        return Call([Task(await_index_builds, BuildWait(patience))], then=roll.run.step)
    return None


def _build_in_the_way(roll: Roll, seen: Observation, patience: float) -> IndexBuild | None:
    if not (build := seen.oldest_build):
        return None
    roll.state.builds_awaited_at = since = roll.state.builds_awaited_at or time.time()
    return build if time.time() - build.seconds <= since + patience else None


@step(
    "roll_await_index_builds",
    on=home,
    deadline=lambda run: STALLED_BUILD_SECONDS,
    overdue=lambda run, reason: Roll(run).give_up(reason),
)
def await_index_builds(run: Run[BuildWait]) -> Outcome:
    roll = Roll(run)
    seen = roll.observe(thorough=True)
    build = _build_in_the_way(roll, seen, run.state.patience)
    if not build or seen.why_unsettled or roll.is_interrupted:
        return Done()
    if run.waited > canary.CANARY_START_SECONDS and roll.state.canary_started_at:
        canary.suspend(roll)
    hold_takeovers(roll, seen)
    has_advanced, run.state.done = build.done != run.state.done, build.done
    figure = f", {build.done / build.total:.0%} through this phase" if build.total else ""
    reason = f"an index is being built on {build.namespace} (for {duration(build.seconds)}{figure})"
    return Wait(reason, 0.5, is_progressing=has_advanced)
