"""The pre-flight checks that only a member's host can answer."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

from django.conf import settings

from controlplane.files import free_mb
from provisioning.domain import checks
from provisioning.domain.checks import Check, Result
from provisioning.domain.observation import Observation
from provisioning.domain.spec import Spec
from provisioning.domain.text import listed, sentence
from provisioning.drivers import collations, data_files, programs, trial
from provisioning.drivers.connections import Endpoint
from provisioning.drivers.mongod import Mongod
from provisioning.models import Deployment
from provisioning.runtime import compatibility, hosts, members

NAMES = ("binary", "trial_start", "disk", "drivers", "features")


def host_checks(deployment: Deployment, specs: Sequence[Spec], by_copy: bool = False) -> list[Check]:
    """Runs this host's checks, and starts installing a version that they need."""
    seen, room = (
        cache(partial(members.observe, deployment)),
        _room_for_copy(deployment) if by_copy else disk(),
    )
    with ThreadPoolExecutor(1) as pool:
        # Beside the trial start, which takes longer, so that they add nothing to a change's time.
        applications = pool.submit(compatibility.prepare(deployment, specs[-1].version, seen))
        binary = _installation(specs, room) or _binary(specs, deployment.is_sharded)
        if binary.result == Result.PASSED:
            trial_start = _trial_start(deployment, specs, seen, by_copy)
        else:
            trial_start = Check(
                "trial_start", Result.DEFERRED, "This check needs an installed binary that runs."
            )
        return [binary, trial_start, room, *applications.result()]


def disk() -> Check:
    return checks.disk(free_mb(settings.HOME.members), settings.MIN_FREE_DISK_MB)


def _room_for_copy(deployment: Deployment) -> Check:
    here = deployment.members.filter(host=settings.HOST_ID)
    copy_mb = sum(data_files.size_of(members.mongod_of(member)) for member in here) / 2**20
    return checks.disk(free_mb(settings.HOME.members), settings.MIN_FREE_DISK_MB + copy_mb, "a second copy")


def scratch_of(deployment: Deployment) -> Mongod:
    return Mongod(settings.HOME, f"trial-{deployment.pk}", members.member_user())


def _installation(specs: Sequence[Spec], room: Check) -> Check | None:
    """Starts or follows the installation of the first missing version. Returns None if all are there."""
    for spec in specs:
        if hosts.is_installed(spec.version):
            continue
        if room.result == Result.FAILED:
            return Check("binary", Result.DEFERRED, f"{spec.version} is installed once the disk has room.")
        installation = programs.install(settings.HOME, hosts.release_of(spec.version))
        if installation.error:
            return Check("binary", Result.FAILED, installation.error)
        if not installation.done:
            return Check("binary", Result.DEFERRED, installation.progress)
    return None


def _binary(specs: Sequence[Spec], needs_router: bool) -> Check:
    for spec in specs:
        if fault := programs.why_unrunnable(
            settings.HOME, spec.version, needs_router, **members.member_user().popen
        ):
            return Check("binary", Result.FAILED, f"{fault} Pick another version, or ask an operator.")
    return Check("binary", Result.PASSED, f"The host runs {listed([spec.version for spec in specs])}.")


def _trial_start(
    deployment: Deployment, specs: Sequence[Spec], seen: Callable[[], Observation], by_copy: bool
) -> Check:
    address = deployment.members.filter(host=settings.HOST_ID)[0].host.address  # type: ignore[union-attr]
    seconds = min(trial.TRIAL_SECONDS, settings.MEMBER_DEADLINE_SECONDS)
    is_new_build = any(spec.version != deployment.version for spec in specs)
    collated = _collations(deployment, seen()) if is_new_build and not by_copy else {}
    unreadable: list[str] = []

    def try_collations(server: Endpoint) -> None:
        for version, names in collated.items():
            unreadable.extend(() if collations.is_known_to(server, version) else names)

    for spec in specs:
        launch = members.launch(deployment, f"{address}:1", spec)
        if not collated and trial.has_passed_lately(settings.HOME, launch):
            continue
        if fault := trial.why_start_fails(scratch_of(deployment), launch, seconds, try_collations):
            detail = (
                f"{spec.version} does not start with this deployment's options: {sentence(fault)} "
                "An operator can change the options with a restart."
            )
            return Check("trial_start", Result.FAILED, detail)
        if unreadable:
            return checks.foreign_collations(spec.version, unreadable, deployment.can_change_by_copy)
        trial.record_pass(settings.HOME, launch)
    return Check("trial_start", Result.PASSED, "A test mongod started with the members' options.")


def _collations(deployment: Deployment, seen: Observation) -> dict[str, list[str]]:
    """Returns what uses a collation, by ICU version, since a trial start's empty folder has none.

    A set without a primary is skipped: the health check fails anyway.
    """
    found: dict[str, list[str]] = {}
    for own in seen.sets.values():
        in_use = collations.in_use(members.endpoint(deployment, own.primary.address)) if own.primary else {}
        for version, names in in_use.items():
            found[version] = sorted({*found.get(version, ()), *names})
    return found
