"""Each person's latest queries on a database. Nobody else sees them, not even an operator."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from django.db import OperationalError, transaction
from django.db.models import QuerySet
from django.db.models.signals import post_delete, post_save
from django.dispatch import receiver
from django.utils import timezone
from django.utils.crypto import salted_hmac

from controlplane.accounts.models import Membership, User
from insights.console.models import PastQuery
from insights.console.queries import Query
from provisioning.models import Database

MAX_QUERIES = 100
MAX_CHARACTERS = 20_000
FIELDS = ("filter", "projection", "sort", "skip", "limit", "pipeline")


def queries_of(user: User, database: Database) -> QuerySet[PastQuery]:
    return PastQuery.objects.filter(user=user, database=database).order_by("-ran_at")


def remember(user: User, database: Database, query: Query, typed: Mapping[str, Any]) -> None:
    """Put a query at the top of the history. Call it before running it, so that a failed one is kept."""
    fields = {name: value for name in FIELDS if (value := typed.get(name)) and str(value).strip()}
    if user.is_service_account or sum(len(str(value)) for value in fields.values()) > MAX_CHARACTERS:
        return
    text = json.dumps({"collection": query.collection} | fields)
    # By its meaning, so that other spacing or quotes make no second entry.
    meaning = f"{user.pk} {database.pk} {database.chosen} {query.explains} {query.digest}"
    digest = salted_hmac(__name__, meaning, algorithm="sha256").hexdigest()
    entry = PastQuery(user=user, database=database, db=database.chosen, text=text, digest=digest)
    entry.ran_at = timezone.now()
    # The console still reads while SQL's disk is full.
    with suppress(OperationalError), transaction.atomic():
        # The lock keeps a delete of the database from missing this entry.
        if not Database.objects.live().select_for_update(no_key=True).filter(pk=database.pk).exists():
            return
        PastQuery.objects.bulk_create(
            [entry],
            update_conflicts=True,
            unique_fields=["user", "database", "digest"],
            update_fields=["text", "ran_at"],
        )
        PastQuery.objects.filter(pk__in=queries_of(user, database).values("pk")[MAX_QUERIES:]).delete()


@receiver(post_save, sender=Database)
def _forget_with_database(instance: Database, **_: Any) -> None:
    if instance.deleted_at:
        PastQuery.objects.filter(database=instance).delete()


@receiver(post_delete, sender=Membership)
def _forget_with_teammate(instance: Membership, **_: Any) -> None:
    PastQuery.objects.filter(user=instance.user_id, database__team=instance.team_id).delete()
