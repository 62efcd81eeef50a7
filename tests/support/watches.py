"""Version changes that exist only as rows, and the watches that follow them."""

from datetime import timedelta

from django.utils import timezone

from controlplane.accounts.events import record_event
from fleet.models import ChangeWatch
from fleet.watches import reconcile
from provisioning.models import Deployment, Member, Operation
from provisioning.runtime import signals
from tests.support.rows.databases import make_operation

FATAL = "Invariant failure (log id 23079)"


def begin_change(database, version="8.0.23", **params):
    params = {"version": version, "from": database.deployment.version, "accept_irreversible": False} | params
    operation = make_operation(database, "change_version", params=params, state="running")
    signals.roll_begins.send(None, operation=operation)
    return operation


def succeed(operation):
    """As the engine ends it."""
    version, previous = operation.params["version"], operation.params["from"]
    Deployment.objects.filter(pk=operation.deployment_id).update(version=version, previous_version=previous)
    Member.objects.filter(deployment=operation.deployment_id).update(wanted_version=version)
    Operation.objects.filter(pk=operation.pk).update(state="succeeded", finished_at=timezone.now())
    operation.deployment.refresh_from_db()
    record_event(operation, "operation.succeeded", "It succeeded.")
    reconcile.look_at_due()
    return operation


def crash(database):
    member = Member.objects.filter(deployment=database.deployment_id).last()
    signals.member_crashed.send(None, member=member, last_error=FATAL)
    reconcile.look_at_due()


def look_after(clock, seconds):
    clock.shift(timedelta(seconds=seconds))
    reconcile.look_at_due()


def watch_of(operation):
    return ChangeWatch.objects.get(pk=operation.pk)
