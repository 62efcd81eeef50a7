"""Changes a plan: stores the size, gives it to each running member, and only then charges for it."""

from dataclasses import asdict

from django.utils import timezone

from controlplane.refusals import Refusal
from provisioning.domain.text import listed, sentence
from provisioning.drivers import resize
from provisioning.engine import queue
from provisioning.engine.memory import State
from provisioning.engine.outcomes import Done, Fail, Next, OnHost, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import Task, step
from provisioning.engine.workflows import Workflow
from provisioning.models import (
    Database,
    Deployment,
    FormerPlan,
    Host,
    OperationKind,
    OperationState,
    Plan,
)
from provisioning.resizing.reachability import require_possible
from provisioning.runtime import hosts, members, quotes
from provisioning.runtime.params import PlanChange

# How long to wait for a member that was down to start with its new size.
RETURN_SECONDS = 20


class ChangePlanParams(PlanChange):
    from_plan: str | None = None


class StoreState(State):
    is_stored: bool = False


class ResizeState(State):
    # The numbers of the members that are already resized.
    resized: list[int] = []


def switch_plan(database: Database, plan: Plan) -> None:
    """Charges the database as that plan from now on. Needs a transaction."""
    row = Database.objects.select_for_update(no_key=True).get(pk=database.pk)
    if row.plan_id and row.plan_id != plan.pk:
        FormerPlan.objects.create(database=row, plan_id=row.plan_id, until=timezone.now())
        Database.objects.filter(pk=row.pk).update(plan=plan)


def follow_conversion(database: Database, plan: Plan) -> None:
    """Puts a converted standalone on a set's plan at once, and queues its resize to that plan."""
    switch_plan(database, plan)
    is_queued = database.operations.unfinished().filter(kind=OperationKind.CHANGE_PLAN).exists()
    if database.deployment.size != plan.size and not is_queued:
        title = f"Resize {database} to the plan {plan}"
        queue.add(CHANGE_PLAN, database, title, ChangePlanParams(plan.slug))


def _plan(run: Run) -> Plan:
    return Plan.objects.get(slug=PlanChange.of(run.operation).plan)


def _deployment(run: Run) -> Deployment:
    return Deployment.objects.get(pk=run.operation.deployment_id)


@step("plan_store")
def store_size(run: Run[StoreState]) -> Outcome:
    """Stores the new size before any member is touched, so that a member that starts later gets it."""
    try:
        with run.fenced():
            if not run.state.is_stored:
                plan, deployment = _plan(run), _deployment(run)
                require_possible(Database.objects.get(pk=run.operation.database_id), plan)
                # Without a size of its own, the oplog's is worked out from the memory.
                oplog_mb = deployment.oplog_size_mb if deployment.replica_set else None
                Deployment.objects.filter(pk=deployment.pk).update(
                    oplog_mb=oplog_mb, previous_size=asdict(deployment.size), **asdict(plan.size)
                )
                run.state.is_stored = True
    except Refusal as refusal:
        return Fail(str(refusal), was_refused=True)
    return Done()


def _not_resized(run: Run, reason: str) -> Fail:
    run.end(sentence(reason), failed=True)
    return Fail(sentence(reason))


@step("plan_resize", overdue=_not_resized)
def resize_members(run: Run[ResizeState]) -> Outcome:
    if outcome := _resize_members(run, "Resize"):
        return outcome
    with run.fenced():
        switch_plan(run.operation.database, _plan(run))
        Deployment.objects.filter(pk=run.operation.deployment_id).update(previous_size=None)
        # The old size may be why a member is down.
        run.operation.deployment.members.update(restarts=0)
    return Done()


def _still_down(run: Run, reason: str) -> Outcome:
    return Fail(
        f"The plan has changed, but the database is unavailable: {reason}. Its Logs page may say why."
    )


@step("plan_verify", overdue=_still_down)
def verify(run: Run) -> Outcome:
    seen = members.observe(run.operation.deployment)
    if not (seen.primary and seen.primary.writable):
        return Wait(seen.why_unsettled or "there is no primary", 0.5)
    down = [member.address for member in seen.members if not member.answers]
    if down and run.waited < RETURN_SECONDS:
        return Wait(f"{down[0]} does not answer", 0.5)
    return Done(reason=f"The database is available, but without {listed(down)}." if down else "")


def _undo_failed(run: Run, reason: str) -> Outcome:
    cause = f"{run.failure.reason} Going back failed too: {sentence(reason)}"
    return Fail(f"{cause} The plan is unchanged, and a restart puts every member back to the plan's size.")


@step("plan_undo", overdue=_undo_failed)
def undo(run: Run[ResizeState]) -> Outcome:
    with run.fenced():
        if size := _deployment(run).previous_size:
            Deployment.objects.filter(pk=run.operation.deployment_id).update(previous_size=None, **size)
    advice = "The plan is unchanged. Try again at a quieter time, or after a restart."
    return _resize_members(run, "Return") or Done(
        OperationState.ROLLED_BACK, f"{run.failure.reason} {advice}"
    )


def _resize_members(run: Run[ResizeState], verb: str) -> Outcome | None:
    deployment = _deployment(run)
    done = run.state.resized

    def resize_next(host: Host) -> Outcome | None:
        if not (member := deployment.members.filter(host=host).exclude(number__in=done).first()):
            return None
        run.begin("resize", f"{verb} {member} to {deployment.size}", member.address)
        with (mongod := members.mongod_of(member)).lock():
            is_running = bool(mongod.process)
            with run.fenced():
                launch = members.launch(_deployment(run), member.address, member.spec)
            if waiting := resize.resize(mongod, launch):
                return Wait(f"{member} is shrinking: {waiting}", 0.25)
        run.end(
            member.why_not_isolated or ""
            if is_running
            else "It is down, and gets the new size when it starts."
        )
        done.append(member.number)
        # Each member has a deadline of its own.
        return OnHost(host.queue)

    return hosts.on_each_host(run, resize_next)


def _if_stranded(run: Run, cause: str) -> Outcome:
    """Continues if the size is already stored: ending would leave the new size at the old plan's price."""
    if isinstance(run.state, StoreState) and not run.state.is_stored:
        return Fail(f"{cause} Try again.")
    return Next(run.step)


CHANGE_PLAN = Workflow(
    OperationKind.CHANGE_PLAN,
    ChangePlanParams,
    lambda database, params: [Task(store_size), Task(resize_members, undo=[Task(undo)]), Task(verify)],
    cluster_refusal="resize",
    quote=quotes.of_new_plan,
    if_stranded=_if_stranded,
)
