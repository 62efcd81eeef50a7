"""Change plan: store the size, give it to each running member, and only then charge for it."""

from dataclasses import asdict

from django.utils import timezone

from controlplane.refusals import Conflict, Refusal
from provisioning.domain import cluster
from provisioning.domain.layout import Seat
from provisioning.domain.limits import FILES_PER_MB
from provisioning.domain.text import counted, listed, sentence
from provisioning.drivers import resize
from provisioning.engine import queue
from provisioning.engine.outcomes import Done, Fail, Next, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import (
    Database,
    Deployment,
    FormerPlan,
    Host,
    OperationKind,
    OperationState,
    Plan,
    Topology,
)
from provisioning.runtime import hosts, members, placement

# For a member that was down to start in its new size.
RETURN_SECONDS = 20
CLONE = "Clone it to a new database on that plan"


def obstacle(database: Database, plan: Plan) -> str | None:
    """Why its running members cannot be given that plan, with the way out."""
    deployment, present = database.deployment, database.plan
    if database.is_sandbox or not present:
        return f"{database} has no servers of its own to resize. {CLONE}."
    if deployment.is_sharded:
        return str(cluster.not_offered("resize"))
    if plan.topology == Topology.SHARDED:
        return f"{plan} is a sharded cluster, and {database} is not. {CLONE}."
    if plan == present:
        return None
    if deployment.is_shared:
        return "A shared deployment stays on its sandboxes' plan. Edit that plan, and then apply it here."
    if plan.is_shared:
        return f"{plan} shares a server, and {database} has its own. {CLONE}."
    if plan.topology != deployment.topology:
        if plan.topology == Topology.STANDALONE:
            return f"{plan} is one server, and {database} is a replica set. {CLONE}."
        return f"{plan} is a replica set, and {database} is one server. Convert it to a replica set first."
    wanted = _kinds(list(map(Seat.from_mongo, plan.members)))
    # Whoever has reshaped a set keeps that shape between plans of one layout.
    if wanted != _kinds(list(map(Seat.from_mongo, present.members))) and wanted != _kinds(
        [member.seat for member in deployment.members.all()]
    ):
        layout = counted(wanted[0], "data member") + (" and an arbiter" if wanted[1] else "")
        return f"{plan} has {layout}. Add or remove members of {database} to match it first."
    return None


def _kinds(seats: list[Seat]) -> tuple[int, int]:
    arbiters = sum(seat.arbiter for seat in seats)
    return len(seats) - arbiters, arbiters


def require_possible(database: Database, plan: Plan) -> None:
    """Call it in a transaction."""
    if cause := obstacle(database, plan):
        raise Conflict("plan_not_reachable", cause, field="plan")
    files = max(member.files for member in database.deployment.members.all())
    if plan.memory_mb < database.deployment.memory_mb and files >= (most := FILES_PER_MB * plan.memory_mb):
        cause = (
            f"{database} has {files:,} collections and indexes, and {plan} holds {most:,}. Drop some first."
        )
        raise Conflict("plan_not_reachable", cause, field="plan")
    placement.require_room_to_grow(database.deployment, plan.memory_mb)


def put_on(database: Database, plan: Plan) -> None:
    """From now on it is charged as that plan. Call it in a transaction."""
    row = Database.objects.select_for_update(no_key=True).get(pk=database.pk)
    if row.plan_id and row.plan_id != plan.pk:
        FormerPlan.objects.create(database=row, plan_id=row.plan_id, until=timezone.now())
        Database.objects.filter(pk=row.pk).update(plan=plan)


def follow_conversion(database: Database, plan: Plan) -> None:
    """A converted standalone is on a set's plan at once, and gets that plan's size once the set stands."""
    put_on(database, plan)
    is_queued = database.operations.unfinished().filter(kind=OperationKind.CHANGE_PLAN).exists()
    if database.deployment.size != plan.size and not is_queued:
        title = f"Resize {database} to the plan {plan}"
        queue.add(database, OperationKind.CHANGE_PLAN, title, "plan_store", {"plan": plan.slug})


def _plan(run: Run) -> Plan:
    return Plan.objects.get(slug=run.operation.params["plan"])


def _deployment(run: Run) -> Deployment:
    return Deployment.objects.get(pk=run.operation.deployment_id)


@step(lambda run, reason: Fail(sentence(reason)))
def plan_store(run: Run) -> Outcome:
    """Before any member is touched, so that one that starts from now on starts in the new size."""
    try:
        with run.fenced():
            if "before" not in run.memory:
                plan, deployment = _plan(run), _deployment(run)
                require_possible(Database.objects.get(pk=run.operation.database_id), plan)
                # Without a size of its own, the oplog's is worked out from the memory.
                oplog_mb = deployment.oplog_size_mb if deployment.replica_set else None
                Deployment.objects.filter(pk=deployment.pk).update(oplog_mb=oplog_mb, **asdict(plan.size))
                run.memory["before"] = asdict(deployment.size)
    except Refusal as refusal:
        return Fail(str(refusal), was_refused=True)
    return Next("plan_resize")


def _go_back(run: Run, reason: str) -> Outcome:
    run.end(sentence(reason), failed=True)
    with run.fenced():
        Deployment.objects.filter(pk=run.operation.deployment_id).update(**run.memory["before"])
        run.memory["failure"] = sentence(reason)
    return Next("plan_undo")


@step(_go_back)
def plan_resize(run: Run) -> Outcome:
    # Once the way back is stored, a worker that takes over must not go on to charge the new plan.
    if "failure" in run.memory:
        return Next("plan_undo")
    if outcome := _resize_members(run, "Resize"):
        return outcome
    with run.fenced():
        put_on(run.operation.database, _plan(run))
        # The old size may be why a member is down.
        run.operation.deployment.members.update(restarts=0)
    return Next("plan_verify")


def _still_down(run: Run, reason: str) -> Outcome:
    return Fail(f"The plan has changed, but the database does not serve: {reason}. Its Logs tab may say why.")


@step(_still_down)
def plan_verify(run: Run) -> Outcome:
    seen = members.observe(run.operation.deployment)
    if not (seen.primary and seen.primary.writable):
        return Wait(seen.why_unsettled or "there is no primary", 0.5)
    down = [member.address for member in seen.members if not member.answers]
    if down and run.waited < RETURN_SECONDS:
        return Wait(f"{down[0]} does not answer", 0.5)
    return Done(reason=f"The database serves, but without {listed(down)}." if down else "")


def _stuck(run: Run, reason: str) -> Outcome:
    cause = f"{run.memory['failure']} Going back failed too: {sentence(reason)}"
    return Fail(f"{cause} The plan is unchanged, and a restart gives every member its size.")


@step(_stuck)
def plan_undo(run: Run) -> Outcome:
    advice = "The plan is unchanged. Try again at a quieter time, or after a restart."
    return _resize_members(run, "Return") or Done(
        OperationState.ROLLED_BACK, f"{run.memory['failure']} {advice}"
    )


def _resize_members(run: Run, verb: str) -> Outcome | None:
    deployment = _deployment(run)
    done = run.memory.setdefault("resized", {}).setdefault(run.operation.step, [])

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
        run.end(member.why_not_isolated or "" if is_running else "It is down, and starts in this size.")
        done.append(member.number)
        # Each member has a deadline of its own.
        return Next(run.operation.step, host.queue)

    return hosts.on_each_host(run, resize_next)
