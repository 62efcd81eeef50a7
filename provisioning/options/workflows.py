"""Set options live: try them on a scratch server, store them, then tell every member that runs.

No stamp changes (see rules/choices.py), and a member that starts afterwards reads them from its row.
"""

from dataclasses import replace
from typing import Any

from django.conf import settings
from pymongo.errors import OperationFailure, PyMongoError

from controlplane.refusals import Refusal
from provisioning.domain import choices
from provisioning.domain.text import listed, sentence
from provisioning.drivers import live_options, trial
from provisioning.drivers.connections import Endpoint
from provisioning.engine.outcomes import Done, Fail, Next, Outcome, Wait, overdue, refused
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import Host, Member, OperationState
from provisioning.rolling.plans import require_one_version
from provisioning.runtime import host_checks, hosts, members

# Long enough for a member that crashed to be started again.
PATIENCE_SECONDS = 60


def _patience(run: Run) -> float:
    return min(PATIENCE_SECONDS, settings.MEMBER_DEADLINE_SECONDS)


def _refuse(run: Run, reason: str) -> Fail:
    return refused(reason)


def _wanted(run: Run) -> dict[str, Any]:
    return run.operation.params["choices"].get(choices.LIVE, {})


@step(_refuse, _patience)
def options_check(run: Run) -> Outcome:
    deployment = run.operation.deployment
    run.begin("check", "Try the options on an empty server")
    if away := hosts.out_of_reach(deployment):
        return _refuse(
            run, f"the host of {away[0]} is silent, so that member could not be told. Try again later"
        )
    seen = members.observe(deployment)
    try:
        require_one_version(deployment, seen)
    except Refusal as refusal:
        return _refuse(run, str(refusal))
    if not (witness := seen.primary or next((member for member in seen.members if member.answers), None)):
        return Wait("no member answers")
    try:
        values = live_options.read(
            members.endpoint(deployment, witness.address), run.operation.params["changes"]
        )
    except OperationFailure as error:
        return _refuse(run, _refusal_of(deployment.version, error))
    run.memory["before"] = {"values": values, "choices": deployment.options.get(choices.LIVE, {})}
    return Next("options_trial", hosts.first_queue(deployment))


def _refusal_of(version: str, error: OperationFailure) -> str:
    words = sentence((error.details or {}).get("errmsg", "")[:200])
    return f"{version} does not take this while it runs: {words} Ask an operator to mend the allowed options."


@step(_refuse)
def options_trial(run: Run) -> Outcome:
    """A value that only a running server takes would keep every member from starting again."""
    deployment = run.operation.deployment
    address = Host.objects.get(pk=settings.HOST_ID).address
    spec = replace(deployment.spec, options=choices.with_live(deployment.options, _wanted(run)))

    def rehearse(server: Endpoint) -> None:
        # What a restart would give, which for a choice that is taken back is the server's own default.
        run.memory["values"] = live_options.read(server, run.operation.params["changes"])
        live_options.write(server, run.memory["values"])

    launch = members.launch(deployment, f"{address}:1", spec)
    try:
        fault = trial.why_start_fails(host_checks.scratch_of(deployment), launch, if_started=rehearse)
    except OperationFailure as error:
        if error.timeout:
            raise
        return _refuse(run, _refusal_of(deployment.version, error))
    if fault:
        return _refuse(run, f"{deployment.version} does not start with these options: {fault}")
    return Next("options_apply", run.operation.queue)


def _turn_back(run: Run, reason: str) -> Next:
    run.end(failed=True)
    run.memory.update(turned=sentence(overdue(reason)), ending=True)
    return Next("options_undo")


@step(_turn_back, _patience)
def options_apply(run: Run) -> Outcome:
    deployment = run.operation.deployment
    _store(run, _wanted(run))

    def tell_all(host: Host) -> Outcome | None:
        for member in deployment.members.filter(host=host):
            if member.address not in run.memory.setdefault("told", []):
                run.begin("set_options", f"Set the options on {member}", member.address)
                if not _runs(member):
                    run.end("It is not running, and gets them when it starts.")
                elif not _tell(run, member, run.memory["values"]):
                    return Wait(f"{member} does not answer", 0.5)
                run.memory["told"].append(member.address)
        return None

    return hosts.on_each_host(run, tell_all) or Done()


def _runs(member: Member) -> bool:
    """Under the lock, since a start that is under way may have read the row before it was changed."""
    with (mongod := members.mongod_of(member)).lock():
        return mongod.process is not None


def _unconfirmed(run: Run, silent: str) -> Fail:
    return Fail(
        f"{run.memory['turned']} The earlier options are stored again, and every other member has them. "
        f"But {silent}, and may have either until the database is restarted."
    )


@step(_unconfirmed, _patience)
def options_undo(run: Run) -> Outcome:
    before, undone = run.memory["before"], run.memory.setdefault("undone", [])
    run.begin("set_options", "Put the earlier options back")
    _store(run, before["choices"])
    everyone = list(run.operation.deployment.members.all())
    undone += [m.address for m in everyone if m.address not in undone and _tell(run, m, before["values"])]
    if silent := [member.address for member in everyone if member.address not in undone]:
        return Wait(f"there is no answer from {listed(silent)}", 0.5)
    return Done(OperationState.ROLLED_BACK, f"{run.memory['turned']} Every member has the earlier options.")


def _store(run: Run, live: dict[str, Any]) -> None:
    deployment = run.operation.deployment
    with run.fenced():
        deployment.options = choices.with_live(deployment.options, live)
        deployment.save(update_fields=["options"])
        for member in deployment.members.all():
            member.wanted_options = choices.with_live(member.wanted_options, live)
            member.save(update_fields=["wanted_options"])


def _tell(run: Run, member: Member, values: dict[str, Any]) -> bool:
    # A worker that has stalled must not overwrite what a later operation set.
    run.lease.renew()
    try:
        live_options.write(members.endpoint(run.operation.deployment, member.address), values)
    except PyMongoError as error:
        if isinstance(error, OperationFailure) and not error.timeout:
            raise
        return False
    return True
