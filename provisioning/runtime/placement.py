"""The hosts' room, as SQL has it. Whoever uses some takes `lock` first, in the same transaction."""

from collections import Counter
from collections.abc import Iterable, Sequence

from django.db.models import Q, QuerySet, Sum

from controlplane import sql_locks
from controlplane.refusals import Conflict
from provisioning.domain import placement, tls
from provisioning.domain.host_fields import MAX_CAPACITY_MB
from provisioning.domain.layout import MemberConfig
from provisioning.domain.placement import LOOPBACK_PREFIX, Placed, Site, is_loopback
from provisioning.domain.text import counted
from provisioning.models import Deployment, DeploymentState, Host, Member
from provisioning.runtime import certificates

LOCK_NUMBER = 0x686F737473
ON_LOOPBACK = Q(address__startswith=LOOPBACK_PREFIX)


def lock() -> None:
    sql_locks.take(LOCK_NUMBER)


def used_mb(hosts: Iterable[Host]) -> Counter[str]:
    """By host. The members of a deployment that could not be created are stopped for good."""
    members = Member.objects.filter(host__in=hosts).exclude(deployment__state=DeploymentState.FAILED)
    return Counter(dict(members.order_by().values_list("host").annotate(Sum("deployment__memory_mb"))))


def open_hosts() -> QuerySet[Host]:
    """For a new deployment. A host on loopback is left out once another has an address."""
    has_addressed = Host.objects.filter(~ON_LOOPBACK, draining_since=None).exists()
    return _open().exclude(ON_LOOPBACK) if has_addressed else _open()


def _open() -> QuerySet[Host]:
    return Host.objects.exclude(pk__in=Host.objects.closed())


def largest_room_mb() -> int:
    """For a member that is to be moved. Negative if no host takes any."""
    hosts = list(_open().exclude(ON_LOOPBACK))
    used = used_mb(hosts)
    rooms = (MAX_CAPACITY_MB if h.capacity_mb is None else h.capacity_mb - used[h.pk] for h in hosts)
    return max(rooms, default=-1)


def choose(
    hosts: Iterable[Host], memory_mb: int, confs: Sequence[MemberConfig], present: Sequence[Member] = ()
) -> list[Host]:
    by_id = {host.pk: host for host in hosts}
    used = used_mb(by_id.values())
    sites = [Site(host.pk, host.zone, host.capacity_mb, used[host.pk]) for host in by_id.values()]
    placed = [Placed(m.host.pk, m.host.zone, bool(m.conf.votes)) for m in present if m.host]
    if (chosen := placement.place(sites, memory_mb, [bool(conf.votes) for conf in confs], placed)) is None:
        needs = f"{counted(len(confs), 'member')} of {memory_mb:,} MB"
        raise Conflict(
            "no_capacity",
            f"The hosts that take new members have no room for {needs}. Ask an operator to make room.",
        )
    return [by_id[pk] for pk in chosen]


def beside(
    deployment: Deployment,
    confs: Sequence[MemberConfig],
    leaving: int | None = None,
    only: Host | None = None,
    part: str = "",
) -> list[Host]:
    """Hosts for further members of a deployment. `leaving` is the number of one that they replace."""
    present = list(deployment.members.select_related("host"))
    hosts = _open().filter(Q(pk=present[0].host_id) if is_loopback(present[0].address) else ~ON_LOOPBACK)
    if tls.is_spoken(deployment.tls) and not certificates.needs_bundle(deployment):
        # Its connection string names no authority, so its applications trust only the public ones.
        trusted = certificates.publicly_trusted()
        if not (hosts := hosts.filter(pk__in=[h.pk for h in hosts if (h.pk, h.address) in trusted])):
            cause = "No host that takes new members has a publicly trusted certificate, which it needs."
            raise Conflict("no_capacity", f"{cause} Ask an operator to install one.")
    staying = [member for member in present if member.number != leaving and member.part == part]
    return choose(hosts.filter(pk=only.pk) if only else hosts, deployment.memory_mb, confs, staying)


def require_room_to_grow(deployment: Deployment, memory_mb: int) -> None:
    """Call it in the transaction that stores the deployment's new `memory_mb`, before storing it."""
    lock()
    growth = memory_mb - Deployment.objects.values_list("memory_mb", flat=True).get(pk=deployment.pk)
    if growth <= 0:
        return
    here = Counter(deployment.members.values_list("host", flat=True))
    limited = list(Host.objects.filter(members__deployment=deployment).exclude(capacity_mb=None).distinct())
    used = used_mb(limited)
    for host in limited:
        if (lacking := used[host.pk] + growth * here[host.pk] - (host.capacity_mb or 0)) > 0:
            raise Conflict(
                "no_capacity",
                f"The host at {host.address} lacks {lacking:,} MB for members of {memory_mb:,} MB. "
                "Ask an operator to make room.",
            )


def hosts_for(memory_mb: int, confs: Sequence[MemberConfig]) -> list[Host]:
    """One for each seat. Call it in the transaction that stores the members: others wait for its end."""
    lock()
    if not Host.objects.exists():
        raise Conflict("no_host", "No host has joined yet. Run `changeover up`.")
    return choose(open_hosts(), memory_mb, confs)
