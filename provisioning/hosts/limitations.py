"""Lists the features that do not work across several hosts, each with its remedy."""

from provisioning.domain.placement import is_loopback
from provisioning.domain.text import counted, some
from provisioning.models import Host, Member
from provisioning.runtime.placement import ON_LOOPBACK

MOST_NAMES = 3


def limits() -> list[str]:
    hosts = list(Host.objects.order_by("name"))
    if len(hosts) < 2:
        return []
    found = []
    if unaddressed := [host for host in hosts if is_loopback(host.address)]:
        found.append(
            f"{_named(unaddressed)} has only a loopback address, so it gets no new databases while another "
            "host has a real one. Start `changeover up` there with --address."
        )
    on_loopback = Member.objects.filter(ON_LOOPBACK, host__isnull=False)
    if count := on_loopback.values("deployment").distinct().count():
        found.append(
            f"Addressed on loopback: {counted(count, 'deployment')}. Only its own machine reaches one, "
            "and its members cannot spread or move to other hosts. Stop the application's writes, clone "
            "the database, give the application the clone's connection string, and delete the original."
        )
    if at_home := [host for host in hosts if not (host.backup_store or host.written_off_at)]:
        found.append(
            f"Backups are kept in the homes of {_named(at_home)}. Each is lost with its host, and one on an "
            "agent cannot be downloaded or restored to a point in time. Set CHANGEOVER_BACKUP_BUCKET on "
            "every host, run `changeover upload_backups` there while it is stopped, and start it again."
        )
    return found


def _named(hosts: list[Host]) -> str:
    return some([host.name for host in hosts], MOST_NAMES)
