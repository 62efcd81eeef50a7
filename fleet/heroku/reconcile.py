"""One look at a resource: compare SQL with what Heroku is known to have, and send what it lacks."""

from contextlib import suppress
from datetime import datetime
from http import HTTPStatus

from django.db import transaction
from django.db.models import Max
from django.utils import timezone

from controlplane.accounts.models import Event
from controlplane.leases import LeaseLost
from controlplane.refusals import Refusal
from fleet.heroku import config, contacts, resources, triggers
from fleet.heroku.client import Hold, Stuck
from fleet.heroku.platform import CallFailed, text_at
from fleet.models import HerokuResource, ResourceState
from provisioning.models import Database, DeploymentState, Host, Operation, OperationKind, OperationState
from provisioning.models.logins import Standing

# While a database changes, its string can too, with no event: a member joins, a new password begins to work.
FOLLOW_SECONDS = 3
# Heroku does not say when an app changes hands.
REVIEW_SECONDS = 24 * 3600
REVIEW_RETRY_SECONDS = 600
NEWER_AT_HEROKU = (
    "Heroku has a newer string than the restored control plane. If the password was rotated after the "
    "backup, rotate it again. Otherwise push this string."
)


def look(hold: Hold) -> float:
    """Returns the seconds after which to look again, if nothing says so sooner."""
    # Asked first, so that a change which ends meanwhile is either read or followed.
    is_changing = _is_changing(_database(hold))
    database = hold.resource.database = _database(hold)
    if cause := _why_lost(hold.resource, database):
        _give_up(hold, cause)
        return 0
    # Now, since a grant may not last until the database is ready.
    hold.authorize()
    if database.state != DeploymentState.READY:
        if is_changing:
            return FOLLOW_SECONDS
        raise Stuck(f"The database has no connection string (state: {database.state.label.lower()}).")
    wanted = config.of(hold.resource)
    _keep_newer_login(hold, wanted)
    _push(hold, wanted)
    _mark_provisioned(hold)
    if is_changing:
        return FOLLOW_SECONDS
    until_review = _review(hold, wanted)
    if database.plan and database.plan.slug != hold.resource.plan:
        raise Stuck(f"Heroku bills the plan {hold.resource.plan}, but it is on {database.plan.slug}.")
    return until_review


def _database(hold: Hold) -> Database:
    return Database.objects.select_related("deployment", "plan").get(heroku_resource=hold.resource)


def _is_changing(database: Database) -> bool:
    # One that is paused has an event when it goes on.
    going = Operation.objects.unfinished().exclude(state=OperationState.PAUSED)
    going = going.exclude(kind__in=triggers.HARMLESS)
    return (
        going.filter(database=database).exists()
        or going.filter(deployment=database.deployment_id, on_sandbox=False).exists()
        or database.users.filter(standing=Standing.NEW).exists()
    )


def _push(hold: Hold, wanted: dict[str, str]) -> None:
    """Only what differs, since Heroku restarts the app for it."""
    resource, digest = hold.resource, config.digest(wanted)
    if digest == resource.pushed_digest:
        return
    # A call that seems to fail may have been taken, and the string may then change back.
    hold.store(pushed_digest="")
    # Only if it differs, since the customer may just have said that the app has the file.
    if (app_tls := config.tls_of(wanted[config.URI])) != resource.app_tls:
        hold.store(app_tls=app_tls)
    body = {"config": [{"name": name, "value": value} for name, value in wanted.items()]}
    try:
        hold.call(f"Setting {config.URI}", "PATCH", f"{hold.path}/config", body)
        with transaction.atomic():
            hold.store(pushed_digest=digest, pushed_at=timezone.now())
            resource.tell("config_pushed", f"Set {config.URI} of {resource} at Heroku.")
    except (CallFailed, LeaseLost):
        if not hold.lease.row.exists():
            _distrust(resource)
        raise


def _distrust(resource: HerokuResource) -> None:
    """This worker has stalled, so its string may have overwritten a newer one."""
    with suppress(Refusal), transaction.atomic():
        resources.locked(resource.pk)
        HerokuResource.objects.filter(pk=resource.pk).update(pushed_digest="", lease=None)
        triggers.nudge([resource.pk])


def _mark_provisioned(hold: Hold) -> None:
    if hold.resource.state != ResourceState.PROVISIONING:
        return
    try:
        hold.call("Marking it provisioned", "POST", f"{hold.path}/actions/provision")
    except CallFailed as failure:
        # It may be refusing a repeat of a call whose answer was lost.
        if failure.may_pass or _state_at_heroku(hold) != "provisioned":
            raise
    with transaction.atomic():
        hold.store(state=ResourceState.PROVISIONED)
        hold.resource.tell("provisioned", f"Told Heroku that {hold.resource} is ready.")


def _state_at_heroku(hold: Hold) -> str:
    return text_at(hold.call("Reading the add-on", "GET", hold.path), "state")


def _review(hold: Hold, wanted: dict[str, str]) -> float:
    """Daily: who owns the app, and what Heroku really has. Returns the seconds until the next."""
    now, resource = timezone.now(), hold.resource
    if resource.reviewed_at and (age := (now - resource.reviewed_at).total_seconds()) < REVIEW_SECONDS:
        return REVIEW_SECONDS - age
    try:
        hold.store(contacts=contacts.ask(hold) or resource.contacts)
        held = _held(hold)
    except CallFailed as failure:
        if failure.status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
            # Its deprovision may have been lost. That is too little to delete data on.
            raise Stuck(f"{failure} If the add-on has been removed there, delete its database.") from None
        # The app has its string, so this is nothing to alert on.
        return REVIEW_RETRY_SECONDS
    # A push that timed out can still arrive, and after a later one.
    if any(held.get(name) and held[name].strip() != value.strip() for name, value in wanted.items()):
        if _restored_since_push(resource):
            raise Stuck(NEWER_AT_HEROKU)
        hold.store(pushed_digest="")
        _push(hold, wanted)
    hold.store(reviewed_at=now)
    return REVIEW_SECONDS


def _held(hold: Hold) -> dict[str, str]:
    theirs = hold.read_all("Reading the config", f"{hold.path}/config")
    return {text_at(var, "name"): text_at(var, "value") for var in theirs}


def _restored_since_push(resource: HerokuResource) -> datetime | None:
    """Then Heroku's string can be the newer one, and ours can hold a password that has been retired."""
    if not resource.pushed_at:
        return None
    return Host.objects.filter(restored_at__gt=resource.pushed_at).aggregate(at=Max("restored_at"))["at"]


def _keep_newer_login(hold: Hold, wanted: dict[str, str]) -> None:
    """The inventory after a restore can change our string's members, and leave its password out of date."""
    resource = hold.resource
    if resource.pushed_digest in ("", config.digest(wanted)) or not (since := _restored_since_push(resource)):
        return
    rotations = Event.objects.filter(kind="database_user.rotated", database_id=resource.database_id)
    if rotations.filter(created_at__gte=since).exists():
        return
    theirs = _held(hold).get(config.URI)
    if theirs and config.login_in(theirs) != config.login_in(wanted[config.URI]):
        raise Stuck(NEWER_AT_HEROKU)


def _why_lost(resource: HerokuResource, database: Database) -> str | None:
    if database.state in (DeploymentState.DELETING, DeploymentState.DELETED):
        return "An operator deleted the database."
    if database.state == DeploymentState.FAILED and resource.state == ResourceState.PROVISIONING:
        creation = database.operations.filter(kind=OperationKind.CREATE).first()
        return f"The database could not be created. {creation.reason if creation else ''}".strip()
    return None


def _give_up(hold: Hold, cause: str) -> None:
    """The customer must not go on paying for it."""
    try:
        hold.call("Marking it deprovisioned", "POST", f"{hold.path}/actions/deprovision")
    except (CallFailed, Stuck) as failure:
        if isinstance(failure, CallFailed) and failure.may_pass:
            raise
        cause = f"{cause} Check that Heroku no longer bills it. {failure}"
    resources.deprovision(hold.resource.pk, cause)
