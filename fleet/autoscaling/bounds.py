"""A database's autoscaling settings. The caller has checked the user's role."""

from typing import Any

from django.db import transaction
from django.utils import timezone

from controlplane.accounts.events import record_event
from controlplane.accounts.models import User
from controlplane.refusals import Conflict, Refusal
from fleet.models.autoscaling import Autoscaling
from fleet.rules.scaling import Strain
from provisioning.catalogue import plans
from provisioning.domain.prices import dollars
from provisioning.models import Database
from provisioning.resizing.reachability import obstacle
from provisioning.runtime import readiness

BOUNDS = ("smallest", "largest")
MINUTES = ("grow_after_minutes", "shrink_after_minutes", "cool_down_minutes")
FIELDS = ("enabled", *BOUNDS, *MINUTES)
MAX_MINUTES = 30 * 24 * 60


def is_possible(database: Database) -> bool:
    return bool(database.plan) and not database.deployment.is_shared


def settings_of(database: Database) -> Autoscaling:
    """Returns the autoscaling settings. By default it is off, and both bounds are the current plan."""
    if not is_possible(database):
        cause = "Only a database with servers of its own can be resized."
        raise Conflict("not_resizable", f"{cause} Clone it to a dedicated plan." if database.plan else cause)
    stored = Autoscaling.objects.select_related(*BOUNDS).filter(database=database).first()
    return stored or Autoscaling(database_id=database.pk, smallest=database.plan, largest=database.plan)


@transaction.atomic
def save(actor: User, database: Database, **fields: Any) -> Autoscaling:
    """Validates and saves the given settings, and leaves the others as they are."""
    Database.objects.select_for_update(no_key=True).get(pk=database.pk)
    row = settings_of(database)
    before = [getattr(row, name) for name in FIELDS]
    for name, value in fields.items():
        setattr(row, name, plans.resolve(value, name) if name in BOUNDS else value)
    for name in MINUTES:
        if not 1 <= getattr(row, name) <= MAX_MINUTES:
            raise Refusal("invalid_autoscaling", f"Give 1 to {MAX_MINUTES:,} minutes.", field=name)
    # Turning it off always works, whatever has become of the plans.
    if row.enabled:
        _require_usable(database, row)
    if before != [getattr(row, name) for name in FIELDS]:
        row.strain, row.strain_since, row.held_back = Strain.NEITHER, timezone.now(), ""
        row.save()
        state = f"on, {row} (up to {dollars(row.largest.price)} a month)" if row.enabled else "off"
        record_event(database, "autoscaling.set", f"Autoscaling of {database} is {state}.", actor)
    return row


def _require_usable(database: Database, row: Autoscaling) -> None:
    readiness.require_changeable(database.deployment)
    for name in BOUNDS:
        if cause := obstacle(database, getattr(row, name)):
            raise Refusal("plan_not_reachable", cause, field=name)
    if row.smallest.memory_mb >= row.largest.memory_mb:
        cause = f"The largest plan must have more memory than the smallest, {row.smallest}."
        raise Refusal("invalid_autoscaling", cause, field="largest")
