"""Makes a process's threads wait in turn for SQLite's write lock.

SQLite has no queue. A waiter polls, ever more rarely, so newcomers overtake it for seconds on end.
Here only the first in line polls. Other processes get their chance between its polls.
"""

import sqlite3
import threading
from collections.abc import Callable
from typing import Any

from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created
from django.dispatch import receiver

# Then a thread polls too. Behind a lock that stays taken, all would otherwise wait out each other's timeouts.
PATIENCE_SECONDS = 5
WRITES = ("BEGIN IMMEDIATE", "INSERT", "UPDATE", "DELETE")

_first_in_line = threading.Lock()


@receiver(connection_created)
def _join(connection: BaseDatabaseWrapper, **_: Any) -> None:
    if connection.vendor == "sqlite" and _in_turn not in connection.execute_wrappers:
        # In front, since `execute_wrapper` removes the last one as it ends.
        connection.execute_wrappers.insert(0, _in_turn)


def _in_turn(execute: Callable, sql: str, params: Any, many: bool, context: dict[str, Any]) -> Any:
    own: sqlite3.Connection = context["connection"].connection
    is_first = (
        not own.in_transaction and sql.startswith(WRITES) and _first_in_line.acquire(timeout=PATIENCE_SECONDS)
    )
    try:
        return execute(sql, params, many, context)
    finally:
        if is_first:
            _first_in_line.release()
