"""Chooses a host for a new member, installs the binary there, and creates the member's row."""

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from controlplane.refusals import Conflict
from provisioning.domain.cluster import ROUTERS
from provisioning.domain.placement import LOOPBACK, is_loopback
from provisioning.drivers import programs
from provisioning.drivers.mongod import free_port
from provisioning.engine.outcomes import Done, Fail, OnHost, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.membership.params import MoveParams
from provisioning.membership.rules.reconfig import SYNCING_CONFIG
from provisioning.membership.state import (
    Change,
    MemberTask,
    give_up,
    its_host_if_reachable,
)
from provisioning.models import Deployment, Host, OperationKind
from provisioning.runtime import hosts, members, placement


@step("shape_place", on=its_host_if_reachable, deadline=hosts.install_deadline, overdue=give_up)
def place(run: Run[MemberTask]) -> Outcome:
    """Chooses a host and installs there. Nothing is reserved, so it chooses again if the host fills up."""
    change = Change(run)
    if change.find_member():
        return Done()
    if not (host := Host.objects.filter(pk=change.task.host, written_off_at=None).first()):
        try:
            host = _choose_host(change)
        except Conflict as refusal:
            return change.give_up(str(refusal))
        change.task.host = host.pk
    if host.queue != run.operation.queue:
        return OnHost(host.queue)
    version = change.deployment.version
    if outcome := hosts.install(run, version):
        return change.give_up(outcome.reason) if isinstance(outcome, Fail) else outcome
    is_router = change.state.part == ROUTERS
    if fault := programs.why_unrunnable(settings.HOME, version, is_router, **members.member_user().popen):
        return change.give_up(fault)
    try:
        create_member(change, host)
    except Conflict:
        change.task.host = ""
    return Wait("the new member is getting a host", 0)


def _choose_host(change: Change, only: Host | None = None) -> Host:
    operation, conf = change.run.operation, change.task.conf
    assert conf
    leaving = MoveParams.of(operation).number if operation.kind == OperationKind.MOVE_MEMBER else None
    return placement.hosts_for_added_members(change.deployment, [conf], leaving, only, change.state.part)[0]


def free_address(deployment: Deployment, host: Host) -> str:
    """Finds an address for a new member. A set on loopback stays there, also once its host has an address."""
    ip = LOOPBACK if is_loopback(deployment.members.all()[0].address) else host.address
    return free_port(ip, set(host.members.values_list("address", flat=True)))


@transaction.atomic
def create_member(change: Change, host: Host) -> None:
    deployment, task = change.deployment, change.task
    assert task.conf
    # Lock in the same order as requests do, to avoid a deadlock.
    Deployment.locked(deployment.pk)
    with change.run.fenced():
        placement.lock()
        deployment.members.create(
            number=task.number,
            host=_choose_host(change, only=host),
            address=free_address(deployment, host),
            part=change.state.part,
            config=(
                task.conf if task.conf.arbiter or change.state.part == ROUTERS else SYNCING_CONFIG
            ).to_mongo(),
            **deployment.member_fields,
            should_run=True,
            planned_restart_at=timezone.now(),
        )
