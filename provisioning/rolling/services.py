"""Requests rolls. An impossible one is refused before an operation exists."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from django.db import transaction

from controlplane.accounts import access
from controlplane.pool import MEMBERS, take_slot
from controlplane.refusals import Conflict, Refusal
from controlplane.text import bare
from provisioning.catalogue import plans, versions
from provisioning.domain.checks import TRANSIENT_CHECKS, first_failure
from provisioning.domain.options import checked_options
from provisioning.domain.versions import Series, tidy
from provisioning.engine.workflows import P, Params, Workflow
from provisioning.models import Database, Deployment, Operation, OperationKind
from provisioning.rolling.params import (
    ChangeVersionParams,
    FinalizeParams,
    Method,
    RestartParams,
    StepDownParams,
)
from provisioning.rolling.plans import hops_and_path_check, plan_roll
from provisioning.rolling.workflows import CHANGE_VERSION, FINALIZE_VERSION, RESTART, STEP_DOWN
from provisioning.runtime import members, operations
from provisioning.runtime.operations import Requester
from provisioning.runtime.readiness import database_of


def change_version(
    by: Requester,
    deployment: Deployment,
    version: str,
    accept_irreversible: bool = False,
    backup: bool = True,
    accept_incompatible: bool = False,
    method: str = Method.ROLLING,
    await_cut_over: bool = False,
) -> Operation:
    require_method(deployment, method, await_cut_over)
    target = target_version(version)
    plans.require_channel_for_change(deployment, target)
    refuse_conflicting_change(deployment, target)
    how: dict[str, Any] = {"method": Method(method), "await_cut_over": await_cut_over}
    params = ChangeVersionParams(
        target, deployment.version, accept_irreversible, backup, accept_incompatible, **how
    )
    return request(by, deployment, CHANGE_VERSION, _change_title(database_of(deployment), params), params)


def require_method(deployment: Deployment, method: str, await_cut_over: bool) -> None:
    if method != Method.COPY:
        if await_cut_over:
            raise Refusal(
                "invalid", "Only a change by copy has a cutover to wait for.", field="await_cut_over"
            )
        return
    if deployment.can_change_by_copy:
        return
    if deployment.is_shared:
        cause = "Sandboxes cannot change version by copy. Move one to a dedicated plan with a live migration."
    elif deployment.is_sharded:
        cause = "A sharded cluster cannot change version by copy. Use a live migration to a new one."
    else:
        cause = "A standalone has no change stream for a copy to follow. Convert it to a replica set first."
    raise Conflict("copy_not_offered", cause, field="method")


@transaction.atomic
def queue_change(
    deployment: Deployment,
    version: str,
    accept_irreversible: bool,
    begin_by: datetime | None = None,
    is_emergency: bool = False,
) -> Operation:
    """Queues a version change for Changeover itself, without contacting any member.

    The operation's first step runs every check. It cancels itself if it has changed nothing by `begin_by`.
    """
    database = database_of(_lock_if_same_version(deployment))
    refuse_conflicting_change(database.deployment, version)
    params = ChangeVersionParams(
        version, deployment.version, accept_irreversible, True, begin_by=begin_by, is_emergency=is_emergency
    )
    return operations.enqueue(
        Requester(None), CHANGE_VERSION, database, _change_title(database, params), params
    )


def _change_title(database: Database, params: ChangeVersionParams) -> str:
    how = " by copy" if params.method == Method.COPY else ""
    return f"Change {database} from {params.from_version} to {params.version}{how}"


def _lock_if_same_version(deployment: Deployment) -> Deployment:
    locked = Deployment.locked(deployment.pk)
    if locked.version != deployment.version:
        raise Conflict("concurrent_request", f"The database has just been changed to {locked.version}.")
    return locked


def refuse_conflicting_change(deployment: Deployment, target: str) -> None:
    operations.refuse_second_change(deployment)
    running = Series.of(deployment.version)
    finalizing = deployment.operations.unfinished().filter(kind=OperationKind.FINALIZE_VERSION)
    if Series.of(target) < running and finalizing.exists():
        cause = f"The database is being finalized on {running}, after which {target} cannot read its data."
        raise Conflict(
            "finalize_in_progress",
            f"{cause} To run {target}, restore a backup, or change by copy afterwards.",
        )


def finalize_version(
    by: Requester, deployment: Deployment, backup: bool = True, series: str = ""
) -> Operation:
    """Queues raising the FCV to the running series. If `series` is given, it has to be that one."""
    _refuse_finalize_behind_change(deployment)
    running = str(Series.of(deployment.version))
    if bare(series) and not f"{tidy(series)}.".startswith(f"{running}."):
        cause = f"The database runs {deployment.version}, so only {running} can be made final."
        raise Conflict("other_series", cause, field="series")
    title = f"Finalize {database_of(deployment)} on {running}"
    return request(by, deployment, FINALIZE_VERSION, title, FinalizeParams(backup, running))


def _refuse_finalize_behind_change(deployment: Deployment) -> None:
    changes = Operation.objects.unfinished().filter(deployment=deployment, kind=OperationKind.CHANGE_VERSION)
    if change := changes.first():
        # Queued behind the change, this would finalize a version that nobody has tried yet.
        cause = f"The version is being changed (operation {change.pk}). Finalize afterwards."
        raise Conflict("change_in_progress", cause)


def restart(by: Requester, deployment: Deployment, options: Mapping[str, Any] | None = None) -> Operation:
    """Queues a rolling restart. `options`, which only operators may give, replace the deployment's."""
    params = RestartParams()
    if options is not None:
        access.require_operator(by.user)
        params = RestartParams(checked_options(options))
    title = f"Restart {database_of(deployment)}{' with other options' if options is not None else ''}"
    return request(by, deployment, RESTART, title, params)


def step_down(by: Requester, deployment: Deployment) -> Operation:
    title = f"Step down the primary of {database_of(deployment)}"
    return request(by, deployment, STEP_DOWN, title, StepDownParams())


def target_version(typed: str) -> str:
    # Blank means the default when a database is created. Here that would be a surprise.
    if not bare(typed):
        raise Refusal("required", "Name the version to change to.", field="version")
    return versions.resolve(typed).version


def request(by: Requester, deployment: Deployment, workflow: Workflow[P], title: str, params: P) -> Operation:
    operations.require_offered(deployment, workflow)
    try:
        _refuse_what_cannot_work(deployment, params)
    except Refusal:
        # A change that began during the checks explains their failure better.
        _refuse_conflicts(deployment, params)
        raise
    with transaction.atomic():
        is_about_version = isinstance(params, ChangeVersionParams | FinalizeParams)
        locked = _lock_if_same_version(deployment) if is_about_version else Deployment.locked(deployment.pk)
        _refuse_conflicts(locked, params)
        return operations.enqueue(by, workflow, database_of(locked), title, params)


def _refuse_conflicts(deployment: Deployment, params: Params) -> None:
    if isinstance(params, ChangeVersionParams):
        refuse_conflicting_change(deployment, params.version)
    elif isinstance(params, FinalizeParams):
        _refuse_finalize_behind_change(deployment)


def _refuse_what_cannot_work(deployment: Deployment, params: Params) -> None:
    if not Operation.objects.unfinished().on_members().holding(deployment.pk).exists():
        take_slot(deployment.team_id, MEMBERS)
        checks = plan_roll(deployment, params, members.observe(deployment, thorough=True)).checks
    elif isinstance(params, ChangeVersionParams):
        # Another operation comes first, so the members are only checked when this one starts.
        checks = [hops_and_path_check(deployment, deployment.fcv, params)[1]]
    else:
        return
    if failure := first_failure(check for check in checks if check.name not in TRANSIENT_CHECKS):
        if failure.name == "path":
            raise Refusal("irreversible_not_accepted", failure.detail)
        raise Conflict(f"check_failed_{failure.name}", failure.detail)
