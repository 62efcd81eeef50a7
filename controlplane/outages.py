"""Distinguishes an outage of SQL, Redis or the disk from a bug. An outage needs no traceback."""

import errno
import logging
import sqlite3

import redis
from celery.beat import SchedulingError
from django import db
from kombu.exceptions import OperationalError as BrokerError

from controlplane.refusals import Unavailable

# SQLSTATE classes: connection exceptions, insufficient resources, and a server that stops or starts.
_POSTGRESQL_AWAY = ("08", "53", "57P")
_SQLITE_AWAY = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)
_SQL_AWAY = "Changeover cannot use its metadata database at the moment. Try again in a minute."
_DISK_FULL = "Changeover's disk is full. Try again once an operator has made room."


def is_disk_full(error: BaseException | None) -> bool:
    is_os_error = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    return is_os_error or _sqlite_code(error) == sqlite3.SQLITE_FULL


def outage_behind(error: BaseException | None) -> Unavailable | None:
    if is_disk_full(error):
        return Unavailable("disk_full", _DISK_FULL)
    return Unavailable("sql_unavailable", _SQL_AWAY) if _is_sql_away(error) else None


def _is_sql_away(error: BaseException | None) -> bool:
    if not isinstance(error, db.OperationalError):
        return False
    if code := _sqlite_code(error):
        return code in _SQLITE_AWAY
    # Without a state, no server has answered.
    state = getattr(error.__cause__, "sqlstate", "")
    return state is None or state.startswith(_POSTGRESQL_AWAY)


def _is_redis_away(error: BaseException | None) -> bool:
    cause = error.__context__ if isinstance(error, SchedulingError) else error
    return isinstance(cause, redis.ConnectionError | redis.TimeoutError | BrokerError)


def _sqlite_code(error: BaseException | None) -> int:
    """Returns SQLite's primary result code, which is the low byte."""
    return getattr(error and error.__cause__, "sqlite_errorcode", 0) & 0xFF


def _name_of(error: BaseException | None) -> str | None:
    kinds = {
        "A disk is full": is_disk_full,
        "The metadata database is unreachable": _is_sql_away,
        "Redis is unreachable": _is_redis_away,
    }
    return next((name for name, fits in kinds.items() if fits(error)), None)


class Brief(logging.Filter):
    """Logs an outage as one line, and only now and then, since every task and request meets it."""

    QUIET_SECONDS = 10

    def __init__(self) -> None:
        super().__init__()
        self._quiet_until = 0.0

    def filter(self, record: logging.LogRecord) -> bool:
        error = record.exc_info[1] if record.exc_info else None
        if not (what := _name_of(error)):
            return True
        if record.created < self._quiet_until:
            return False
        self._quiet_until = record.created + self.QUIET_SECONDS
        record.msg, record.args = "%s, and work waits for it: %s", (what, " ".join(str(error).split()))
        record.exc_info = record.exc_text = None
        return True
