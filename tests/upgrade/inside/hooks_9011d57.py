"""Runs inside commit 9011d57. Every module that it names is that commit's, so no rename applies here."""

import json
import os
import signal
import sys
import time
from dataclasses import replace
from functools import reduce
from pathlib import Path

FOLDER = Path(os.environ["UPGRADE_TEST_FOLDER"])
# Both have a file for each operation. While it exists, no worker takes the operation, or its job waits.
HELD, GATES = FOLDER / "held", FOLDER / "gates"


def install():
    if "--app=controlplane.celery" in sys.orig_argv:
        from celery.signals import worker_init

        worker_init.connect(_hold_operations)
    elif Path(sys.orig_argv[-1]).name.startswith("work-"):
        _stop_job_at_gate(GATES / Path(sys.orig_argv[-1]).name.removeprefix("work-"))


def link_programs(*versions):
    from tests.support.programs import link_programs

    link_programs(os.environ["CHANGEOVER_HOME"], versions)


def print_operation_kinds():
    from provisioning.models import OperationKind

    print(*OperationKind.values)


def move_member(address):
    """As a drain would, which takes a second host. On loopback, the new member is on the same one."""
    from provisioning.models import Member
    from provisioning.workflows import drains

    drains.queue_move(Member.objects.get(address=address))


def await_capture(database, moment):
    """The API does not tell captured oplog from what a restore would capture first."""
    from provisioning.models import OplogSlice

    while not OplogSlice.objects.filter(database=database, last_at__gt=moment).exists():
        time.sleep(0.2)


def _stop_job_at_gate(gate):
    from provisioning.jobs.harness import Shift

    begin = Shift.begin

    def begin_and_wait(shift, name, title):
        begin(shift, name, title)
        while (gate / name).exists():
            time.sleep(0.1)

    Shift.begin = begin_and_wait


def _hold_operations(**_):
    import insights.indexes.building  # noqa: F401
    import provisioning.tasks  # noqa: F401
    from provisioning.engine import leases
    from provisioning.engine.steps import STEPS

    holds, take = json.loads((FOLDER / "holds.json").read_text()), leases.take
    for name, definition in STEPS.items():
        STEPS[name] = replace(definition, action=_holding(definition.action, holds))
    leases.take = lambda pk, queues: None if (HELD / str(pk)).exists() else take(pk, queues)


def _holding(action, holds):
    def step(run):
        database = (run.operation.parent or run.operation).database
        case = database.name if database.name in holds else database.plan.name
        hold = next((hold for hold in holds.get(case, []) if _is_due(hold, run)), None)
        if not hold:
            return action(run)
        if hold["job"]:
            outcome = _start_job(action, run, hold["stage"])
            if not (run.line and run.line.name == hold["stage"]):
                return outcome
            _leave_job(run, hold)
        elif hold["after"]:
            action(run)
        holds[case].remove(hold)
        return _abandon(run, case, hold)

    return step


def _is_due(hold, run):
    keys = filter(None, hold["remembers"].split("."))
    remembers = not hold["remembers"] or reduce(lambda found, key: found and found.get(key), keys, run.memory)
    return (hold["kind"], hold["step"]) == (run.operation.kind, run.operation.step) and remembers


def _start_job(action, run, stage):
    (gate := GATES / str(run.operation.pk)).mkdir(exist_ok=True)
    (gate / stage).touch()
    return action(run)


def _leave_job(run, hold):
    from provisioning.workflows.jobs import job_of

    process = job_of(run.operation.pk).process
    if hold["job"] == "running":
        return
    if hold["job"] == "killed":
        process.send(signal.SIGKILL)
    (GATES / str(run.operation.pk) / hold["stage"]).unlink()
    assert process.ends_within(600)


def _abandon(run, case, hold):
    """Leaves the row as a stopped worker does: with a lease that runs out, and nothing more stored."""
    from provisioning.engine.leases import LeaseLost

    with (FOLDER / "reached.jsonl").open("a") as log:
        log.write(json.dumps({"case": case, "hold": hold, "operation": str(run.operation.pk)}) + "\n")
    (HELD / str(run.operation.pk)).touch()
    raise LeaseLost
