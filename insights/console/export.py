"""Streams a query's whole result as a file, holding one batch of documents at a time."""

import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import pymongo
from django.http import StreamingHttpResponse
from django.utils import timezone
from django.utils.http import content_disposition_header
from django.utils.text import slugify
from pymongo.database import Database as MongoDatabase

from controlplane.accounts.models import User
from controlplane.pool import EXPORT, take_slot
from controlplane.refusals import Refusal
from controlplane.text import one_line
from insights.as_customer import borrowed
from insights.console import exact, execute, formats, session
from insights.console.collections import look_up
from insights.console.formats import CsvFile, Format, JsonFile
from insights.console.queries import Query
from insights.mongo_errors import mongo_refusals
from provisioning.drivers.connections import TIMEOUT_SECONDS, Document
from provisioning.models import Database

# Of MongoDB's own work, which it counts over all of a cursor's batches. Also the longest wait for one.
QUERY_SECONDS = 60.0
# To read the result once for its columns. The client hears nothing meanwhile, and may have left.
SURVEY_SECONDS = 60.0
# A slow reader holds one of few slots.
TOTAL_SECONDS = 3600.0
BATCH_DOCUMENTS = 1000
CHUNK_CHARACTERS = 64 * 2**10
# A result up to this size is kept from the search for its columns, so the query runs once.
KEPT_BYTES = 4 * 2**20


@dataclass(frozen=True)
class Options:
    format: Format = Format.JSON
    canonical: bool = False
    columns: Sequence[str] = ()
    for_spreadsheets: bool = True


class Incomplete(ConnectionAbortedError):
    """Makes the web server drop the connection without the last chunk, so that the download fails.

    As an OSError it is not logged. Its cause can quote the customer's data.
    """


def download(user: User, database: Database, query: Query, options: Options) -> StreamingHttpResponse:
    """Start an export. What fails before MongoDB's first batch is a Refusal. The caller checks the role."""
    _require_exportable(database, query, options)
    take_slot(database.team_id, EXPORT)
    chunks = _chunks(user, database, query, options)
    # Only a generator that has started cleans up when Django closes it.
    next(chunks)
    name = f"{slugify(query.collection)[:100] or 'export'}-{timezone.now():%Y%m%d-%H%M%S}.{options.format}"
    response = StreamingHttpResponse(chunks, content_type=options.format.content_type)
    response["Content-Disposition"] = content_disposition_header(True, name) or ""
    response["Cache-Control"] = "no-store"
    if caution := query.caution(database.chosen_namespace):
        response["Changeover-Warning"] = caution
    return response


def _require_exportable(database: Database, query: Query, options: Options) -> None:
    query.require_runnable()
    if query.writes or query.explains:
        cause = "An export only reads documents. Remove the $out, $merge or .explain()."
        raise Refusal("not_exportable", cause, field=query.source)
    if query.database not in ("", database.chosen_namespace):
        cause = f"This would export from {database.chosen_namespace}. Remove the “use” first."
        raise Refusal("other_database", cause, field=query.source)
    if options.columns and options.format != Format.CSV:
        cause = "Columns are for CSV. For JSON, choose the fields with a projection."
        raise Refusal("invalid_column", cause, field="columns")


def _chunks(user: User, database: Database, query: Query, options: Options) -> Generator[str, None, None]:
    """Yield "" once the export has begun, and then the file."""
    chosen = formats.named_columns(options.columns)
    with _refusals(), borrowed(database) as db:
        query = _resolved(db, query)
        kept: list[bytes] | None = None
        file: CsvFile | JsonFile = JsonFile(options.format == Format.JSON, options.canonical)
        if options.format == Format.CSV:
            columns, kept = (chosen, None) if chosen else _survey(db, query)
            file = CsvFile(columns, bool(chosen), options.for_spreadsheets)
        with _reading(db, query, kept) as documents:
            yield from _audited(_Log(user, database, query.collection, options.format), file, documents)


def _resolved(db: MongoDatabase[Document], query: Query) -> Query:
    with pymongo.timeout(QUERY_SECONDS):
        name, kind = look_up(db, query.collection)
        # An empty file would hide the typing mistake.
        if not kind:
            raise Refusal("no_such_collection", f"There is no collection named {name}.", field="collection")
        return execute.in_page_order(db, replace(query, collection=name))


@contextmanager
def _reading(
    db: MongoDatabase[Document], query: Query, kept: list[bytes] | None = None
) -> Iterator[Iterable[bytes]]:
    """Run the query, unless its result was kept, and end its cursor afterwards. The documents are BSON."""
    if kept is not None:
        yield kept
        return

    def fetch() -> bytes | None:
        with _refusals(), pymongo.timeout(QUERY_SECONDS):
            document = next(cursor, None)
        return None if document is None else bytes(document.raw)

    with pymongo.timeout(QUERY_SECONDS):
        cursor = execute.open_cursor(db, query.command()).batch_size(BATCH_DOCUMENTS)
    try:
        yield iter(fetch, None)
    finally:
        with pymongo.timeout(TIMEOUT_SECONDS):
            cursor.close()


def _survey(db: MongoDatabase[Document], query: Query) -> tuple[dict[formats.Path, None], list[bytes] | None]:
    """Read the whole result for its columns. Return them, with the result if it is small."""
    kept: list[bytes] = []
    size, deadline = 0, time.monotonic() + SURVEY_SECONDS

    def decoded(raw: bytes) -> Document:
        nonlocal size
        if (size := size + len(raw)) <= KEPT_BYTES:
            kept.append(raw)
        if time.monotonic() > deadline:
            cause = f"Reading the result for its columns took more than {SURVEY_SECONDS:g} s."
            raise Refusal("columns_required", f"{cause} Name the columns, or export JSON.", field="columns")
        return exact.decode(raw)

    with _reading(db, query) as documents:
        columns = formats.columns_of(map(decoded, documents))
    return columns, kept if size <= KEPT_BYTES else None


@dataclass
class _Log:
    """An export's entries in the audit log. They name the collection, and hold none of the query's values."""

    user: User
    database: Database
    collection: str
    format: Format
    documents: int = 0

    def record(self, what: str, sentence: str) -> None:
        name = one_line(self.collection)[:255]
        count = f"{self.documents:,} document{'' if self.documents == 1 else 's'}"
        message = sentence.format(source=f"{name} of {self.database} as {self.format.upper()}", count=count)
        figures = {"format": self.format, "documents": self.documents}
        session.record_use(self.database, self.user, what, message, name, **figures)


def _audited(log: _Log, file: CsvFile | JsonFile, documents: Iterable[bytes]) -> Iterator[str]:
    # Before any data leaves, so that not even a killed process hides an export.
    log.record("export_started", "Started an export from {source}.")
    try:
        yield ""
        yield from _text(log, file, documents)
    except GeneratorExit:
        log.record("export_abandoned", "The download from {source} was interrupted after at most {count}.")
        raise
    except Exception:
        log.record("export_failed", "The export from {source} failed after {count}.")
        raise
    log.record("exported", "Exported {count} from {source}.")


def _text(log: _Log, file: CsvFile | JsonFile, documents: Iterable[bytes]) -> Iterator[str]:
    text, deadline = file.head(), time.monotonic() + TOTAL_SECONDS
    try:
        for raw in documents:
            if time.monotonic() > deadline:
                cause = f"It took more than {TOTAL_SECONDS / 60:g} minutes. Export a part at a time."
                raise Refusal("too_slow", cause)
            text += file.entry(exact.decode(raw), is_first=not log.documents)
            log.documents += 1
            if len(text) >= CHUNK_CHARACTERS:
                yield text
                text = ""
    except Exception as error:
        is_refusal = isinstance(error, Refusal)
        cause = one_line(str(error)) if is_refusal else "Changeover had an internal error."
        # A proxy or a script can overlook the broken transfer, so the file says it too.
        notice = f"EXPORT FAILED after {log.documents:,} documents. This file is incomplete. {cause}"
        yield text + file.broken_tail(notice)
        if is_refusal:
            raise Incomplete from None
        raise
    yield text + file.tail()


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        with mongo_refusals():
            yield
    except Refusal as refusal:
        if refusal.code != "too_slow":
            raise
        message = f"MongoDB needed more than an export's {QUERY_SECONDS:g} s, and stopped. Explain shows why."
        raise Refusal("too_slow", message) from refusal
