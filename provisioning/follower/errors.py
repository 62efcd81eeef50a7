"""Tells the errors that pass from those that another try would meet again."""

from collections.abc import Iterator
from contextlib import contextmanager

from pymongo.errors import ConnectionFailure, OperationFailure, PyMongoError, WriteConcernError

from controlplane.refusals import Refusal
from provisioning.drivers.connections import Client, Document

DUPLICATE_KEY = 11000
# The server was busy, stopping, changing its role or still finishing an earlier try's write.
PASSING = (
    *(6, 7, 24, 46, 48, 50, 64, 82, 83, 89, 91, 112, 133, 189, 215, 262, 276, 365),
    *(63, 94, 134, 150, 202, 211, 234, 249),
    *(9001, 10107, 11600, 11601, 11602, 12586, 12587, 13388, 13435, 13436),
)
# The collection was dropped, renamed, redefined or overwritten under a read, or its snapshot is gone.
READ_DISTURBED = (26, 43, 136, 166, 175, 237, 239, 246, 251, 283)
HISTORY_LOST = (280, 286)


def is_passing(error: PyMongoError) -> bool:
    if isinstance(error, ConnectionFailure | WriteConcernError):
        return True
    return isinstance(error, OperationFailure) and error.code in PASSING


def is_expected(error: OperationFailure) -> bool:
    return is_passing(error) or error.code in (*READ_DISTURBED, *HISTORY_LOST)


def cause_of(error: Document) -> str:
    """Returns MongoDB's reason, without the document that it quotes: viewers read this."""
    chain = reversed(error.get("errmsg", "").partition(" dup key: ")[0].split(":: caused by ::"))
    return next(filter(None, (cause.partition("{")[0].strip(".: ") for cause in chain)), "it gave no cause")[
        :300
    ]


def not_taken(target: Client, what: str, error: Document, advice: str = "") -> Refusal:
    if error.get("code") == DUPLICATE_KEY and " index: _id_ " in error.get("errmsg", ""):
        cause = f"Two shards hold the same _id among {what}, and a copy can hold only one."
        return Refusal("not_copyable", f"{cause} {advice or 'Give one of them another _id.'}")
    version = target.server_info()["version"]
    advice = advice or "Choose the source's version, or change that in the source."
    return Refusal("not_copyable", f"MongoDB {version} rejects {what}: {cause_of(error)}. {advice}")


@contextmanager
def refusing(target: Client, what: str, advice: str = "") -> Iterator[None]:
    """Turns an error that the target will always give into a refusal."""
    try:
        yield
    except OperationFailure as error:
        if is_passing(error):
            raise
        raise not_taken(target, what, dict(error.details or {}), advice) from None
