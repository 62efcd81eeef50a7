"""What a TTL index would delete, for the question that comes before its build."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.utils import timezone

from controlplane.pool import QUERY, take_slot
from controlplane.refusals import Refusal
from controlplane.times.durations import exact_duration
from insights.advice.rules.indexes import Collection
from insights.as_customer import as_customer
from insights.console.exact import sendable
from insights.indexes.definitions import Definition
from insights.mongo_errors import mongo_refusals
from provisioning.models import Database

COUNT_SECONDS = 10.0


@dataclass(frozen=True)
class Expiry:
    field: str
    seconds: int
    # Documents with an earlier date have expired already.
    cutoff: datetime
    documents: int | None
    # None if they could not be counted, and then `uncounted` says why.
    expired: int | None
    uncounted: str | None = None

    @property
    def lifetime(self) -> str:
        return exact_duration(self.seconds)


def expiry_of(database: Database, target: Collection, wanted: Definition) -> Expiry | None:
    """Return what a TTL index would delete, or None for any other index."""
    if wanted.lifetime is None:
        return None
    field, cutoff = wanted.keys[0][0], timezone.now() - timedelta(seconds=wanted.lifetime)
    # As with the TTL monitor, only dates compare with a date, and an array's earliest decides.
    conditions = [{field: {"$lte": cutoff}}, sendable(wanted.options.get("partialFilterExpression", {}))]
    try:
        take_slot(database.team_id, QUERY)
        with mongo_refusals(), as_customer(database, timeout=COUNT_SECONDS) as db:
            options = {"collation": wanted.options["collation"]} if "collation" in wanted.options else {}
            expired = db[target.name].count_documents({"$and": conditions}, **options)
    except Refusal as refusal:
        if refusal.code not in ("too_slow", "scans_forbidden"):
            raise
        return Expiry(field, wanted.lifetime, cutoff, target.documents, None, str(refusal))
    return Expiry(field, wanted.lifetime, cutoff, target.documents, expired)
