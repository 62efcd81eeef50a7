"""The steps of a resume. It goes on without a member that cannot start, if the rest can elect a primary."""

from django.conf import settings
from django.db.models import QuerySet

from provisioning.domain import cluster
from provisioning.domain.observation import MemberRole
from provisioning.domain.text import sentence
from provisioning.drivers import replication
from provisioning.drivers.connections import listens
from provisioning.engine.memory import State
from provisioning.engine.outcomes import Call, Done, Fail, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import Task, step, with_undo
from provisioning.models import Deployment, DeploymentState, Host, Member
from provisioning.pausing import pause
from provisioning.runtime import hosts, members, processes
from provisioning.users import sync

# A test restore's or a trial's server can have drawn the port, and is soon gone.
PORT_SECONDS = 30
# How long the other members get to rejoin, once there is a primary.
REJOIN_SECONDS = 20


class ResumeState(State):
    # By address: why a member is not started.
    faults: dict[str, str] = {}


class StartState(State):
    parts: list[str]
    primaries: bool
    starts: dict[str, int] = {}


class ElectState(State):
    parts: list[str]


def tiers(deployment: Deployment) -> list[list[str]]:
    """Groups the parts in the order of their start. Each needs those before it."""
    return [[cluster.CONFIG], deployment.shards, [cluster.ROUTERS]] if deployment.is_sharded else [[""]]


def _skip_silent_hosts(run: Run) -> None:
    """Has `on_each_host` leave them out. Each starts its members itself when it is back."""
    done = run.memory.task.hosts_done.setdefault(run.operation.step, [])
    done += Host.objects.away().exclude(pk__in=done).values_list("pk", flat=True)


def _why_no_service(deployment: Deployment, faults: dict[str, str]) -> str:
    """Says why the members that are left cannot serve, or returns an empty string if they can."""
    rows = list(deployment.members.all())
    for part in dict.fromkeys(
        member.part for member in rows if member.part != deployment.joining_shard or not member.part
    ):
        own = [member for member in rows if member.part == part]
        left = [member.conf for member in own if member.address not in faults]
        has_majority = 2 * sum(conf.votes for conf in left) > sum(member.conf.votes for member in own)
        if not (left if part == cluster.ROUTERS else has_majority and any(conf.electable for conf in left)):
            return " ".join(sentence(faults[m.address]) for m in own if m.address in faults)
    return ""


@step("resume_prepare", deadline=hosts.install_deadline)
def prepare(run: Run[ResumeState]) -> Outcome:
    """Finds the members that cannot start, before any does."""
    deployment, faults = run.operation.deployment, run.state.faults
    is_patient = run.waited < min(PORT_SECONDS, settings.MEMBER_DEADLINE_SECONDS)

    def look(host: Host) -> Outcome | None:
        for member in deployment.members.filter(host=host, should_run=True).exclude(address=""):
            if outcome := hosts.install(run, member.wanted_version):
                return outcome
            mongod = members.mongod_of(member)
            if member.part != cluster.ROUTERS and not mongod.has_files:
                # On an empty folder it would pass for the database, and be backed up in its place.
                with run.fenced():
                    Member.objects.filter(pk=member.pk).update(should_run=False)
            elif not mongod.process and listens(member.address):
                if is_patient:
                    return Wait(f"another process is using the port of {member}", 1)
                faults[member.address] = f"another process is using the port of {member}"
        return None

    _skip_silent_hosts(run)
    if outcome := hosts.on_each_host(run, look):
        return outcome
    lost = {}
    for member in deployment.members.select_related("host"):
        assert member.host
        if member.host.written_off_at or not member.should_run:
            lost[member.address] = (
                f"{member} has lost its files, and has to be resynced, replaced or recovered"
            )
        elif member.host.is_away:
            faults[member.address] = hosts.why_unreachable(member.host)
    # These faults pass, so it stays paused. Lost files do not: recovering them needs it in service.
    if cause := _why_no_service(deployment, faults):
        return Fail(cause)
    faults |= lost
    return Call(with_undo(_plan(deployment), Task(pause.undo)))


def _plan(deployment: Deployment) -> list[Task]:
    tasks: list[Task] = []
    for parts in tiers(deployment):
        tasks += [Task(start, StartState(parts, primaries)) for primaries in (True, False)]
        tasks.append(Task(elect, ElectState(parts)))
    return [*tasks, Task(finish)]


@step("resume_start")
def start(run: Run[StartState]) -> Outcome:
    """Starts a set's former primary before the rest, so that no election can leave out its last writes."""
    deployment, state, faults = run.operation.deployment, run.state, run.enclosing(ResumeState).faults
    which = deployment.members.filter(part__in=state.parts, is_final_source=state.primaries)

    def start_here(host: Host) -> Outcome | None:
        if not (here := list(which.filter(host=host).exclude(address__in=faults))):
            return None
        run.begin("start", _title(state.parts, f"Start MongoDB {deployment.version}"))
        for member in here:
            if fault := processes.keep_running(run, member, state.starts):
                faults[member.address] = f"{member} did not start: {fault}"
        silent = [member for member in here if member.address not in faults and not listens(member.address)]
        return Wait(f"{silent[0]} is starting") if silent else None

    if cause := _why_no_service(deployment, faults):
        return Fail(cause)
    _skip_silent_hosts(run)
    return hosts.on_each_host(run, start_here) or Done()


def _title(parts: list[str], title: str) -> str:
    if not parts[0]:
        return title
    return f"{title} for {'the shards' if cluster.is_shard(parts[0]) else cluster.title_of(parts[0])}"


@step("resume_elect")
def elect(run: Run[ElectState]) -> Outcome:
    deployment = run.operation.deployment
    if cause := _why_no_service(deployment, run.enclosing(ResumeState).faults):
        return Fail(cause)
    if deployment.set_name(run.state.parts[0]):
        run.begin("elect", _title(run.state.parts, "Elect a primary"))
    # A shard that never joined may never have formed a set.
    needed = [part for part in run.state.parts if not part or part != deployment.joining_shard]
    leaderless = [part for part in needed if not _has_primary(deployment, part)]
    return Wait("there is no primary yet") if leaderless else Done()


def _has_primary(deployment: Deployment, part: str) -> bool:
    """If it has none, this asks the former one to stand now, and not after the 10 s timeout."""
    rows: QuerySet[Member] = deployment.members.filter(part=part)
    seen = members.observe_and_record(deployment, list(rows), part=part)
    if seen.primary:
        return seen.primary.writable
    informed = [
        member for member in seen.members if member.role in (MemberRole.SECONDARY, MemberRole.ARBITER)
    ]
    former = rows.filter(is_final_source=True, address__in=[member.address for member in informed]).first()
    if former and seen.is_majority(informed):
        replication.step_up(members.endpoint(deployment, former.address))
    return False


@step("resume_finish")
def finish(run: Run) -> Outcome:
    deployment, faults = run.operation.deployment, run.enclosing(ResumeState).faults
    run.begin("verify", "Verify every member")
    seen = members.observe_and_record(deployment, list(deployment.members.all()))
    late = [
        why for member in seen.members if member.address not in faults and (why := member.why_not_serving)
    ]
    if late and run.waited < REJOIN_SECONDS:
        return Wait(late[0])
    pause.reopen(run)
    # Such as a former password whose time ran out meanwhile.
    sync.apply_pending(run.operation.database)
    troubles = " ".join(map(sentence, dict.fromkeys([*faults.values(), *late])))
    return Done(reason=troubles and f"The database is serving, but not with every member. {troubles}")


@step("resume_undo")
def undo(run: Run) -> Outcome:
    """Leaves it paused if no member was started. Otherwise `pause.undo` has put it into service."""
    with run.fenced():
        resuming = Deployment.objects.filter(pk=run.operation.deployment_id, state=DeploymentState.RESUMING)
        is_paused = resuming.update(state=DeploymentState.PAUSED)
    return Fail(sentence(run.failure.reason) + (" It is still paused." if is_paused else ""))
