"""The console's way into a database: within its limits, and with every failure a Refusal."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pymongo.database import Database as MongoDatabase

from controlplane.accounts.events import record_event
from controlplane.accounts.models import User
from controlplane.pool import QUERY, take_slot
from controlplane.refusals import Refusal
from insights.as_customer import as_customer
from insights.mongo_errors import mongo_refusals
from provisioning.drivers.connections import Document
from provisioning.models import Database

SECONDS = 10.0


@contextmanager
def console_session(database: Database, *, writes: bool = False) -> Iterator[MongoDatabase[Document]]:
    try:
        take_slot(database.team_id, QUERY)
        with (
            mongo_refusals(),
            as_customer(database, writes=writes, timeout=SECONDS) as db,
        ):
            yield db
    except Refusal as refusal:
        if refusal.code == "too_slow":
            way_out = "Some of it may have been written." if writes else "Explain shows why."
            message = f"This took more than the console's {SECONDS:g} s, and was stopped. {way_out}"
            raise Refusal("too_slow", message) from refusal
        if refusal.code == "not_allowed" and writes and database.over_quota_since:
            message = (
                "This sandbox is over its storage quota. Delete documents or drop an index to write again."
            )
            raise type(refusal)("over_quota", message) from refusal
        if refusal.code == "not_allowed" and writes and database.restriction:
            raise type(refusal)(database.restriction_code, database.why_restricted) from refusal
        raise


def record_use(
    database: Database, actor: User, what: str, message: str, collection: str, **data: Any
) -> None:
    """Record a write or an export as an event. Not even an _id goes in: events outlive the database."""
    record_event(
        database,
        f"console.{what}",
        f"In {database.chosen}: {message}" if database.chosen else message,
        actor,
        collection=collection,
        **data,
    )
