"""The steps between two hops (versions or TLS modes), including the irreversible raise of the FCV."""

import time

from controlplane.accounts.events import new_event, record_event, record_events
from provisioning.domain.text import sentence
from provisioning.domain.tls import TlsMode
from provisioning.domain.versions import Series
from provisioning.drivers import replication
from provisioning.engine.outcomes import Done, Next, Outcome, Pause, Wait, overdue
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import Deployment, Host, OperationKind, OperationState
from provisioning.rolling import canary
from provisioning.rolling.obstacles import after_index_builds
from provisioning.rolling.rules.forecast import raise_fcv_title
from provisioning.rolling.state import Roll, home
from provisioning.runtime import clients, hosts, members


def _fail(run: Run, reason: str) -> Done:
    """Ends the roll as failed. Between hops there is nothing to undo."""
    run.end(failed=True)
    roll = Roll(run)
    return roll.end(OperationState.FAILED, f"{sentence(overdue(reason))} {roll.summary}")


def _interruption(roll: Roll) -> Outcome | None:
    if roll.operation.cancel_requested:
        return roll.end(OperationState.CANCELLED, roll.summary)
    if roll.operation.pause_requested:
        canary.suspend(roll)
        return Pause()
    return None


@step("roll_next_hop", on=home, overdue=_fail)
def begin_hop(run: Run) -> Outcome:
    roll = Roll(run)
    if interruption := _interruption(roll):
        return interruption
    if roll.hop.tls and roll.deployment.tls == TlsMode.OPTIONAL:
        return Next(check_clients)
    if not roll.hop.raise_fcv:
        return Next(await_fcv)
    seen = roll.observe(thorough=True)
    if problem := seen.why_unsettled:
        return Wait(problem, is_progressing=roll.is_catching_up)
    if builds := after_index_builds(roll, seen):
        return builds
    if roll.operation.kind == OperationKind.CHANGE_VERSION and (wait := canary.ensure_started(roll, seen)):
        return wait
    return Next(raise_fcv)


@step("roll_check_clients", on=home, overdue=_fail)
def check_clients(run: Run) -> Outcome:
    """Fails the roll if the next TLS mode would shut out an application. Runs while TLS is optional."""
    roll = Roll(run)
    if interruption := _interruption(roll):
        return interruption
    needs_tls = roll.hop.tls == TlsMode.REQUIRED

    def check_host(host: Host) -> Outcome | None:
        run.begin("clients", f"Check that no application connects {'without' if needs_tls else 'with'} TLS")
        if refusal := clients.why_not(clients.here(roll.deployment), needs_tls):
            run.end(failed=True)
            return roll.end(OperationState.FAILED, f"{refusal} {roll.summary}")
        return None

    is_waived = roll.state.accept_disconnects
    return (None if is_waived else hosts.on_each_host(run, check_host)) or Next(await_fcv)


@step("roll_raise_fcv", on=home, overdue=_fail)
def raise_fcv(run: Run) -> Outcome:
    roll = Roll(run)
    fcv = str(roll.hop.raise_fcv)
    run.begin("raise_fcv", raise_fcv_title(fcv))
    primary = roll.observe().primary
    # This cannot be undone, so it begins only under the lease, and if no pause or cancel was accepted first.
    with run.fenced():
        if roll.is_interrupted and roll.state.raising_to != fcv:
            run.end(roll.why_postponed)
            return Next(begin_hop)
        if not primary:
            return Wait("there is no primary")
        roll.state.raising_to = fcv
        Deployment.objects.filter(pk=roll.deployment.pk).update(attempted_fcv=fcv)
    endpoint = members.endpoint(roll.deployment, primary.address)
    if refusal := replication.set_fcv(endpoint, fcv, Series.of(primary.version)):
        return _end_refused(roll, fcv, refusal)
    with run.fenced():
        if Deployment.objects.filter(pk=roll.deployment.pk).exclude(fcv=fcv).update(fcv=fcv):
            database = roll.operation.database
            message = f"Raised the feature compatibility version (FCV) of {database} to {fcv}."
            record_event(roll.operation, "version.finalized", message, fcv=fcv)
    roll.deployment.fcv = fcv
    if roll.operation.kind == OperationKind.FINALIZE_VERSION:
        return roll.end(OperationState.SUCCEEDED)
    return Next(await_fcv)


def _end_refused(roll: Roll, fcv: str, refusal: str) -> Done:
    cause = f"MongoDB refused to raise the feature compatibility version (FCV) to {fcv}: {refusal}."
    # Some refusals come after the server has begun, and it does not go back by itself.
    if any(member.fcv_target for member in roll.observe().members):
        version = roll.deployment.version
        state = f"The FCV is only partly raised, so {version} has to stay. Fix the cause, and finalize."
    else:
        state = f"{roll.summary} Fix the cause, and try again."
    roll.run.end(failed=True)
    return roll.end(OperationState.FAILED, f"{cause} {state}")


@step("roll_await_fcv", on=home, overdue=_fail)
def await_fcv(run: Run) -> Outcome:
    """Waits for the FCV everywhere. A delayed member keeps the old one, on which the new binary fails."""
    roll = Roll(run)
    if interruption := _interruption(roll):
        return interruption
    seen, series = roll.observe(), Series.of(roll.hop.version)
    for member in seen.members:
        if member.conf.arbiter or roll.goal.repairing:
            continue
        if not member.fcv:
            return Wait(f"{member.address} does not report its feature compatibility version (FCV)")
        if member.fcv_target or not series.reads(Series.of(member.fcv)):
            if member.conf.delay:
                canary.suspend(roll)
            roll.state.fcv_awaited_at = since = roll.state.fcv_awaited_at or time.time()
            is_due = time.time() - since >= member.conf.delay
            reason = f"the new feature compatibility version (FCV) has not reached {member.address}"
            return Wait(reason, is_progressing=not is_due)
    run.end()
    roll.state.fcv_awaited_at, roll.state.builds_awaited_at, roll.state.moves = None, None, 0
    return Done()


def finish_hop(roll: Roll) -> Outcome:
    spec, deployment = roll.goal.spec, roll.deployment
    with roll.run.fenced():
        # A cancel that was accepted is honoured, however late it came.
        if roll.operation.cancel_requested:
            return Next(roll.run.step)
        if spec.version != deployment.version:
            deployment.previous_version = deployment.version
            _record_version(deployment, spec.version)
        if spec.tls != deployment.tls:
            clients.record_tls_change(deployment, spec.tls)
        deployment.version, deployment.options, deployment.tls = spec.version, spec.options, spec.tls
        deployment.save(update_fields=["version", "options", "tls", "previous_version"])
        if len(roll.state.hops) == 1:
            return roll.end(OperationState.SUCCEEDED)
    # Outside the transaction, so that it is stored with the next task. A crash cannot skip raising the FCV.
    roll.state.hops.pop(0)
    return Done()


def _record_version(deployment: Deployment, version: str) -> None:
    """Records the change for each sandbox, whose team cannot read the operators' operation."""
    if deployment.is_shared:
        change = {"from": deployment.version, "to": version}
        change_text = f"now runs MongoDB {version}, in place of {deployment.version}."
        record_events(
            new_event(sandbox, "sandbox.version_changed", f"{sandbox} {change_text}", **change)
            for sandbox in deployment.databases.sandboxes()
        )
