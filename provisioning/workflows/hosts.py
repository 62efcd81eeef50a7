"""Work that a step does once on each of a deployment's hosts."""

from collections.abc import Callable

from django.conf import settings

from provisioning.drivers import programs
from provisioning.drivers.programs import Release
from provisioning.engine.outcomes import Fail, Next, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.models import Deployment, Host, Version

INSTALL_DEADLINE_SECONDS = 3600


def hosts_of(deployment: Deployment) -> list[Host]:
    return list(Host.objects.filter(members__deployment=deployment).distinct().order_by("pk"))


def first_queue(deployment: Deployment) -> str:
    """Of its first member's host. A deleted deployment has none, and any host will do."""
    first = deployment.members.select_related("host").first()
    return (first.host if first and first.host else Host.objects.order_by("pk")[0]).queue


def on_each_host(run: Run, work: Callable[[Host], Outcome | None]) -> Outcome | None:
    """Moves the present step from host to host. None once `work` has answered None on all of them."""
    done = run.memory.setdefault("hosts_done", {}).setdefault(run.operation.step, [])
    for host in hosts_of(run.operation.deployment):
        if host.pk in done:
            continue
        if host.queue != run.operation.queue:
            return Next(run.operation.step, host.queue)
        if outcome := work(host):
            return outcome
        done.append(host.pk)
    return None


def release_of(version: str) -> Release:
    row = Version.objects.get(version=version)
    return Release(row.version, row.source, row.url, row.sha256, row.folder)


def is_installed(version: str) -> bool:
    return programs.is_installed(settings.HOME, release_of(version))


def install(run: Run, version: str) -> Wait | Fail | None:
    """None once the version is installed on this host."""
    if is_installed(version) and not (run.line and run.line.name == "install"):
        return None
    installation = programs.install(settings.HOME, release_of(version))
    if installation.error:
        return Fail(installation.error)
    if installation.done:
        if run.line and run.line.title.endswith(f" {version}"):
            run.end()
        return None
    run.begin("install", f"Install MongoDB {version}")
    return Wait(installation.progress.rstrip("."), 0.25)
