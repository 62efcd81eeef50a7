"""Lists collections and indexes, whatever dates their validators, pipelines and partial filters hold.

pymongo's own helpers ignore a client's codec, and fail on a date before the year 1 or after 9999.
"""

from typing import Any

from bson.codec_options import CodecOptions, DatetimeConversion
from pymongo.database import Database
from pymongo.errors import OperationFailure

from controlplane.times.names import keep_as_typed
from provisioning.drivers.connections import Document

NO_SUCH_COLLECTION = 26
ANY_DATE: CodecOptions[Document] = CodecOptions(
    tz_aware=True, datetime_conversion=DatetimeConversion.DATETIME_AUTO
)


def list_collections(
    database: Database[Document], match: Document | None = None, codec: CodecOptions[Any] = ANY_DATE
) -> list[Document]:
    return _listed(database, {"listCollections": 1, "filter": match or {}}, codec)


def list_indexes(
    database: Database[Document], collection: str, codec: CodecOptions[Any] = ANY_DATE, **options: bool
) -> list[Document]:
    try:
        return _listed(database, {"listIndexes": collection, **options}, codec)
    except OperationFailure as error:
        if error.code != NO_SUCH_COLLECTION:
            raise
        return []


def _listed(database: Database[Document], command: Document, codec: CodecOptions[Any]) -> list[Document]:
    # The first batch is decoded as the command says, and later ones as the database does.
    listed = list(database.with_options(codec).cursor_command(command | {"cursor": {}}, codec_options=codec))
    for entry in listed:
        keep_as_typed(entry.get("name", ""))
    return listed
