"""Gives each lost member a host and an address: its own, wherever that can be had."""

import errno
import socket

from controlplane.refusals import Conflict
from provisioning.databases import create
from provisioning.engine.outcomes import Done, Fail, Outcome
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.models import Host, Member
from provisioning.recovery.state import RecoverState, note
from provisioning.runtime import hosts, members, placement, processes

STRING_CHANGED = "Its address has changed, and so has its connection string, unless that is an SRV string."


def can_listen_on(name: str) -> bool:
    """Returns whether this machine has the IP address, or the one that the DNS name leads to."""
    try:
        socket.create_server((name, 0)).close()
    except OSError:
        return False
    return True


def _is_taken(address: str) -> bool:
    name, _, port = address.rpartition(":")
    try:
        socket.create_server((name, int(port))).close()
    except OSError as error:
        return error.errno == errno.EADDRINUSE
    return False


@step("recover_choose_hosts")
def choose_hosts(run: Run) -> Outcome:
    """Moves the rows of the members on decommissioned hosts to hosts in service."""
    deployment = run.operation.deployment
    try:
        with run.fenced():
            placement.lock()
            rows = list(deployment.members.select_related("host"))
            homeless = [member for member in rows if member.host and member.host.written_off_at]
            present = [member for member in rows if member not in homeless]
            confs = [member.conf for member in homeless]
            chosen = (
                placement.choose(placement.open_hosts(), deployment.memory_mb, confs, present)
                if confs
                else []
            )
            for member, host in zip(homeless, chosen, strict=True):
                Member.objects.filter(pk=member.pk).update(host=host, certificate=None)
            deployment.members.update(should_run=False)
    except Conflict as conflict:
        return Fail(str(conflict))
    return Done()


@step("recover_choose_addresses")
def choose_addresses(run: Run) -> Outcome:
    deployment, state = run.operation.deployment, run.enclosing(RecoverState)

    def prepare(host: Host) -> Outcome | None:
        for member in deployment.members.filter(host=host):
            if str(member.pk) in state.with_files and (wait := _empty_arbiter(member)):
                return wait
            if not (member.address and can_listen_on(member.address.rpartition(":")[0])):
                _readdress(run, member, host)
            elif _is_taken(member.address):
                return Fail(
                    f"Another process is using the port of {member}. Find it with `ss -ltnp`, and move it."
                )
        return None

    return hosts.on_each_host(run, prepare) or Done()


def _empty_arbiter(member: Member) -> Outcome | None:
    """Sets aside the files of an arbiter. They hold no data, and would keep it in the lost set."""
    assert member.conf.arbiter
    with (mongod := members.mongod_of(member)).lock():
        if not (wait := processes.kill(member)) and mongod.has_files:
            mongod.set_data_aside()
    return wait


def _readdress(run: Run, member: Member, host: Host) -> None:
    same_port = f"{host.address}:{member.address.rpartition(':')[2]}"
    is_free = (
        member.address and not host.members.filter(address=same_port).exists() and not _is_taken(same_port)
    )
    address = same_port if is_free else create.free_address(host)
    with run.fenced():
        Member.objects.filter(pk=member.pk).update(address=address)
        note(run, STRING_CHANGED)
