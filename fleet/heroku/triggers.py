"""Marks a resource for reconciling when its database has an event. `drift` finds the other changes."""

from collections.abc import Iterable
from functools import partial
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import transaction

from controlplane.accounts.models import Event
from fleet.models import HerokuNudge, HerokuResource
from provisioning.engine import dispatch
from provisioning.engine.workflows import kinds
from provisioning.models import Database


def harmless_kinds() -> list[str]:
    """Lists the kinds of operation that leave the connection string alone."""
    return kinds(lambda w: w.keeps_connection_string)


def after_event(instance: Event, **_: Any) -> None:
    """Nudges the resources that an event may affect, in the transaction that records the event."""
    if not (settings.HEROKU_ENABLED and instance.database_id):
        return
    if instance.kind.startswith("heroku.") or instance.data.get("operation_kind") in kinds(
        lambda workflow: workflow.keeps_connection_string
    ):
        return
    live = HerokuResource.objects.live().values_list("pk", flat=True)
    shared = Database.objects.filter(pk=instance.database_id, is_sandbox=False, deployment__is_shared=True)
    on_it = live.filter(database__deployment__in=shared.values("deployment"))
    nudge(live.filter(database=instance.database_id).union(on_it))


def nudge(resources: Iterable[UUID]) -> None:
    if HerokuNudge.objects.bulk_create(HerokuNudge(resource_id=pk) for pk in resources):
        wake()


def wake(after: float = 0) -> None:
    """Wakes the worker after the commit. If the message is lost, the sweep finds what is due in a minute."""
    transaction.on_commit(partial(dispatch.send, "tend_heroku", "operations", after=after, of_app="fleet"))
