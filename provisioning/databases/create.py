"""The steps that make a deployment: install, start, form the set, make the customer's user."""

from functools import partial

from django.conf import settings

from provisioning.domain import cluster
from provisioning.domain.observation import MemberRole, Observation
from provisioning.domain.text import sentence
from provisioning.drivers import canary_data, customers, programs, replication, sharding
from provisioning.drivers.connections import Endpoint
from provisioning.drivers.mongod import free_port
from provisioning.engine.memory import State
from provisioning.engine.outcomes import Done, Fail, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import Database, Deployment, DeploymentState, Host
from provisioning.runtime import host_checks, hosts, members, processes
from provisioning.users import sync

EXPIRY_PAUSED = "TTL expiry is paused: TTL indexes delete nothing until you resume expiry."


class PartState(State):
    # Empty outside a cluster.
    part: str = ""


class StartState(PartState):
    keeps_addresses: bool = False
    starts: dict[str, int] = {}


def _title(run: Run[PartState] | Run[StartState], title: str) -> str:
    return f"{title} for {cluster.title_of(run.state.part)}" if run.state.part else title


def _observe(run: Run, part: str = "") -> Observation:
    deployment = run.operation.deployment
    return members.observe_and_record(deployment, list(deployment.members.all()), part=part)


@step("create_install", deadline=hosts.install_deadline)
def install(run: Run) -> Outcome:
    deployment = run.operation.deployment

    def prepare(host: Host) -> Outcome | None:
        if outcome := hosts.install(run, deployment.version):
            return outcome
        if (disk := host_checks.disk()).result == "failed":
            return Fail(disk.detail)
        user = members.member_user().popen
        fault = programs.why_unrunnable(settings.HOME, deployment.version, deployment.is_sharded, **user)
        return Fail(fault) if fault else None

    return hosts.on_each_host(run, prepare) or Done()


@step("create_start", starts_members=True)
def start(run: Run[StartState]) -> Outcome:
    deployment, state = run.operation.deployment, run.state
    run.begin("start", _title(run, f"Start MongoDB {deployment.version}"))

    def start_all(host: Host) -> Outcome | None:
        here = list(deployment.members.filter(host=host, part=state.part))
        for member in here:
            # A new port at every try, in case another program took the last one first.
            address = partial(str, member.address) if state.keeps_addresses else partial(free_address, host)
            if fault := processes.keep_running(run, member, state.starts, address):
                return Fail(f"MongoDB did not start: {fault}")
        seen = members.observe(deployment, part=state.part)
        silent = [member.address for member in here if not seen[member.address].answers]
        return Wait(f"{silent[0]} is starting") if silent else None

    return hosts.on_each_host(run, start_all) or Done()


def free_address(host: Host) -> str:
    return free_port(host.address, set(host.members.values_list("address", flat=True)))


@step("restore_await_copies")
def await_sync(run: Run[PartState]) -> Outcome:
    """Waits for the members on the hosts that got no files, for as long as they are seen to sync."""
    deployment = run.operation.deployment
    if len(hosts.hosts_of(deployment)) == 1:
        return Done()
    run.begin("sync", _title(run, "Let the members on other hosts copy the data"))
    seen = members.observe(deployment, part=run.state.part)
    ready = (MemberRole.PRIMARY, MemberRole.SECONDARY, MemberRole.ARBITER)
    if not (behind := [member for member in seen.members if member.role not in ready]):
        return Done()
    is_syncing = any(member.sync_source or member.copied is not None for member in behind)
    return Wait(f"{behind[0].address} has yet to copy the data", 0.5 if run.waited < 30 else 2, is_syncing)


@step("create_initiate")
def initiate(run: Run[PartState]) -> Outcome:
    deployment, part = run.operation.deployment, run.state.part
    run.begin("initiate", _title(run, "Form the replica set"))
    confs = [(member.address, member.conf) for member in deployment.members.filter(part=part)]
    first = max(confs, key=lambda configured: configured[1].priority)[0]
    replication.initiate(members.endpoint(deployment, first), deployment.set_name(part), confs)
    return Done()


@step("create_elect")
def elect(run: Run[PartState]) -> Outcome:
    run.begin("elect", _title(run, "Elect a primary"))
    seen = _observe(run, run.state.part)
    if seen.primary:
        return Done() if seen.primary.writable else Wait("the primary does not accept writes yet")
    favourite = max(seen.members, key=lambda member: member.conf.priority)
    # An election that is lost still raises the term, so wait until a majority knows the configuration.
    informed = [
        member for member in seen.members if member.role in (MemberRole.SECONDARY, MemberRole.ARBITER)
    ]
    if favourite in informed and seen.is_majority(informed):
        replication.step_up(members.endpoint(run.operation.deployment, favourite.address))
    return Wait("the members are finding each other")


@step("cluster_next_part")
def finish_part(run: Run[PartState]) -> Outcome:
    deployment = run.operation.deployment
    if run.state.part == cluster.CONFIG:
        sharding.admit_control_plane(members.leader(deployment, cluster.CONFIG), deployment.key)
    with run.fenced():
        deployment.members.filter(part=run.state.part).update(planned_restart_at=None)
    return Done()


@step("cluster_join")
def join_shards(run: Run) -> Outcome:
    deployment = run.operation.deployment
    run.begin("join", "Add the shards to the cluster")
    router = members.leader(deployment, cluster.ROUTERS)
    joined = sharding.shards(router)
    for shard in deployment.shards:
        if shard not in joined:
            # MongoDB refuses a list that names a hidden member.
            seeds = [m.address for m in deployment.members.filter(part=shard) if m.conf.serves_clients]
            sharding.add_shard(router, shard, deployment.set_name(shard), seeds)
        canary_data.prepare(router, shard)
    return Done()


@step("create_login")
def create_users(run: Run) -> Outcome:
    deployment, database = run.operation.deployment, run.operation.database
    run.begin("login", "Create the database's user")
    if not (primary := _observe(run).primary):
        return Wait("there is no primary")
    endpoint = members.endpoint(deployment, primary.address)
    if not deployment.is_sharded:
        canary_data.prepare(endpoint)
    add_users(endpoint, database)
    return Done()


def add_users(primary: Endpoint, database: Database) -> None:
    for user in database.users.all():
        if user.is_brought:
            sync.ensure_brought(primary, user, database.allow_list)
        else:
            customers.create_user(
                primary, database.namespace, user.username, user.password, user.grant, database.is_sandbox
            )


@step("create_verify")
def verify(run: Run) -> Outcome:
    run.begin("verify", "Verify every member")
    problem = _observe(run).why_unsettled
    return Wait(problem) if problem else Done()


@step("create_ready")
def mark_ready(run: Run) -> Outcome:
    return open_deployment(run) or Done(reason=expiry_note(run.operation.database))


def open_deployment(run: Run) -> Wait | None:
    """Marks the deployment ready, once every member is settled."""
    apply_allow_list(run.operation.database)
    seen = _observe(run)
    if problem := seen.why_unsettled:
        return Wait(problem)
    with run.fenced():
        Deployment.objects.filter(pk=run.operation.deployment_id).update(
            state=DeploymentState.READY, fcv=seen.fcv or "", term=seen.term
        )
        Database.objects.filter(pk=run.operation.database_id).update(has_served=True)
    return None


def apply_allow_list(database: Database) -> None:
    if database.allow_list:
        sync.restrict_all(members.leader(database.deployment), database)


def expiry_note(database: Database) -> str:
    database.refresh_from_db(fields=["expiry_paused_at"])
    return EXPIRY_PAUSED if database.expiry_paused_at else ""


def failure(run: Run, unfinished: str = "") -> Fail:
    return Fail(f"{sentence(run.failure.reason)} Delete this database, and try again.")


@step("create_abandon", overdue=failure)
def abandon(run: Run) -> Outcome:
    """Stops what was started. The files stay, with the logs, until the database is deleted."""
    deployment = run.operation.deployment
    with run.fenced():
        Deployment.objects.filter(pk=deployment.pk).update(state=DeploymentState.FAILED)
        deployment.members.update(should_run=False, role=MemberRole.DOWN)

    def stop_all(host: Host) -> None:
        for member in deployment.members.filter(host=host):
            with members.mongod_of(member).lock():
                processes.kill(member)

    return hosts.on_each_host(run, stop_all) or failure(run)
