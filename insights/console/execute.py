"""Runs a find or a pipeline, for one page of its documents or for its plan."""

from dataclasses import dataclass, field, replace
from typing import Any

from pymongo.command_cursor import CommandCursor
from pymongo.database import Database as MongoDatabase
from pymongo.errors import ExecutionTimeout, OperationFailure

from controlplane.accounts import access
from controlplane.accounts.models import Role, User
from controlplane.refusals import Refusal
from controlplane.text import one_line
from insights.as_customer import run_command
from insights.console import exact, shards
from insights.console.collections import Kind, look_up
from insights.console.paging import in_stable_order
from insights.console.plans import QueryPlan, read_plan
from insights.console.queries import Query
from insights.console.session import console_session, record_use
from insights.mongo_errors import Forbidden
from provisioning.drivers.connections import Document
from provisioning.models import Database

MAX_PAGE_SIZE = 1000
MAX_BYTES = 2 * 2**20
OUT_OF_TIME = 50


@dataclass(frozen=True)
class Result:
    collection: str
    # None if there is no such collection.
    kind: Kind | None
    # As BSON.
    documents: list[bytes] = field(default_factory=list)
    next_offset: int | None = None
    written_to: str | None = None


def _require_allowed(user: User, database: Database, query: Query) -> None:
    if query.writes:
        access.require(user, Role.MEMBER, database)
    query.require_runnable()


def run(user: User, database: Database, query: Query, offset: int, page_size: int) -> Result:
    _require_allowed(user, database, query)
    if query.writes and query.database not in ("", database.chosen_namespace):
        cause = f"This writes, and the console stays in {database.chosen_namespace}. Remove the “use” first."
        raise Refusal("other_database", cause, field=query.source)
    # In the database's own, the console's user has no other rights.
    if query.writes and database.chosen and query.target_database not in ("", database.chosen):
        cause = f"The console writes only to the database that it shows, which is {database.chosen}."
        raise Refusal("other_database", cause, field=query.source)
    return _write(user, database, query) if query.writes else _read(database, query, offset, page_size)


def explain(user: User, database: Database, query: Query) -> QueryPlan:
    """Explain the whole query, not one page. It runs as the reader, without its $out or $merge."""
    _require_allowed(user, database, query)
    try:
        return _explained(database, query, "executionStats")
    except Refusal as refusal:
        if refusal.code != "too_slow":
            raise
    # The plan of a query that is too slow to finish is the one most worth seeing.
    return _explained(database, query, "queryPlanner")


def _explained(database: Database, query: Query, verbosity: str) -> QueryPlan:
    with console_session(database) as db:
        return _plan(db, replace(query, collection=look_up(db, query.collection)[0]), verbosity)


def _plan(db: MongoDatabase[Document], query: Query, verbosity: str) -> QueryPlan:
    reply = run_command(db, {"explain": exact.sendable(query.command()), "verbosity": verbosity})
    _raise_failure_inside(reply)
    return read_plan(reply)


def _raise_failure_inside(reply: Document) -> None:
    """Raise the failure inside an `explain` reply, which says ok for a query that failed while it ran."""
    for own in shards.replies_of(reply).values():
        _raise_failure_inside(own)
    for part in (reply, *(stage.get("$cursor", {}) for stage in reply.get("stages", ()))):
        stats = part.get("executionStats", {})
        if not stats.get("executionSuccess", True):
            code = stats.get("errorCode")
            raise (ExecutionTimeout if code == OUT_OF_TIME else OperationFailure)(stats["errorMessage"], code)


def _read(database: Database, query: Query, offset: int, page_size: int) -> Result:
    documents: list[bytes] = []
    with console_session(database) as db:
        name, kind = look_up(db, query.collection)
        if offset >= query.options.get("limit", offset + 1):
            return Result(name, kind)
        stable = in_page_order(db, replace(query, collection=name))
        # One more than the page tells whether another follows.
        command = stable.command(offset, page_size + 1)
        size = 0
        with open_cursor(db, command) as cursor:
            for document in cursor:
                raw = bytes(document.raw)
                size += len(raw)
                if size > MAX_BYTES and not documents:
                    raise _too_large(offset, size)
                if size > MAX_BYTES or len(documents) == page_size:
                    return Result(name, kind, documents, offset + len(documents))
                documents.append(raw)
    return Result(name, kind, documents)


def in_page_order(db: MongoDatabase[Document], query: Query) -> Query:
    return in_stable_order(query, lambda: _plan(db, query, "queryPlanner").sorts_in_memory)


def open_cursor(db: MongoDatabase[Document], command: Document) -> CommandCursor[Any]:
    """Run a find or an aggregate, whose documents stay BSON."""
    # The first batch is decoded as the command says, and later ones as the database does.
    return db.with_options(exact.RAW).cursor_command(_top_level(command), codec_options=exact.RAW)


def _too_large(offset: int, size: int) -> Refusal:
    message = (
        f"Document {offset + 1:,} of the result has {size:,} bytes, and the console shows {MAX_BYTES:,} at "
        "a time. Leave out its large fields with a projection."
    )
    return Refusal("result_too_large", message)


def _write(user: User, database: Database, query: Query) -> Result:
    target, sent = one_line(query.target)[:255], False
    try:
        with console_session(database, writes=True) as db:
            name, kind = look_up(db, query.collection)
            # $out would replace its target with nothing, because of a typing mistake.
            if not kind:
                raise Refusal(
                    "no_such_collection", f"There is no collection named {name}.", field="collection"
                )
            sent = True
            run_command(db, _top_level({"aggregate": name, **query.options, "cursor": {}}))
    except Refusal as refusal:
        # MongoDB checks rights before it begins. After any other failure, $merge may be half done.
        if sent and not isinstance(refusal, Forbidden):
            message = f"Ran a pipeline into {target} of {database}. It failed, and may have written a part."
            record_use(database, user, "pipeline_failed", message, target)
        raise
    record_use(database, user, "pipeline_written", f"Ran a pipeline into {target} of {database}.", target)
    return Result(name, kind, written_to=query.target)


def _top_level(command: Document) -> Document:
    """Encode a command's values as bytes.

    The command itself stays a dict, since pymongo adds fields to it.
    """
    return {name: _as_bytes(value) for name, value in command.items()}


def _as_bytes(value: Any) -> Any:
    if isinstance(value, list):
        return [exact.sendable(stage) for stage in value]
    return exact.sendable(value) if isinstance(value, dict) else value
