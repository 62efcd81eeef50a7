"""Every ending: give back what was borrowed, and report."""

from django.conf import settings
from pymongo.errors import PyMongoError

from provisioning.engine.outcomes import Done, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import Deployment, OperationState
from provisioning.rolling import canary
from provisioning.rolling.rules.forecast import RESTORE_BALANCER
from provisioning.rolling.state import Roll
from provisioning.runtime import loans

# After this, upkeep gives back the rest as soon as the set can take it.
RETURN_SECONDS = 20
BALANCER_OWED = "The balancer is still stopped, and is started as soon as the cluster answers."


def _conclude(run: Run, unreturned: str = "") -> Outcome:
    roll = Roll(run)
    seen = roll.observe()
    with run.fenced():
        run.lease.row.update(impact=canary.report(roll, seen))
        roll.deployment.members.update(planned_restart_at=None)
        if seen.fcv:
            Deployment.objects.filter(pk=roll.deployment.pk).update(fcv=seen.fcv)
    if caller := run.memory.get("return_to"):
        run.end()
        return roll.go(caller)
    verdict = run.memory["verdict"]
    reason = verdict["reason"]
    if roll.deployment.is_sharded and loans.owes_balancer(roll.deployment):
        run.end(failed=True)
        reason = f"{reason} {BALANCER_OWED}".strip()
    return Done(OperationState(verdict["state"]), reason, run.memory.get("was_refused", False))


@step(_conclude, lambda run: min(RETURN_SECONDS, settings.MEMBER_DEADLINE_SECONDS))
def roll_end(run: Run) -> Outcome:
    if run.memory.get("balancer_rests"):
        run.begin("balancer", RESTORE_BALANCER)
    elif "began_at" in run.memory:
        run.begin("give_back", "Restore the set's own settings and remove the canary")
    try:
        canary.give_back(Roll(run))
    except (PyMongoError, loans.NotReturned):
        return Wait("the set has no primary that takes its settings back", 0.25)
    return _conclude(run)
