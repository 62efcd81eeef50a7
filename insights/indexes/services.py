"""Builds, hides and drops indexes. The caller has checked the user's role."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

from django.db import transaction

from controlplane.accounts.events import record_event
from controlplane.accounts.models import User
from controlplane.pool import QUERY, take_slot
from controlplane.refusals import Conflict, NotFound, Refusal
from controlplane.text import bare
from insights.advice.rules.indexes import MAX_INDEXES, Collection, Index, Keys
from insights.as_customer import as_customer
from insights.indexes.definitions import Definition, definition
from insights.indexes.expiry import Expiry, expiry_of
from insights.indexes.params import BuildParams
from insights.indexes.survey import TIMEOUT_SECONDS, survey, survey_of
from insights.indexes.workflows import BUILD_INDEX
from insights.mongo_errors import mongo_refusals
from provisioning.drivers.connections import Document
from provisioning.models import Database, Operation, OperationKind
from provisioning.models.operations import OperationQuerySet
from provisioning.runtime.operations import Requester, enqueue

MAX_QUEUED = 20


@dataclass(frozen=True)
class Preview:
    collection: str
    name: str
    keys: Keys
    expiry: Expiry | None


def builds(database: Database) -> OperationQuerySet:
    return Operation.objects.filter(database=database, kind=OperationKind.BUILD_INDEX).order_by("created_at")


def preview(database: Database, collection: str, **given: Any) -> Preview:
    """Returns the index that `build` would create, or raises the same refusal. Changes nothing."""
    wanted = definition(**given)
    target = _target(database, collection, wanted)
    name = _name(wanted, target, list(builds(database).unfinished()), database.chosen)
    return Preview(target.name, name, wanted.keys, expiry_of(database, target, wanted))


def build(by: Requester, database: Database, collection: str, **given: Any) -> Operation:
    wanted = definition(**given)
    target = _target(database, collection, wanted)
    with transaction.atomic():
        Database.objects.select_for_update(no_key=True).get(pk=database.pk)
        ahead = list(builds(database).unfinished())
        name = _name(wanted, target, ahead, database.chosen)
        title = f"Build the index {name} on {_in_full(database, target.name)}"
        params = BuildParams(target.name, name, wanted.keys, wanted.spec(name), database.chosen)
        return enqueue(by, BUILD_INDEX, database, title, params)


def _in_full(database: Database, collection: str) -> str:
    return f"{database.chosen}.{collection}" if database.chosen else collection


def _target(database: Database, collection: str, wanted: Definition) -> Collection:
    """Returns the collection, or refuses if it cannot take the index."""
    target = _collection(database, collection, Refusal)
    _require_room(database)
    if same := next((index for index in target.indexes if wanted.is_same_as(index, target.collation)), None):
        state = "hidden; unhide it" if same.is_hidden else "being built" if same.is_building else "ready"
        raise Conflict(
            "index_exists", f"{target.name} has such an index already: {same.name}. It is {state}."
        )
    return target


def _name(wanted: Definition, target: Collection, ahead: list[Operation], db: str) -> str:
    """Returns a name that no index or unfinished build has. Refuses a duplicate build or one too many."""
    if len(ahead) >= MAX_QUEUED:
        raise Conflict("too_many_builds", f"{MAX_QUEUED} indexes are waiting to be built. Let them finish.")
    taken = {index.name for index in target.indexes}
    for operation in ahead:
        if (BuildParams.of(operation).db, BuildParams.of(operation).collection) == (db, target.name):
            taken.add(BuildParams.of(operation).name)
            if BuildParams.of(operation).spec == wanted.spec(BuildParams.of(operation).name):
                raise Conflict("index_exists", f"This index is already being built: see “{operation.title}”.")
    if len(taken) >= MAX_INDEXES:
        raise Conflict("too_many_indexes", f"MongoDB allows a collection {MAX_INDEXES} indexes. Drop one.")
    if wanted.name in taken:
        raise Conflict("name_taken", f"{target.name} has another index named {wanted.name}.", field="name")
    names = (wanted.usual_name + (f"_v{number}" if number > 1 else "") for number in count(1))
    return wanted.name or next(name for name in names if name not in taken)


def set_hidden(user: User, database: Database, collection: str, name: str, hidden: bool) -> Index:
    """Hides or unhides an index. Looking it up first stores its use count, which MongoDB then resets."""
    target, index = _index(database, collection, name, "hidden")
    if index.is_hidden == hidden:
        return index
    _require_room(database)
    _change(database, {"collMod": target, "index": {"name": index.name, "hidden": hidden}})
    kind, verb = ("hidden", "Hid") if hidden else ("unhidden", "Unhid")
    message = f"{verb} the index {index.name} on {_in_full(database, target)}."
    record_event(
        database, f"index.{kind}", message, user, collection=target, name=index.name, keys=index.keys
    )
    with suppress(Refusal):
        return _index(database, target, index.name, "hidden")[1]
    return index


def drop(user: User, database: Database, collection: str, name: str) -> Index:
    target, index = _index(database, collection, name, "dropped")
    _change(database, {"dropIndexes": target, "index": [index.name]})
    message = f"Dropped the index {index.name} {index.pattern} on {_in_full(database, target)}."
    record_event(
        database, "index.dropped", message, user, collection=target, name=index.name, keys=index.keys
    )
    with suppress(Refusal):
        survey(database, [target])  # Clears its use count, so that a rebuilt index starts at 0.
    return index


def _require_room(database: Database) -> None:
    if database.over_quota_since:
        cause = "This sandbox is over its quota, so indexes can only be dropped. Delete some data first."
        raise Conflict("over_quota", cause)
    if database.restriction:
        raise Conflict(database.restriction_code, database.why_restricted)


def _collection(database: Database, name: str, refusal: type[Refusal] = NotFound) -> Collection:
    take_slot(database.team_id, QUERY)
    found = survey_of(database, name)
    for collection in found.collections.values():
        return collection
    cause = f"There is no collection named {bare(name)[:80]!a}. A view has no indexes of its own."
    raise refusal("no_such_collection", cause, field="collection")


def _index(database: Database, collection: str, name: str, participle: str) -> tuple[str, Index]:
    target = _collection(database, collection)
    by_name = {index.name: index for index in target.indexes}
    if not (index := by_name.get(name) or by_name.get(bare(name))):
        cause = f"{target.name} has no index named {bare(name)[:80]!a}."
        raise NotFound("no_such_index", cause, field="name")
    if index.is_id:
        raise Refusal("id_index", f"The _id index cannot be {participle}.", field="name")
    if index.is_building:
        raise Conflict("index_building", f"{index.name} is still being built. Wait, or cancel the build.")
    return target.name, index


def _change(database: Database, command: Document) -> None:
    take_slot(database.team_id, QUERY)
    with (
        mongo_refusals(),
        as_customer(database, writes=True, timeout=TIMEOUT_SECONDS) as db,
    ):
        db.command(command)
