"""Whether a database is held to its quota."""

from contextlib import suppress

from pymongo.errors import OperationFailure


def takes_inserts(data):
    with suppress(OperationFailure):
        return data.notes.insert_one({})
    return False
