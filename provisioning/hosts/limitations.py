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
            f"{_named(unaddressed)} listens only on 127.0.0.1, so it gets no new databases while another "
            "host has a network address. Start `changeover up` there with --address."
        )
    on_loopback = Member.objects.filter(ON_LOOPBACK, host__isnull=False)
    if count := on_loopback.values("deployment").distinct().count():
        found.append(
            f"Listening only on 127.0.0.1: {counted(count, 'deployment')}. Other machines cannot reach such "
            "a deployment, and its members cannot move to other hosts. To fix that, stop the application's "
            "writes, clone the database, give the application the clone's connection string, and delete "
            "the original."
        )
    if at_home := [host for host in hosts if not (host.backup_store or host.written_off_at)]:
        found.append(
            f"Backups are kept on local disk on {_named(at_home)}. They are lost if their host is lost. "
            "Those on an agent's host cannot be downloaded or used for a point-in-time restore. Set "
            "CHANGEOVER_BACKUP_BUCKET on every host, run `changeover upload_backups` there while it is "
            "stopped, and start it again."
        )
    return found


def _named(hosts: list[Host]) -> str:
    return some([host.name for host in hosts], MOST_NAMES)
