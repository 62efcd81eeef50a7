"""Distinguishes external errors, which a step waits out, from bugs, which waiting does not fix."""

from filelock import Timeout
from pymongo import errors

from controlplane.outages import is_disk_full
from controlplane.refusals import Refusal
from provisioning.engine.outcomes import DISK_FULL

MAX_LENGTH = 300


def cause_of(error: Exception) -> str | None:
    """Returns an error's cause for the customer, or None for a bug. A library's text would name internals."""
    if is_disk_full(error):
        return DISK_FULL
    if isinstance(error, Refusal):
        return str(error)
    if isinstance(error, Timeout):
        return "other work on this database has to finish first"
    if isinstance(error, OSError):
        return f"the host reports: {error.strerror}" if error.strerror else str(error)[:MAX_LENGTH]
    return _mongodb_cause(error) if isinstance(error, errors.PyMongoError) else None


def _mongodb_cause(error: errors.PyMongoError) -> str:
    if type(error) is errors.ConnectionFailure:
        return str(error)[:MAX_LENGTH]  # Raised by our drivers, in their own words.
    if isinstance(error, errors.NotPrimaryError):
        return "the primary has changed"
    if isinstance(error, errors.OperationFailure) and (said := (error.details or {}).get("errmsg")):
        return f"MongoDB reports: {said[:MAX_LENGTH]}"
    return "a member does not answer"
