"""The workflow that brings back a deployment whose files are gone, as itself: same addresses, same logins."""

from contextlib import suppress
from datetime import UTC, datetime

from django.utils import timezone
from pymongo.errors import PyMongoError

from controlplane.accounts.events import record_event
from provisioning.databases import create
from provisioning.domain import cluster
from provisioning.domain.text import listed
from provisioning.drivers import data_files
from provisioning.drivers.connections import command
from provisioning.drivers.last_start import LastStart
from provisioning.engine.outcomes import Call, Done, Next, Outcome, refused
from provisioning.engine.run import Run
from provisioning.engine.steps import Task, step
from provisioning.engine.workflows import Params, Workflow
from provisioning.models import BackupPolicy, Deployment, Host, Member, OperationKind, Topology
from provisioning.recovery import clusters, files, places, users
from provisioning.recovery.rules.sources import Remains, Source, source_for_parts
from provisioning.recovery.state import RecoverState, note
from provisioning.restores.clusters import start as start_cluster
from provisioning.runtime import hosts, members


class RecoverParams(Params):
    # The last recovery failed, and may have started members.
    resumes: bool = False


@step("recover_survey")
def survey(run: Run[RecoverState]) -> Outcome:
    """Has each host say what is left of its members."""
    state = run.state
    run.begin("survey", "Find out what is left of the members")

    def look(host: Host) -> None:
        for member in run.operation.deployment.members.filter(host=host):
            mongod = members.mongod_of(member)
            if member.part != cluster.ROUTERS and (mongod.has_files or mongod.process):
                state.with_files.append(str(member.pk))
                state.written_at[str(member.pk)] = _last_write(member)
            if not LastStart.kept_in(mongod.folder):
                state.unknown.append(str(member.pk))
            if not places.can_listen_on(member.address.rpartition(":")[0]):
                state.displaced.append(str(member.pk))

    return hosts.on_each_host(run, look) or Next(decide)


def _last_write(member: Member) -> datetime:
    """A member that has fallen behind goes on writing its journal, so it is asked first."""
    with suppress(PyMongoError, KeyError):
        hello = command(members.endpoint(member.deployment, member.address), {"hello": 1})
        return hello["lastWrite"]["lastWriteDate"].replace(tzinfo=UTC)
    return datetime.fromtimestamp(data_files.written_at(members.mongod_of(member)), UTC)


@step("recover_decide")
def decide(run: Run[RecoverState]) -> Outcome:
    deployment, state = run.operation.deployment, run.state
    rows = list(deployment.members.exclude(part=cluster.ROUTERS).select_related("host"))
    remains = [
        Remains(
            member.address,
            member.conf,
            has_files=str(member.pk) in state.with_files,
            written_at=state.written_at.get(str(member.pk)),
            is_known=str(member.pk) not in state.unknown,
            keeps_address=not (
                str(member.pk) in state.displaced or (member.host and member.host.written_off_at)
            ),
        )
        for member in rows
    ]
    seen = members.observe(deployment)
    if alive := [each.address for each in remains if not each.has_files and seen[each.address].answers]:
        return refused(
            f"{listed(alive)} still answers, from files elsewhere. Stop it, if it is to be replaced"
        )
    if (
        all(each.primary for each in seen.parts.values() or [seen])
        and not RecoverParams.of(run.operation).resumes
    ):
        return Done(reason="It has a primary, and was left as it is. Resync the members that lack files.")
    sets = cluster.in_order(member.part for member in rows)
    source = source_for_parts(
        {part: [each for each, row in zip(remains, rows, strict=True) if row.part == part] for part in sets},
        files.newest_in_store(run.operation.database)
        if state.with_files and deployment.topology != Topology.STANDALONE
        else None,
    )
    if isinstance(source, str):
        return refused(source)
    if source == Source.SURVIVORS:
        note(run, "It is back with the data of the members that still had files.")
        return Call([Task(create.install), *_start(deployment)], then=finish)
    if deployment.is_sharded:
        placing = [Task(places.choose_hosts), Task(clusters.stop_routers), Task(places.choose_addresses)]
        return Call([*placing, *clusters.plan(), Task(users.settle), Task(create.verify)], then=finish)
    seeding = [Task(places.choose_hosts), Task(places.choose_addresses), Task(files.choose_backup)]
    return Call([*seeding, Task(create.install), *_start(deployment)], then=finish)


def _start(deployment: Deployment) -> list[Task]:
    if deployment.is_sharded:
        starts = start_cluster(deployment, deployment.parts[:-1])
        return [*starts, Task(users.settle), Task(create.verify)]
    election = [Task(create.await_sync), Task(create.elect)] if deployment.replica_set else []
    starting = Task(create.start, create.StartState(keeps_addresses=True))
    return [starting, *election, Task(users.settle), Task(create.verify)]


@step("recover_finish")
def finish(run: Run[RecoverState]) -> Outcome:
    if wait := create.open_deployment(run):
        return wait
    deployment, said = run.operation.deployment, " ".join(run.state.notes)
    with run.fenced():
        deployment.members.update(should_run=True)
        if run.state.backup:
            files.stop_capture(run.operation.database)
        scheduled = BackupPolicy.objects.filter(pk=run.operation.database_id, every_hours__gt=0)
        scheduled.update(next_backup_at=timezone.now(), backup_due_at=timezone.now())
        for sandbox in deployment.databases.ready().sandboxes():
            record_event(sandbox, "sandbox.recovered", f"The server of {sandbox} was lost. {_for_teams(run)}")
    return Done(reason=said)


def _for_teams(run: Run[RecoverState]) -> str:
    """Returns the notes that concern a sandbox. The others can name its neighbours."""
    return " ".join(
        each for each in run.state.notes if each.startswith(("It is back", "It had", "Its address"))
    )


RECOVER = Workflow(
    OperationKind.RECOVER,
    RecoverParams,
    lambda database, params: [Task(survey, RecoverState())],
    stops_members=True,
    runs_on_clusters=True,
)
