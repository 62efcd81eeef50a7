"""The pre-flight checks that only a member's host can answer."""

from collections.abc import Sequence

from django.conf import settings

from controlplane.files import free_mb
from provisioning.domain import checks
from provisioning.domain.checks import Check, Result
from provisioning.domain.spec import Spec
from provisioning.domain.text import listed, sentence
from provisioning.drivers import collations, programs, trial
from provisioning.drivers.connections import Endpoint
from provisioning.drivers.mongod import Mongod
from provisioning.models import Deployment
from provisioning.runtime import hosts, members


def host_checks(deployment: Deployment, specs: Sequence[Spec]) -> list[Check]:
    missing = [spec.version for spec in specs if not hosts.is_installed(spec.version)]
    present = [spec for spec in specs if spec.version not in missing]
    binary = _binary(present, missing, deployment.is_sharded)
    if binary.result == Result.FAILED:
        trial_start = Check("trial_start", Result.DEFERRED, "It needs a program that runs.")
    else:
        trial_start = _trial_start(deployment, present, missing)
    return [binary, trial_start, disk()]


def disk() -> Check:
    return checks.disk(free_mb(settings.HOME.members), settings.MIN_FREE_DISK_MB)


def scratch_of(deployment: Deployment) -> Mongod:
    return Mongod(settings.HOME, f"trial-{deployment.pk}", members.member_user())


def _binary(specs: Sequence[Spec], missing: Sequence[str], needs_router: bool) -> Check:
    for spec in specs:
        if fault := programs.why_unrunnable(
            settings.HOME, spec.version, needs_router, **members.member_user().popen
        ):
            return Check("binary", Result.FAILED, f"{fault} Pick another version, or ask an operator.")
    if missing:
        detail = f"{listed(missing)} will be installed and checked before any member is stopped."
        return Check("binary", Result.DEFERRED, detail)
    return Check("binary", Result.PASSED, f"The host runs {listed([spec.version for spec in specs])}.")


def _trial_start(deployment: Deployment, specs: Sequence[Spec], missing: Sequence[str]) -> Check:
    address = deployment.members.filter(host=settings.HOST_ID)[0].host.address  # type: ignore[union-attr]
    seconds = min(trial.TRIAL_SECONDS, settings.MEMBER_DEADLINE_SECONDS)
    collated = _collations(deployment) if any(spec.version != deployment.version for spec in specs) else {}
    unreadable: list[str] = []

    def try_collations(server: Endpoint) -> None:
        for version, names in collated.items():
            unreadable.extend(() if collations.is_known_to(server, version) else names)

    for spec in specs:
        launch = members.launch(deployment, f"{address}:1", spec)
        if fault := trial.why_start_fails(scratch_of(deployment), launch, seconds, try_collations):
            detail = (
                f"{spec.version} does not start with this deployment's options: {sentence(fault)} "
                "An operator can change the options with a restart."
            )
            return Check("trial_start", Result.FAILED, detail)
        if unreadable:
            return checks.foreign_collations(spec.version, unreadable)
    if missing:
        return Check("trial_start", Result.DEFERRED, f"It follows the installation of {listed(missing)}.")
    return Check(
        "trial_start", Result.PASSED, "A server with the members' options started on an empty folder."
    )


def _collations(deployment: Deployment) -> dict[str, list[str]]:
    """Returns what uses a collation, by ICU version, since a trial start's empty folder has none.

    A set without a primary is skipped: the health check fails anyway.
    """
    found: dict[str, list[str]] = {}
    for own in members.observe(deployment).sets.values():
        in_use = collations.in_use(members.endpoint(deployment, own.primary.address)) if own.primary else {}
        for version, names in in_use.items():
            found[version] = sorted({*found.get(version, ()), *names})
    return found
