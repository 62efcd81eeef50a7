"""The last step of every roll: restores its temporary settings, and reports its impact."""

from django.conf import settings
from pymongo.errors import PyMongoError

from provisioning.engine.outcomes import Done, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import Deployment
from provisioning.rolling import canary
from provisioning.rolling.rules.forecast import RESTORE_BALANCER
from provisioning.rolling.state import Roll, RollState, home
from provisioning.runtime import loans

# After this long the roll ends, and the rest is restored in the background once the set allows it.
RETURN_SECONDS = 20
BALANCER_STILL_STOPPED = "The balancer is still stopped, and is started as soon as the cluster answers."


def _conclude(run: Run[RollState], reason: str = "") -> Outcome:
    roll, verdict = Roll(run), run.state.verdict
    assert verdict
    seen = roll.observe()
    with run.fenced():
        run.lease.row.update(impact=canary.report(roll, seen))
        roll.deployment.members.update(planned_restart_at=None)
        if seen.fcv:
            Deployment.objects.filter(pk=roll.deployment.pk).update(fcv=seen.fcv)
    if run.state.is_called:
        run.end()
        return run.state.turned or verdict
    if roll.deployment.is_sharded and loans.must_restart_balancer(roll.deployment):
        run.end(failed=True)
        return Done(verdict.state, f"{verdict.reason} {BALANCER_STILL_STOPPED}".strip(), verdict.was_refused)
    return verdict


@step(
    "roll_end",
    on=home,
    deadline=lambda run: min(RETURN_SECONDS, settings.MEMBER_DEADLINE_SECONDS),
    overdue=_conclude,
)
def finish(run: Run[RollState]) -> Outcome:
    if run.state.balancer_rests:
        run.begin("balancer", RESTORE_BALANCER)
    elif run.state.began_at:
        run.begin("give_back", "Restore the usual settings and stop the test writes")
    try:
        canary.release(Roll(run))
    except (PyMongoError, loans.NotReleased):
        return Wait("there is no primary on which to restore the usual settings", 0.25)
    return _conclude(run)
