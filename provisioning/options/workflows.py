"""Sets options live: tries them on a scratch server, stores them, then sets them on each running member.

No stamp changes (see domain/choices.py), and a member that starts afterwards reads them from its row.
"""

from dataclasses import replace
from typing import Any

from django.conf import settings
from msgspec import field
from pymongo.errors import OperationFailure, PyMongoError

from controlplane.refusals import Refusal
from provisioning.domain import choices
from provisioning.domain.text import listed, sentence
from provisioning.drivers import live_options, trial
from provisioning.drivers.connections import Endpoint
from provisioning.engine.memory import State
from provisioning.engine.outcomes import Done, Fail, Next, Outcome, Wait, overdue, refused
from provisioning.engine.run import Run
from provisioning.engine.steps import Task, same_host, step
from provisioning.engine.workflows import Params, Workflow
from provisioning.models import Host, Member, OperationKind, OperationState
from provisioning.rolling.plans import require_one_version
from provisioning.runtime import host_checks, hosts, members, processes

# Long enough for a member that crashed to be started again.
DEADLINE_SECONDS = 60


class OptionsParams(Params):
    # What the customer asked for, by option, and all of the customer's choices afterwards.
    changes: dict[str, Any]
    choices: dict[str, Any]


class Earlier(State):
    values: dict[str, Any] = {}
    choices: dict[str, Any] = {}


class OptionsState(State):
    # The new values, in the form that a running server takes.
    values: dict[str, Any] = {}
    before: Earlier = field(default_factory=Earlier)
    # The addresses that have the new values, and those that have the earlier ones again.
    told: list[str] = []
    undone: list[str] = []
    # Why it is rolling back.
    turned: str = ""


def _deadline(run: Run) -> float:
    return min(DEADLINE_SECONDS, settings.MEMBER_DEADLINE_SECONDS)


def _refuse(run: Run, reason: str) -> Fail:
    return refused(reason)


def _wanted(run: Run) -> dict[str, Any]:
    return OptionsParams.of(run.operation).choices.get(choices.LIVE, {})


@step("options_check", deadline=_deadline, overdue=_refuse)
def check(run: Run[OptionsState]) -> Outcome:
    deployment = run.operation.deployment
    run.begin("check", "Test the options on an empty server")
    if away := hosts.members_on_silent_hosts(deployment):
        return _refuse(
            run, f"the host of {away[0]} is unreachable, so that member could not be changed. Try again later"
        )
    seen = members.observe(deployment)
    try:
        require_one_version(deployment, seen)
    except Refusal as refusal:
        return _refuse(run, str(refusal))
    if not (source := seen.primary or next((member for member in seen.members if member.answers), None)):
        return Wait("no member answers")
    try:
        values = live_options.read(
            members.endpoint(deployment, source.address), OptionsParams.of(run.operation).changes
        )
    except OperationFailure as error:
        return _refuse(run, _describe_refusal(deployment.version, error))
    run.state.before = Earlier(values, deployment.options.get(choices.LIVE, {}))
    return Next(try_on_scratch)


def _describe_refusal(version: str, error: OperationFailure) -> str:
    message = sentence((error.details or {}).get("errmsg", "")[:200])
    return (
        f"{version} does not accept this option while it runs: {message} Ask an operator to fix the allowed "
        "options."
    )


@step("options_trial", on=hosts.first_host, overdue=_refuse)
def try_on_scratch(run: Run[OptionsState]) -> Outcome:
    """Tries a start: a value that only a running server takes would keep every member from starting again."""
    deployment = run.operation.deployment
    address = Host.objects.get(pk=settings.HOST_ID).address
    spec = replace(deployment.spec, options=choices.with_live(deployment.options, _wanted(run)))

    def rehearse(server: Endpoint) -> None:
        # Read what a restart would give. For an option that is reset, that is the server's default.
        run.state.values = live_options.read(server, OptionsParams.of(run.operation).changes)
        live_options.write(server, run.state.values)

    launch = members.launch(deployment, f"{address}:1", spec)
    try:
        fault = trial.why_start_fails(host_checks.scratch_of(deployment), launch, if_started=rehearse)
    except OperationFailure as error:
        if error.timeout:
            raise
        return _refuse(run, _describe_refusal(deployment.version, error))
    if fault:
        return _refuse(run, f"{deployment.version} does not start with these options: {fault}")
    return Next(apply)


def _roll_back(run: Run[OptionsState], reason: str) -> Next:
    run.end(failed=True)
    run.state.turned = sentence(overdue(reason))
    run.memory.is_ending = run.memory.is_rolling_back = True
    return Next(undo)


@step("options_apply", on=same_host, deadline=_deadline, overdue=_roll_back)
def apply(run: Run[OptionsState]) -> Outcome:
    deployment = run.operation.deployment
    _store(run, _wanted(run))

    def apply_on_host(host: Host) -> Outcome | None:
        for member in deployment.members.filter(host=host):
            if member.address not in run.state.told:
                run.begin("set_options", f"Set the options on {member}", member.address)
                if not processes.is_running(member):
                    run.end("It is not running, and gets the options when it starts.")
                elif not _write(run, member, run.state.values):
                    return Wait(f"{member} does not answer", 0.5)
                run.state.told.append(member.address)
        return None

    return hosts.on_each_host(run, apply_on_host) or Done()


def _unconfirmed(run: Run[OptionsState], unreachable: str) -> Fail:
    return Fail(
        f"{run.state.turned} The earlier options are stored again, and every other member has them. "
        f"But {unreachable}, and may have the old or the new options until the database is restarted."
    )


@step("options_undo", deadline=_deadline, overdue=_unconfirmed)
def undo(run: Run[OptionsState]) -> Outcome:
    before, undone = run.state.before, run.state.undone
    run.begin("set_options", "Put the earlier options back")
    _store(run, before.choices)
    all_members = list(run.operation.deployment.members.all())
    undone += [m.address for m in all_members if m.address not in undone and _write(run, m, before.values)]
    if unreachable := [member.address for member in all_members if member.address not in undone]:
        return Wait(f"there is no answer from {listed(unreachable)}", 0.5)
    return Done(OperationState.ROLLED_BACK, f"{run.state.turned} Every member has the earlier options.")


def _store(run: Run, live: dict[str, Any]) -> None:
    deployment = run.operation.deployment
    with run.fenced():
        deployment.options = choices.with_live(deployment.options, live)
        deployment.save(update_fields=["options"])
        for member in deployment.members.all():
            member.wanted_options = choices.with_live(member.wanted_options, live)
            member.save(update_fields=["wanted_options"])


def _write(run: Run, member: Member, values: dict[str, Any]) -> bool:
    # A worker that has stalled must not overwrite what a later operation set.
    run.lease.renew()
    try:
        live_options.write(members.endpoint(run.operation.deployment, member.address), values)
    except PyMongoError as error:
        if isinstance(error, OperationFailure) and not error.timeout:
            raise
        return False
    return True


SET_OPTIONS = Workflow(
    OperationKind.SET_OPTIONS,
    OptionsParams,
    lambda database, params: [Task(check)],
    stops_members=True,
    cluster_refusal="options",
)
