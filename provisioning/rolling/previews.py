"""Previews a version change: its checks, steps and expected time. It only installs binaries."""

from dataclasses import dataclass, field

from controlplane.pool import MEMBERS, take_slot
from controlplane.refusals import Refusal
from provisioning.catalogue import plans
from provisioning.domain.checks import COPY_OFFER, COPY_TITLES, TITLES, Check, Result, first_failure
from provisioning.domain.findings import ACCEPTABLE, Finding, check_from_json, combined, findings_of
from provisioning.domain.route import Hop, final_fcv, lost_downgrades
from provisioning.domain.text import listed
from provisioning.domain.versions import Series
from provisioning.drivers.trial import TRIAL_SECONDS
from provisioning.models import Backup, Channel, Deployment, Host, Version
from provisioning.rolling import copy_checks, outlines, services
from provisioning.rolling.params import ChangeVersionParams, Method
from provisioning.rolling.plans import fcv_of, is_downgrade, plan_roll
from provisioning.rolling.rules import forecast
from provisioning.rolling.rules.forecast import PlannedStep
from provisioning.runtime import host_checks, hosts, members, readiness
from provisioning.runtime.host_rpc import call_host

HOST_ANSWER_SECONDS = TRIAL_SECONDS + 10


@dataclass(frozen=True)
class Preview:
    from_version: str
    version: str
    fcv: str
    checks: list[Check]
    hops: list[Hop] = field(default_factory=list)
    steps: list[PlannedStep] = field(default_factory=list)
    leaves_withdrawn: bool = False
    method: Method = Method.ROLLING

    @property
    def offers_copy(self) -> bool:
        return any(COPY_OFFER in check.detail for check in self.checks)

    @property
    def ok(self) -> bool:
        return all(check.result in (Result.PASSED, Result.WARNING) for check in self.checks)

    @property
    def is_blocked(self) -> bool:
        """Whether a check has failed that cannot be accepted."""
        return first_failure(check for check in self.checks if check.name not in ACCEPTABLE) is not None

    @property
    def is_pending(self) -> bool:
        """Whether a check has yet to run, and asking again will finish it."""
        return not self.is_blocked and any(check.result == Result.DEFERRED for check in self.checks)

    @property
    def findings(self) -> list[Finding]:
        return findings_of(self.checks)

    @property
    def expected_seconds(self) -> int:
        return round(sum(step.seconds for step in self.steps))

    @property
    def fcv_after(self) -> str:
        is_copied = self.hops and self.method == Method.COPY
        return str(Series.of(self.version)) if is_copied else final_fcv(self.fcv, self.hops)

    @property
    def no_return_to(self) -> list[str]:
        return lost_downgrades(self.fcv, self.hops)

    @property
    def irreversible(self) -> bool:
        return bool(self.no_return_to)

    @property
    def undo(self) -> str:
        if not self.hops:
            return ""
        if self.method == Method.COPY:
            back = f"another change by copy takes you back to {self.from_version}, with every write"
            if self.leaves_withdrawn:
                back = f"you cannot go back, as {self.from_version} is withdrawn"
            return f"Until the switch, a cancel changes nothing. Afterwards {back}."
        if self.irreversible:
            lost = listed(self.no_return_to, "or")
            return f"You cannot return to {lost} afterwards. The FCV rises to {self.fcv_after}."
        if self.leaves_withdrawn:
            return f"Cancel rolls back. Afterwards you cannot go back, as {self.from_version} is withdrawn."
        way_back = f"Cancel rolls back, and afterwards you can go back to {self.from_version}"
        newer = Series.of(self.version) > Series.of(self.from_version)
        return f"{way_back} until you finalize." if newer else f"{way_back}."


def preview_change(
    deployment: Deployment,
    version: str,
    accept_irreversible: bool = False,
    backup: bool = True,
    accept_incompatible: bool = False,
    method: str = Method.ROLLING,
    await_cut_over: bool = False,
) -> Preview:
    services.require_method(deployment, method, await_cut_over)
    method = Method(method)
    target = services.target_version(version)
    readiness.require_changeable(deployment)
    plans.require_channel_for_change(deployment, target)
    services.refuse_conflicting_change(deployment, target)
    take_slot(deployment.team_id, MEMBERS)
    seen = members.observe(deployment, thorough=True)
    about = (deployment.version, target, fcv_of(deployment, seen))
    try:
        plan = plan_roll(
            deployment,
            ChangeVersionParams(target, deployment.version, accept_irreversible, method=method),
            seen,
        )
    except Refusal as refusal:
        return Preview(*about, [Check("path", Result.FAILED, str(refusal))], method=method)
    versions = [hop.version for hop in plan.hops]
    missing = [version for version in versions if not hosts.is_installed(version)]
    by_copy = method == Method.COPY
    if by_copy:
        size = copy_checks.data_bytes(deployment, seen)
        steps = forecast.by_copy(target, missing, size, _backup_seconds(deployment))
    else:
        backup_seconds, descends = (
            _backup_seconds(deployment) if backup else None,
            is_downgrade(deployment, target),
        )
        steps = forecast.forecast(
            seen, plan.hops, missing, outlines.pace_of(deployment), backup_seconds, descends
        )
    found = [
        check
        for host in hosts.hosts_of(deployment)
        for check in _checks_on_host(host, deployment, versions, by_copy)
    ]
    withdrawn = Version.objects.filter(version=deployment.version, channel=Channel.WITHDRAWN).exists()
    checks = _one_of_each([*plan.checks, *found], accept_incompatible)
    return Preview(*about, checks, plan.hops, steps, withdrawn, method)


def _checks_on_host(host: Host, deployment: Deployment, versions: list[str], by_copy: bool) -> list[Check]:
    # Only when set, since an agent of the last release takes no such argument.
    how = [True] if by_copy else []
    answer = call_host(
        host, "provisioning.tasks.check_host", str(deployment.pk), versions, *how, seconds=HOST_ANSWER_SECONDS
    )
    if answer is None:
        detail = "The host did not answer in time. Check again."
        return [Check(name, Result.DEFERRED, detail) for name in host_checks.NAMES]
    return [check_from_json(check) for check in answer]


def _one_of_each(checks: list[Check], accepted: bool) -> list[Check]:
    alike = ([check for check in checks if check.name == name] for name in TITLES | COPY_TITLES)
    return [combined(answers, accepted) for answers in alike if answers]


def _backup_seconds(deployment: Deployment) -> float:
    last = Backup.objects.good().filter(database__deployment=deployment).first()
    lines = last.operation.steps.filter(name__in=["flush", "copy", "dump", "store"]) if last else ()
    return round(sum(line.seconds for line in lines), 1) or forecast.BACKUP_SECONDS
