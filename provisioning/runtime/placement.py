"""Places members by the hosts' free memory. Take `lock` first, in the transaction that uses the memory."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime

from django.db.models import Exists, Q, QuerySet, Sum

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
    """Returns the members' memory by host. Members of a failed deployment never run, and do not count."""
    members = Member.objects.filter(host__in=hosts).exclude(deployment__state=DeploymentState.FAILED)
    return Counter(dict(members.order_by().values_list("host").annotate(Sum("deployment__memory_mb"))))


def open_hosts(silent_before: datetime | None = None) -> QuerySet[Host]:
    """Returns the hosts for a new deployment. One on 127.0.0.1 is left out once another has an address."""
    addressed = Host.objects.filter(~ON_LOOPBACK, draining_since=None)
    return _open(silent_before).filter(~ON_LOOPBACK | ~Exists(addressed))


def _open(silent_before: datetime | None = None) -> QuerySet[Host]:
    return Host.objects.exclude(pk__in=Host.objects.closed(silent_before))


def largest_room_mb() -> int:
    """Returns the most free memory of any host that a member can move to. Negative if there is none."""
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


def hosts_for_added_members(
    deployment: Deployment,
    confs: Sequence[MemberConfig],
    leaving: int | None = None,
    only: Host | None = None,
    part: str = "",
) -> list[Host]:
    """Chooses hosts for a deployment's new members. `leaving` is the number of a member that they replace."""
    present = list(deployment.members.select_related("host"))
    hosts = _open().filter(Q(pk=present[0].host_id) if is_loopback(present[0].address) else ~ON_LOOPBACK)
    if tls.connects_with_tls(deployment.tls) and not certificates.needs_bundle(deployment):
        # Its connection string names no CA file, so its applications trust only public CAs.
        trusted = certificates.publicly_trusted()
        if not (hosts := hosts.filter(pk__in=[h.pk for h in hosts if (h.pk, h.address) in trusted])):
            cause = "No host that takes new members has the publicly trusted certificate that is needed."
            raise Conflict("no_capacity", f"{cause} Ask an operator to install one.")
    staying = [member for member in present if member.number != leaving and member.part == part]
    return choose(hosts.filter(pk=only.pk) if only else hosts, deployment.memory_mb, confs, staying)


def require_room_to_grow(deployment: Deployment, memory_mb: int) -> None:
    """Refuses if a host lacks the memory. Call it before storing the new `memory_mb`, in that transaction."""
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
    """Chooses a host for each member. Call it in the transaction that stores them: it takes `lock`."""
    lock()
    if not Host.objects.exists():
        raise Conflict("no_host", "No host has joined yet. Run `changeover up`.")
    return choose(open_hosts(), memory_mb, confs)
