"""Settings for a stack whose worker kills itself, with SIGKILL, at chosen points of an operation.

The product knows nothing of this: the worker imports this module, which wraps every step.
"""

import json
import os
import signal
from contextlib import suppress

from celery.signals import worker_init

from controlplane.settings import *  # noqa: F403
from controlplane.settings import HOME
from controlplane.supervisor import die_with_parent

PLAN, CRASHES, STALL = "crash-plan.json", "crashes.txt", "stall"


@worker_init.connect
def _wrap_steps(**_):
    from provisioning.engine import workflows
    from provisioning.engine.steps import STEPS
    from provisioning.rolling import restart

    workflows.load()
    for name, step in STEPS.items():
        object.__setattr__(step, "action", _crashing(name, step.action))
    restart._stop = _stalling(restart._stop)
    # The supervisor would back off from a worker that dies this often, so it sees only this parent.
    parent = os.getpid()
    while worker := os.fork():
        os.waitpid(worker, 0)
    die_with_parent(parent)


def _crashing(name, action):
    from provisioning.engine.outcomes import Wait

    def step(run):
        # The move's number tells one member's restart from the next.
        visit = f"{run.operation.pk} {name} {_moves(run)}"
        _crash_once("before", name, visit)
        outcome = action(run)
        _crash_once("waiting" if isinstance(outcome, Wait) else "after", name, visit)
        return outcome

    return step


def _moves(run):
    from provisioning.rolling.state import RollState

    with suppress(StopIteration):
        return run.enclosing(RollState).moves
    return 0


def _stalling(stop):
    """If asked to, freezes the worker between its decision to stop a member and the signal."""

    def stall_and_stop(*arguments):
        if (HOME.root / STALL).exists():
            (HOME.root / STALL).write_text(str(os.getpid()))
            # To this thread. Sent to the process, it could let this one run on and take the member's lock.
            signal.raise_signal(signal.SIGSTOP)
        return stop(*arguments)

    return stall_and_stop


def _crash_once(moment, name, visit):
    """The moment "after" is when the step has done its work and nothing of its outcome is stored."""
    if not (HOME.root / PLAN).exists():
        return
    plan = json.loads((HOME.root / PLAN).read_text())
    point = f"{visit if plan['every_member'] else visit.rpartition(' ')[0]} {moment}\n"
    with (HOME.root / CRASHES).open("a+") as crashes:
        crashes.seek(0)
        if moment not in plan["moments"] or point in crashes.readlines():
            return
        crashes.write(point)
    os.kill(os.getpid(), signal.SIGKILL)
