"""Create: install, start, form the set, make the customer's login. Restores and copies add their data."""

import signal

from django.conf import settings
from django.utils import timezone

from provisioning.domain import cluster
from provisioning.domain.observation import MemberRole, Observation
from provisioning.domain.text import sentence
from provisioning.drivers import canary_data, customers, programs, replication
from provisioning.drivers.connections import Endpoint
from provisioning.drivers.mongod import free_port
from provisioning.engine.outcomes import Done, Fail, Next, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import (
    Database,
    Deployment,
    DeploymentState,
    Host,
    Member,
    OperationKind,
    Rights,
    Topology,
)
from provisioning.runtime import host_checks, hosts, members
from provisioning.users import sync

MAX_STARTS = 3
EXPIRY_PAUSED = "Expiry is paused: TTL indexes delete nothing until you resume it."
# The step that puts files in place before the members start. It goes on to `create_start`.
SEEDING: dict[str, str] = {OperationKind.RESTORE: "restore_prepare", OperationKind.CLONE: "restore_prepare"}
# The step that loads data into the running deployment. It goes on to `create_ready`.
FILLING: dict[str, str] = {OperationKind.COPY_IN: "copy_in_install"} | dict.fromkeys(SEEDING, "clone_fill")


def give_up(run: Run, reason: str) -> Outcome:
    run.end(failed=True)
    if run.operation.kind == OperationKind.ADD_SHARD:
        run.memory["failure"] = sentence(reason)
        return Next("shard_abandon")
    run.memory["failure"] = f"{sentence(reason)} Delete this database, and try again."
    if run.operation.on_sandbox:
        return Next("sandbox_abandon", run.operation.queue)  # Where its job is, if it has one.
    return Next("create_abandon")


def _part(run: Run) -> str:
    """A cluster's parts go through these steps one after another. Empty once all have, or outside one."""
    return next(iter(run.memory.get("parts", ())), "")


def _for_part(run: Run, title: str) -> str:
    return f"{title} for {cluster.title_of(_part(run))}" if _part(run) else title


def _observe(run: Run) -> Observation:
    deployment, at = run.operation.deployment, timezone.now()
    seen = members.observe(deployment, part=_part(run))
    members.record(list(deployment.members.all()), seen, at)
    return seen


@step(give_up, lambda run: hosts.INSTALL_DEADLINE_SECONDS)
def create_install(run: Run) -> Outcome:
    if run.operation.on_sandbox:
        return Next("sandbox_await")
    version = run.operation.deployment.version

    def prepare(host: Host) -> Outcome | None:
        if outcome := hosts.install(run, version):
            return outcome
        if (disk := host_checks.disk()).result == "failed":
            return Fail(disk.detail)
        needs_router = run.operation.deployment.is_sharded
        fault = programs.why_unrunnable(settings.HOME, version, needs_router, **members.member_user().popen)
        return Fail(fault) if fault else None

    outcome = hosts.on_each_host(run, prepare) or Next(SEEDING.get(run.operation.kind, "create_start"))
    return give_up(run, outcome.reason) if isinstance(outcome, Fail) else outcome


@step(give_up)
def create_start(run: Run) -> Outcome:
    deployment = run.operation.deployment
    if deployment.is_sharded and "parts" not in run.memory:
        run.memory["parts"] = deployment.parts
    run.begin("start", _for_part(run, f"Start MongoDB {deployment.version}"))

    def start_all(host: Host) -> Outcome | None:
        here = list(deployment.members.filter(host=host, part=_part(run)))
        for member in here:
            if fault := _start(run, host, member):
                return give_up(run, f"MongoDB did not start: {fault}")
        seen = members.observe(deployment, part=_part(run))
        silent = [member.address for member in here if not seen[member.address].answers]
        return Wait(f"{silent[0]} is starting") if silent else None

    forming = "restore_await_copies" if run.memory.get("is_seeded") else "create_initiate"
    if _part(run) == cluster.ROUTERS:
        forming = "cluster_next_part"
    replicated = deployment.topology != Topology.STANDALONE
    return hosts.on_each_host(run, start_all) or Next(forming if replicated else "create_login")


def free_address(host: Host) -> str:
    return free_port(host.address, set(host.members.values_list("address", flat=True)))


def _start(run: Run, host: Host, member: Member) -> str | None:
    """Returns the server's last words once it has failed too often."""
    mongod = members.mongod_of(member)
    with mongod.lock():
        if mongod.process:
            return None
        starts = run.memory.setdefault("starts", {})
        if starts.get(str(member.number), 0) >= MAX_STARTS:
            return mongod.last_words() or "it ended without a word"
        # A new port at every try, in case another program took the last one first. Seeded files name theirs.
        address = member.address if run.memory.get("is_seeded") else free_address(host)
        with run.fenced():
            Member.objects.filter(pk=member.pk).update(address=address, should_run=True)
            starts[str(member.number)] = starts.get(str(member.number), 0) + 1
        member.address = address
        members.start(member)
    return None


@step(give_up)
def create_initiate(run: Run) -> Outcome:
    deployment = run.operation.deployment
    run.begin("initiate", _for_part(run, "Form the replica set"))
    seats = [(member.address, member.seat) for member in deployment.members.filter(part=_part(run))]
    first = max(seats, key=lambda seated: seated[1].priority)[0]
    replication.initiate(members.endpoint(deployment, first), deployment.set_name(_part(run)), seats)
    return Next("create_elect")


@step(give_up)
def create_elect(run: Run) -> Outcome:
    run.begin("elect", _for_part(run, "Elect a primary"))
    seen = _observe(run)
    if seen.primary:
        following = "cluster_next_part" if _part(run) else "create_login"
        return Next(following) if seen.primary.writable else Wait("the primary takes no writes yet")
    favourite = max(seen.members, key=lambda member: member.seat.priority)
    # An election that is lost still raises the term, so wait until a majority knows the configuration.
    informed = [
        member for member in seen.members if member.role in (MemberRole.SECONDARY, MemberRole.ARBITER)
    ]
    if favourite in informed and seen.is_majority(informed):
        replication.step_up(members.endpoint(run.operation.deployment, favourite.address))
    return Wait("the members are finding each other")


@step(give_up)
def create_login(run: Run) -> Outcome:
    deployment, database = run.operation.deployment, run.operation.database
    run.begin("login", "Create the database's user")
    if not (primary := _observe(run).primary):
        return Wait("there is no primary")
    endpoint = members.endpoint(deployment, primary.address)
    if not deployment.is_sharded:
        canary_data.prepare(endpoint)
    create_users(endpoint, database)
    return Next("create_verify")


def create_users(primary: Endpoint, database: Database) -> None:
    for user in database.users.all():
        writes = user.rights == Rights.READ_WRITE
        customers.create_user(primary, database.namespace, user.username, user.password, writes)


@step(give_up)
def create_verify(run: Run) -> Outcome:
    run.begin("verify", "Verify every member")
    if problem := _observe(run).why_unsettled:
        return Wait(problem)
    if "recovers" in run.operation.params:
        return Next("shared_adopt")
    return Next(FILLING.get(run.operation.kind, "create_ready"))


@step(give_up)
def create_ready(run: Run) -> Outcome:
    if (database := run.operation.database).allow_list:
        sync.restrict_all(members.leader(run.operation.deployment), database)
    if run.operation.on_sandbox:
        return Next("sandbox_ready")
    seen = _observe(run)
    if problem := seen.why_unsettled:
        return Wait(problem)
    with run.fenced():
        Deployment.objects.filter(pk=run.operation.deployment_id).update(
            state=DeploymentState.READY, fcv=seen.fcv or "", term=seen.term
        )
    return Done(reason=expiry_note(database))


def expiry_note(database: Database) -> str:
    database.refresh_from_db(fields=["expiry_paused_at"])
    return EXPIRY_PAUSED if database.expiry_paused_at else ""


@step(lambda run, reason: Fail(run.memory["failure"]))
def create_abandon(run: Run) -> Outcome:
    """Stops what was started. The files stay, with the logs, until the database is deleted."""
    deployment = run.operation.deployment
    with run.fenced():
        Deployment.objects.filter(pk=deployment.pk).update(state=DeploymentState.FAILED)
        deployment.members.update(should_run=False, role=MemberRole.DOWN)

    def stop_all(host: Host) -> None:
        for mongod in map(members.mongod_of, deployment.members.filter(host=host)):
            with mongod.lock():
                if process := mongod.process:
                    process.send(signal.SIGKILL)

    return hosts.on_each_host(run, stop_all) or Fail(run.memory["failure"])
