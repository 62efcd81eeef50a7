"""Runs a command that writes, so that no election can undo it."""

from typing import Any

from pymongo.database import Database
from pymongo.errors import OperationFailure, WriteConcernError

from provisioning.drivers.connections import Document


def command(database: Database[Document], body: Document, **options: Any) -> Document:
    """Raises WriteConcernError unless a majority has the write. pymongo's `command` would return as usual."""
    try:
        reply: Document = database.command(body | {"writeConcern": {"w": "majority"}}, **options)
    except OperationFailure as error:
        # "It exists already" may speak of an earlier try, which no majority has either.
        _require_confirmed(dict(error.details or {}))
        raise
    _require_confirmed(reply)
    return reply


def _require_confirmed(reply: Document) -> None:
    if error := reply.get("writeConcernError"):
        cause = f"a majority did not acknowledge a write: {error['errmsg']}"
        raise WriteConcernError(cause, error["code"], error | {"errmsg": cause})
