"""Reconciles one resource: compares SQL with what Heroku is known to have, and sends what it lacks."""

from contextlib import suppress
from datetime import datetime
from http import HTTPStatus

from django.db import transaction
from django.db.models import Max
from django.utils import timezone

from controlplane.accounts.events import record_event
from controlplane.accounts.models import Event
from controlplane.leases import LeaseLost
from controlplane.refusals import Refusal
from fleet.heroku import config, contacts, resources, triggers
from fleet.heroku.client import ResourceClient, Stuck
from fleet.heroku.platform import CallFailed, text_at
from fleet.models import HerokuResource, ResourceState
from provisioning.models import Database, DeploymentState, Host, Operation, OperationKind, OperationState
from provisioning.models.logins import RotationState

# While a database changes, its string can too, with no event: a member joins, a new password begins to work.
FOLLOW_SECONDS = 3
# Heroku does not say when an app changes hands.
REVIEW_SECONDS = 24 * 3600
REVIEW_RETRY_SECONDS = 600
NEWER_AT_HEROKU = (
    "Heroku has a newer connection string than the restored control plane. If the password was rotated "
    "after the "
    "backup, rotate it again. Otherwise, press Push now."
)


def reconcile_resource(client: ResourceClient) -> float:
    """Brings Heroku up to date on a resource. Returns the seconds until the next check."""
    # Asked first, so that a change which ends meanwhile is either read or followed.
    is_changing = _is_changing(_database(client))
    database = client.resource.database = _database(client)
    if cause := _why_lost(client.resource, database):
        _give_up(client, cause)
        return 0
    # Now, since a grant may not last until the database is ready.
    client.authorize()
    if database.state != DeploymentState.READY:
        if is_changing:
            return FOLLOW_SECONDS
        raise Stuck(f"The database has no connection string (state: {database.state.label.lower()}).")
    wanted = config.of(client.resource)
    _keep_newer_login(client, wanted)
    _push(client, wanted)
    _mark_provisioned(client)
    if is_changing:
        return FOLLOW_SECONDS
    until_review = _review(client, wanted)
    if database.plan and database.plan.slug != client.resource.plan:
        raise Stuck(
            f"Heroku bills the plan {client.resource.plan}, but the database is on {database.plan.slug}."
        )
    return until_review


def _database(client: ResourceClient) -> Database:
    return Database.objects.select_related("deployment", "plan").get(heroku_resource=client.resource)


def _is_changing(database: Database) -> bool:
    # One that is paused has an event when it goes on.
    going = Operation.objects.unfinished().exclude(state=OperationState.PAUSED)
    going = going.exclude(kind__in=triggers.harmless_kinds())
    return (
        going.filter(database=database).exists()
        or going.filter(deployment=database.deployment_id, on_sandbox=False).exists()
        or database.users.filter(standing=RotationState.NEW).exists()
    )


def _push(client: ResourceClient, wanted: dict[str, str]) -> None:
    """Sends the config vars, only if they differ, since Heroku restarts the app for them."""
    resource, digest = client.resource, config.digest(wanted)
    if digest == resource.pushed_digest:
        return
    # A call that seems to fail may have been taken, and the string may then change back.
    client.store(pushed_digest="")
    # Only if it differs, since the customer may just have said that the app has the file.
    if (app_tls := config.tls_of(wanted[config.URI])) != resource.app_tls:
        client.store(app_tls=app_tls)
    body = {"config": [{"name": name, "value": value} for name, value in wanted.items()]}
    try:
        client.call(f"Setting {config.URI}", "PATCH", f"{client.path}/config", body)
        with transaction.atomic():
            client.store(pushed_digest=digest, pushed_at=timezone.now())
            record_event(resource, "heroku.config_pushed", f"Set {config.URI} of {resource} at Heroku.")
    except (CallFailed, LeaseLost):
        if not client.lease.row.exists():
            _invalidate_push(resource)
        raise


def _invalidate_push(resource: HerokuResource) -> None:
    """Forces another push, since this worker stalled and may have overwritten a newer string."""
    with suppress(Refusal), transaction.atomic():
        resources.locked(resource.pk)
        HerokuResource.objects.filter(pk=resource.pk).update(pushed_digest="", lease=None)
        triggers.nudge([resource.pk])


def _mark_provisioned(client: ResourceClient) -> None:
    if client.resource.state != ResourceState.PROVISIONING:
        return
    try:
        client.call("Marking it provisioned", "POST", f"{client.path}/actions/provision")
    except CallFailed as failure:
        # It may be refusing a repeat of a call whose answer was lost.
        if failure.may_pass or _state_at_heroku(client) != "provisioned":
            raise
    with transaction.atomic():
        client.store(state=ResourceState.PROVISIONED)
        record_event(client.resource, "heroku.provisioned", f"Told Heroku that {client.resource} is ready.")


def _state_at_heroku(client: ResourceClient) -> str:
    return text_at(client.call("Reading the add-on", "GET", client.path), "state")


def _review(client: ResourceClient, wanted: dict[str, str]) -> float:
    """Checks daily who owns the app and what Heroku really has. Returns the seconds until the next check."""
    now, resource = timezone.now(), client.resource
    if resource.reviewed_at and (age := (now - resource.reviewed_at).total_seconds()) < REVIEW_SECONDS:
        return REVIEW_SECONDS - age
    try:
        client.store(contacts=contacts.fetch(client) or resource.contacts)
        at_heroku = _config_at_heroku(client)
    except CallFailed as failure:
        if failure.status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
            # Its deprovision may have been lost. That is too little to delete data on.
            raise Stuck(f"{failure} If the add-on has been removed there, delete its database.") from None
        # The app has its string, so this is nothing to alert on.
        return REVIEW_RETRY_SECONDS
    # A push that timed out can still arrive, and after a later one.
    if any(
        at_heroku.get(name) and config.essence(at_heroku[name]) != config.essence(value)
        for name, value in wanted.items()
    ):
        if _restored_since_push(resource):
            raise Stuck(NEWER_AT_HEROKU)
        client.store(pushed_digest="")
        _push(client, wanted)
    client.store(reviewed_at=now)
    return REVIEW_SECONDS


def _config_at_heroku(client: ResourceClient) -> dict[str, str]:
    theirs = client.read_all("Reading the config", f"{client.path}/config")
    return {text_at(var, "name"): text_at(var, "value") for var in theirs}


def _restored_since_push(resource: HerokuResource) -> datetime | None:
    """Returns when the control plane was restored, if since the last push.

    Heroku's string can then be the newer one, and ours can have a retired password.
    """
    if not resource.pushed_at:
        return None
    return Host.objects.filter(restored_at__gt=resource.pushed_at).aggregate(at=Max("restored_at"))["at"]


def _keep_newer_login(client: ResourceClient, wanted: dict[str, str]) -> None:
    """Raises Stuck if a push after a restore would replace Heroku's login with an older one.

    The inventory after a restore can change our string's members, and leave its password out of date.
    """
    resource = client.resource
    if resource.pushed_digest in ("", config.digest(wanted)) or not (since := _restored_since_push(resource)):
        return
    rotations = Event.objects.filter(kind="database_user.rotated", database_id=resource.database_id)
    if rotations.filter(created_at__gte=since).exists():
        return
    theirs = _config_at_heroku(client).get(config.URI)
    if theirs and config.login_in(theirs) != config.login_in(wanted[config.URI]):
        raise Stuck(NEWER_AT_HEROKU)


def _why_lost(resource: HerokuResource, database: Database) -> str | None:
    if database.state in (DeploymentState.DELETING, DeploymentState.DELETED):
        return "An operator deleted the database."
    if database.state == DeploymentState.FAILED and resource.state == ResourceState.PROVISIONING:
        creation = database.operations.filter(kind=OperationKind.CREATE).first()
        return f"The database could not be created. {creation.reason if creation else ''}".strip()
    return None


def _give_up(client: ResourceClient, cause: str) -> None:
    """Deprovisions the add-on here and at Heroku, so that the customer stops paying for it."""
    try:
        client.call("Marking it deprovisioned", "POST", f"{client.path}/actions/deprovision")
    except (CallFailed, Stuck) as failure:
        if isinstance(failure, CallFailed) and failure.may_pass:
            raise
        cause = f"{cause} Check that Heroku no longer bills it. {failure}"
    resources.deprovision(client.resource.pk, cause)
