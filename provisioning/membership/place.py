"""Give a new member a host, the program there, and its row."""

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from controlplane.refusals import Conflict
from provisioning.domain.cluster import ROUTERS
from provisioning.domain.placement import LOOPBACK, is_loopback
from provisioning.drivers import programs
from provisioning.drivers.mongod import free_port
from provisioning.engine.outcomes import Fail, Next, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.membership.rules.reconfig import LEARNER
from provisioning.membership.state import Reshaping, give_up
from provisioning.models import Deployment, Host
from provisioning.runtime import hosts, members, placement


@step(give_up, lambda run: hosts.INSTALL_DEADLINE_SECONDS)
def shape_place(run: Run) -> Outcome:
    """Nothing is reserved during the installation. If the room has gone by then, it chooses again."""
    shaping = Reshaping(run)
    if shaping.find_member(shaping.task.number):
        return shaping.proceed()
    if not (host := Host.objects.filter(pk=shaping.notes.get("host")).first()):
        try:
            host = _choose(shaping)
        except Conflict as refusal:
            return shaping.give_up(str(refusal))
        shaping.notes["host"] = host.pk
    if host.queue != run.operation.queue:
        return Next("shape_place", host.queue)
    version = shaping.deployment.version
    if outcome := hosts.install(run, version):
        return shaping.give_up(outcome.reason) if isinstance(outcome, Fail) else outcome
    is_router = shaping.part == ROUTERS
    if fault := programs.why_unrunnable(settings.HOME, version, is_router, **members.member_user().popen):
        return shaping.give_up(fault)
    try:
        enrol(shaping, host)
    except Conflict:
        del shaping.notes["host"]
    return Wait("the new member is getting a host", 0)


def _choose(shaping: Reshaping, only: Host | None = None) -> Host:
    operation, seat = shaping.run.operation, shaping.task.seat
    assert seat
    return placement.beside(shaping.deployment, [seat], operation.params.get("number"), only, shaping.part)[0]


def free_address(deployment: Deployment, host: Host) -> str:
    """A set on loopback stays there, also once its host has an address."""
    ip = LOOPBACK if is_loopback(deployment.members.all()[0].address) else host.address
    return free_port(ip, set(host.members.values_list("address", flat=True)))


@transaction.atomic
def enrol(shaping: Reshaping, host: Host) -> None:
    deployment, task = shaping.deployment, shaping.task
    assert task.seat
    # In the order in which requests take these locks.
    Deployment.locked(deployment.pk)
    with shaping.run.fenced():
        placement.lock()
        deployment.members.create(
            number=task.number,
            host=_choose(shaping, only=host),
            address=free_address(deployment, host),
            part=shaping.part,
            config=(task.seat if task.seat.arbiter or shaping.part == ROUTERS else LEARNER).to_mongo(),
            **deployment.member_fields,
            should_run=True,
            planned_restart_at=timezone.now(),
        )
