"""Between two hops: the point of no return."""

import time

from controlplane.accounts.models import Event
from provisioning.domain.text import sentence
from provisioning.domain.tls import TlsMode
from provisioning.domain.versions import Series
from provisioning.drivers import replication
from provisioning.engine.outcomes import Next, Outcome, Pause, Wait, overdue
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import Deployment, Host, OperationKind, OperationState
from provisioning.rolling import canary
from provisioning.rolling.rules.forecast import raise_fcv_title
from provisioning.rolling.state import Roll
from provisioning.runtime import clients, hosts, members


def stop_here(run: Run, reason: str) -> Next:
    """Between hops there is nothing to undo."""
    run.end(failed=True)
    roll = Roll(run)
    return roll.end(OperationState.FAILED, f"{sentence(overdue(reason))} {roll.standing}")


def _interruption(roll: Roll) -> Outcome | None:
    if roll.operation.cancel_requested:
        return roll.end(OperationState.CANCELLED, roll.standing)
    if roll.operation.pause_requested:
        canary.rest(roll)
        return Pause()
    return None


@step(stop_here)
def roll_next_hop(run: Run) -> Outcome:
    roll = Roll(run)
    if run.operation.queue != roll.home:
        return roll.go("roll_next_hop")  # The backup before it can end on another host.
    if interruption := _interruption(roll):
        return interruption
    if roll.hops[0].tls and roll.deployment.tls == TlsMode.OPTIONAL:
        return roll.go("roll_check_clients")
    if not roll.hops[0].raise_fcv:
        return roll.go("roll_await_fcv")
    seen = roll.observe(thorough=True)
    if problem := seen.why_unsettled:
        return Wait(problem)
    if seen.index_builds:
        run.memory["after_index_builds"] = "roll_next_hop"
        return roll.go("roll_await_index_builds")
    if roll.operation.kind == OperationKind.CHANGE_VERSION and (wait := canary.watch(roll, seen)):
        return wait
    return roll.go("roll_raise_fcv")


@step(stop_here)
def roll_check_clients(run: Run) -> Outcome:
    """While TLS is optional anyone can connect. Either way from there shuts some out."""
    roll = Roll(run)
    if interruption := _interruption(roll):
        return interruption
    needs_tls = roll.hops[0].tls == TlsMode.REQUIRED

    def look(host: Host) -> Outcome | None:
        run.begin("clients", f"Check that no application connects {'without' if needs_tls else 'with'} TLS")
        if refusal := clients.why_not(clients.here(roll.deployment), needs_tls):
            run.end(failed=True)
            return roll.end(OperationState.FAILED, f"{refusal} {roll.standing}")
        return None

    is_waived = roll.operation.params["accept_disconnects"]
    return (None if is_waived else hosts.on_each_host(run, look)) or roll.go("roll_await_fcv")


@step(stop_here)
def roll_raise_fcv(run: Run) -> Outcome:
    roll = Roll(run)
    fcv = str(roll.hops[0].raise_fcv)
    run.begin("raise_fcv", raise_fcv_title(fcv))
    primary = roll.observe().primary
    # This cannot be undone, so it begins only under the lease, and if no pause or cancel was accepted first.
    with run.fenced():
        if roll.is_interrupted and run.memory.get("raising_to") != fcv:
            run.end("Put off, because someone asked to.")
            return roll.go("roll_next_hop")
        if not primary:
            return Wait("there is no primary")
        run.memory["raising_to"] = fcv
    replication.set_fcv(members.endpoint(roll.deployment, primary.address), fcv, Series.of(primary.version))
    with run.fenced():
        if Deployment.objects.filter(pk=roll.deployment.pk).exclude(fcv=fcv).update(fcv=fcv):
            message = f"Raised the compatibility version of {roll.operation.database} to {fcv}."
            roll.operation.tell("version.finalized", message, fcv=fcv)
    roll.deployment.fcv = fcv
    if roll.operation.kind == OperationKind.FINALIZE_VERSION:
        return roll.end(OperationState.SUCCEEDED)
    return roll.go("roll_await_fcv")


@step(stop_here)
def roll_await_fcv(run: Run) -> Outcome:
    """A delayed member keeps the old FCV for its delay, and would not start on the new binary."""
    roll = Roll(run)
    if interruption := _interruption(roll):
        return interruption
    seen, series = roll.observe(), Series.of(roll.hops[0].version)
    for member in seen.members:
        if member.seat.arbiter or roll.goal.mending:
            continue
        if not member.fcv:
            return Wait(f"{member.address} does not say its compatibility version")
        if member.fcv_target or not series.reads(Series.of(member.fcv)):
            if member.seat.delay:
                canary.rest(roll)
            is_due = time.time() - run.memory.setdefault("fcv_awaited_at", time.time()) >= member.seat.delay
            reason = f"the raised compatibility version has not reached {member.address}"
            return Wait(reason, is_progressing=not is_due)
    run.end()
    run.memory.pop("fcv_awaited_at", None)
    run.memory["moves"] = 0
    return roll.go("roll_decide")


def finish_hop(roll: Roll) -> Next:
    spec, deployment = roll.goal.spec, roll.deployment
    with roll.run.fenced():
        # A cancel that was accepted is honoured, however late it came.
        if roll.operation.cancel_requested:
            return roll.go("roll_decide")
        if spec.version != deployment.version:
            deployment.previous_version = deployment.version
            tell_version(deployment, spec.version)
        if spec.tls != deployment.tls:
            clients.tell_mode(deployment, spec.tls)
        deployment.version, deployment.options, deployment.tls = spec.version, spec.options, spec.tls
        deployment.save(update_fields=["version", "options", "tls", "previous_version"])
        if len(roll.hops) == 1:
            return roll.end(OperationState.SUCCEEDED)
        # Stored with the step to come, so that a crash here cannot skip raising the FCV.
        roll.memory["hops"].pop(0)
        outcome = roll.go("roll_next_hop")
        roll.run.lease.row.update(step=outcome.step)
    return outcome


def tell_version(deployment: Deployment, version: str) -> None:
    """Before the row is changed. The operation is the operators', so no sandbox's team can read it."""
    if deployment.is_shared:
        change = {"from": deployment.version, "to": version}
        words = f"now runs MongoDB {version}, in place of {deployment.version}."
        Event.objects.bulk_create(
            sandbox.event("sandbox.version_changed", f"{sandbox} {words}", **change)
            for sandbox in deployment.databases.sandboxes()
        )
