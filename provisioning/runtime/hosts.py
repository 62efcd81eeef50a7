"""Routes steps to a deployment's hosts, and installs MongoDB versions there."""

from collections.abc import Callable

from django.conf import settings
from django.db.models import OuterRef, QuerySet, Subquery

from controlplane.times.moments import shown
from provisioning.drivers import programs
from provisioning.drivers.programs import Release
from provisioning.engine.outcomes import ANY_HOST, Fail, OnHost, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.models import Deployment, Host, Member, Source, Version
from provisioning.models.catalogue import FeedRelease

INSTALL_DEADLINE_SECONDS = 3600


def hosts_of(deployment: Deployment) -> list[Host]:
    """Returns a deployment's hosts, except decommissioned ones."""
    living = Host.objects.filter(members__deployment=deployment, written_off_at=None)
    return list(living.distinct().order_by("pk"))


def own_queue() -> str:
    return Host(pk=settings.HOST_ID).queue


def _reachable_members() -> QuerySet[Member]:
    return Member.objects.filter(host__isnull=False).exclude(host__in=Host.objects.away())


def first_queue(deployment: Deployment, part: str = "") -> str:
    """Returns the queue of the first member's host that is not silent, or else the control plane's queue."""
    own = _reachable_members().filter(deployment=deployment)
    first = (own.filter(part=part) if part else own).values_list("host", flat=True).first()
    return Host(pk=first).queue if first else ANY_HOST


def first_host(run: Run) -> str:
    return first_queue(run.operation.deployment)


def install_deadline(run: Run) -> float:
    return INSTALL_DEADLINE_SECONDS


def deployments_coordinated_here() -> QuerySet[Deployment]:
    """Returns the deployments whose `first_queue` is this host's."""
    first = _reachable_members().filter(deployment=OuterRef("pk")).values("host")[:1]
    here = Deployment.objects.filter(pk__in=Member.objects.filter(host=settings.HOST_ID).values("deployment"))
    return here.alias(first_host=Subquery(first)).filter(first_host=settings.HOST_ID)


def members_on_silent_hosts(deployment: Deployment) -> list[str]:
    """Returns the addresses of members on silent hosts. They may serve, but their files are unreachable."""
    return list(deployment.members.filter(host__in=Host.objects.away()).values_list("address", flat=True))


def away_queues() -> list[str]:
    return [host.queue for host in Host.objects.away()]


def served_queues() -> list[str]:
    """Returns the queues that have a worker, so not those of silent or removed hosts."""
    return [ANY_HOST, *(host.queue for host in Host.objects.all() if not host.is_away)]


def why_unreachable(host: Host) -> str:
    """Tells customers that a host is dead or silent, as a part of a sentence."""
    if host.written_off_at:
        return f"the host at {host.address} is decommissioned, and its members are not replaced yet"
    assert host.seen_at
    return f"the host at {host.address} has been silent since {shown(host.seen_at)}"


def on_each_host(run: Run, work: Callable[[Host], Outcome | None], last: str | None = None) -> Outcome | None:
    """Runs `work` on each host in turn. Returns None once it has returned None on all of them."""
    done = run.memory.task.hosts_done.setdefault(run.operation.step, [])
    for host in sorted(hosts_of(run.operation.deployment), key=lambda host: host.pk == last):
        if host.pk in done:
            continue
        if host.queue != run.operation.queue:
            return OnHost(host.queue)
        if outcome := work(host):
            return outcome
        done.append(host.pk)
    return None


def release_of(version: str) -> Release:
    """Returns what this host installs for a version."""
    row = Version.objects.get(version=version)
    if row.source == Source.OFFICIAL and (
        build := FeedRelease.builds_of(version).get(programs.this_system())
    ):
        return Release(row.version, row.source, build["url"], build["sha256"])
    return Release(row.version, row.source, row.url, row.sha256, row.folder)


def is_installed(version: str) -> bool:
    return programs.is_installed(settings.HOME, release_of(version))


def install(run: Run, version: str) -> Wait | Fail | None:
    """Installs a version on this host. Returns None once it is installed."""
    try:
        release = release_of(version)
    except Version.DoesNotExist:
        return Fail(f"MongoDB {version} was deleted from the catalogue just as it was asked for.")
    if programs.is_installed(settings.HOME, release) and not (run.line and run.line.name == "install"):
        return None
    installation = programs.install(settings.HOME, release)
    if installation.error:
        return Fail(installation.error)
    if installation.done:
        if run.line and run.line.title.endswith(f" {version}"):
            run.end()
        return None
    run.begin("install", f"Install MongoDB {version}")
    return Wait(installation.progress.rstrip("."), 0.25)
