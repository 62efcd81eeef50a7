"""What MongoDB refuses, in words for the customer."""

from collections.abc import Iterator
from contextlib import contextmanager

from bson import json_util
from bson.errors import BSONError
from django.utils.text import Truncator
from pymongo import errors

from controlplane.refusals import Conflict, Refusal
from provisioning.domain.text import sentence

NOT_ALLOWED, LOGIN_REFUSED, NO_PLAN, INTERRUPTED = 13, 18, 291, 11601


class Forbidden(Refusal):
    """MongoDB does not let the customer do it."""

    status = 403


@contextmanager
def mongo_refusals(field: str | None = None) -> Iterator[None]:
    """Turn pymongo's errors into refusals: `with mongo_refusals(), as_customer(database) as db:`."""
    try:
        yield
    except (errors.PyMongoError, BSONError) as error:
        raise refusal_of(error, field) from error


def refusal_of(error: errors.PyMongoError | BSONError, field: str | None = None) -> Refusal:
    """Return the refusal for an error. It may quote the customer's data: keep it out of events and logs."""
    if isinstance(error, errors.NotPrimaryError):
        return Conflict(
            "no_primary",
            "The primary changed during the operation. Check whether it took effect before you try again.",
        )
    if isinstance(error, errors.WriteConcernError):
        return Conflict(
            "unconfirmed", "The primary applied the write, but too few members have acknowledged it."
        )
    if isinstance(error, errors.ExecutionTimeout | errors.NetworkTimeout):
        return Refusal("too_slow", "MongoDB did not finish within the time limit.")
    if isinstance(error, errors.ConnectionFailure):
        return Conflict("unreachable", "The database does not answer. Try again in a few seconds.")
    if not isinstance(error, errors.OperationFailure):
        return Refusal("invalid", f"This cannot be sent to MongoDB: {_brief(str(error))}", field=field)
    said = _brief((error.details or {}).get("errmsg") or str(error))
    if error.code == NOT_ALLOWED:
        return Forbidden("not_allowed", "MongoDB does not allow this database's users to do that.")
    if error.code == INTERRUPTED:
        return Conflict("killed", "Someone killed the operation before it finished.")
    if error.code == NO_PLAN and ("notablescan" in said or "No query solutions" in said):
        message = (
            "No index serves this query, and the server forbids table scans (notablescan). Create an index."
        )
        return Refusal("scans_forbidden", message, field=field)
    if broken_rules := (error.details or {}).get("errInfo", {}).get("details"):
        said += " " + _brief(json_util.dumps(broken_rules))
    if isinstance(error, errors.DuplicateKeyError):
        return Conflict("duplicate_key", f"A unique index refuses this: {said}", field=field)
    return Refusal("refused_by_mongodb", f"MongoDB refused: {said}", field=field)


def _brief(message: str) -> str:
    return sentence(Truncator(message.rpartition(":: caused by :: ")[2].strip()).chars(500))
