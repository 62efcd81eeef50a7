"""Handles Heroku's requests. Each may come twice, at once or out of order: the resource's row decides."""

from dataclasses import dataclass, field
from datetime import datetime
from urllib.parse import urlsplit
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from controlplane.accounts import access
from controlplane.accounts.events import record_event
from controlplane.accounts.models import Role, Team, User
from controlplane.refusals import Refusal
from fleet.heroku import config, triggers
from fleet.models import AppTls, HerokuResource, ResourceState
from provisioning.catalogue import plans
from provisioning.databases import services as databases
from provisioning.domain.placement import is_loopback
from provisioning.models import Database, DeploymentState
from provisioning.runtime.operations import Requester

HEROKU = Requester(None)


class Unknown(Refusal):
    status = 404


class Gone(Refusal):
    status = 410


@dataclass(frozen=True)
class Order:
    id: UUID
    name: str
    plan: str
    region: str
    version: str
    grant: str = field(repr=False)
    grant_expires_at: datetime


def find(pk: UUID) -> HerokuResource:
    return _live(HerokuResource.objects.filter(pk=pk).first())


def locked(pk: UUID) -> HerokuResource:
    """Returns a live resource, locked until the transaction ends."""
    return _live(_locking().filter(pk=pk).first())


def _live(resource: HerokuResource | None) -> HerokuResource:
    if not resource:
        raise Unknown("not_found", "There is no such add-on.")
    if resource.state == ResourceState.DEPROVISIONED:
        raise Gone("gone", "This add-on has been removed. Create a new one.")
    return resource


def _locking() -> QuerySet[HerokuResource]:
    return HerokuResource.objects.select_for_update(no_key=True)


@transaction.atomic
def provision(order: Order) -> HerokuResource:
    # A twin waits here for the first call's transaction.
    HerokuResource.objects.get_or_create(pk=order.id, defaults={"name": order.name, "region": order.region})
    resource = locked(order.id)
    if not resource.database:
        resource.database = _create(order)
        resource.plan = plans.resolve(order.plan).slug
        record_event(resource, "heroku.requested", f"Heroku ordered {resource} on the plan {resource.plan}.")
    is_newer = not resource.grant_expires_at or order.grant_expires_at > resource.grant_expires_at
    if not resource.refresh_token and is_newer:
        resource.grant, resource.grant_expires_at = order.grant, order.grant_expires_at
        _reconcile_now(resource)
    resource.save()
    return resource


def _create(order: Order) -> Database:
    # Heroku would bill no second database.
    team = Team.objects.create(name=f"{order.name} (Heroku)", database_limit=1)
    database = databases.create_database(HEROKU, team, order.name, order.plan, order.version).database
    _require_reachable(database)
    return database


def _require_reachable(database: Database) -> None:
    """Loopback does only for a stand-in for Heroku on this machine."""
    is_heroku_here = urlsplit(settings.HEROKU_API_URL).hostname in ("127.0.0.1", "localhost")
    addresses = database.deployment.members.values_list("address", "host__address")
    if not is_heroku_here and any(is_loopback(own or of_host) for own, of_host in addresses):
        cause = "The add-on's servers listen only on 127.0.0.1, where no dyno can reach them."
        raise Refusal("no_address", f"{cause} Its operators have to give the hosts reachable addresses.")


def _reconcile_now(resource: HerokuResource) -> None:
    resource.attempts = 0
    if not resource.lease:
        resource.due_at = timezone.now()
    triggers.nudge([resource.pk])


@transaction.atomic
def deprovision(pk: UUID, failure: str = "") -> None:
    """Ends an add-on, even an unknown one, whose provision may yet arrive.

    `failure` says why Changeover gave it up, and is empty if Heroku asked.
    """
    HerokuResource.objects.get_or_create(pk=pk)
    resource = _locking().get(pk=pk)
    if resource.database and _is_to_delete(resource.database, by_heroku=not failure):
        databases.delete_database(HEROKU, resource.database)
    if resource.state == ResourceState.DEPROVISIONED:
        return
    # One by one, so that the access record hears of it.
    for visitor in User.objects.filter(heroku_visitor__resource=resource):
        visitor.is_active = False
        visitor.save(update_fields=["is_active"])
    resource.nudges.all().delete()
    resource.sign_ons.all().delete()
    resource.state, resource.problem = ResourceState.DEPROVISIONED, failure
    resource.grant = resource.access_token = resource.refresh_token = resource.pushed_digest = ""
    resource.due_at = resource.lease = resource.failing_since = None
    resource.save()
    if failure:
        record_event(resource, "heroku.given_up", f"Ended the add-on {resource}. {failure}")
    else:
        record_event(resource, "heroku.deprovisioned", f"Heroku removed {resource}.")


def _is_to_delete(database: Database, by_heroku: bool) -> bool:
    """Whether to start a delete. Heroku's repeat retries a failed one; an operator's is left to them."""
    return not database.deleted_at and (by_heroku or database.state != DeploymentState.DELETING)


@transaction.atomic
def confirm_ca_file(actor: User, database: Database) -> None:
    """Records that the app writes the CA file, so that it can be sent a string that names the file."""
    access.require(actor, Role.MEMBER, database)
    resource = locked(database.heroku_resource.pk)
    if resource.app_tls != AppTls.WITH_FILE:
        resource.app_tls = AppTls.WITH_FILE
        _reconcile_now(resource)
        resource.save()
        record_event(
            resource,
            "heroku.ca_file_confirmed",
            f"Confirmed that the app of {resource} has the CA certificate file.",
            actor,
        )


def review_all() -> None:
    """Makes every resource due for review, since restored rows do not know what Heroku was sent since."""
    HerokuResource.objects.live().update(reviewed_at=None, due_at=timezone.now(), lease=None)


def listed(user: User, failing: bool = False) -> QuerySet[HerokuResource]:
    access.require_operator(user)
    rows = HerokuResource.objects.without_secrets()
    return rows.filter(failing_since__isnull=False) if failing else rows


@transaction.atomic
def push_again(actor: User, pk: UUID) -> None:
    """Pushes the connection string at once, even if Heroku is thought to have it."""
    access.require_operator(actor)
    resource = locked(pk)
    resource.pushed_digest = ""
    _reconcile_now(resource)
    resource.save()
    record_event(
        resource, "heroku.push_requested", f"Asked to send {config.URI} of {resource} to Heroku again.", actor
    )
