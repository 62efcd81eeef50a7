"""Runs `createIndexes` in a background thread. Only the client that waits learns why a build failed.

A build outlives its client and its primary. The same command, sent again, waits for it; and if the build
has failed meanwhile, it fails anew with the same cause. So losing an attempt loses nothing.
"""

import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass, field

from django.db import connection
from django.db.models import prefetch_related_objects

from insights.as_customer import as_customer, run_command
from insights.console.exact import sendable
from insights.console.syntax import parse_document
from insights.indexes.params import BuildParams, database_of
from provisioning.models import Operation

DEADLINE_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Attempt:
    member: str
    ending: Future[None] = field(default_factory=Future)
    began: float = field(default_factory=time.monotonic)


_attempts: dict[str, Attempt] = {}
_lock = threading.Lock()


def current(operation: Operation) -> Attempt | None:
    return _attempts.get(str(operation.pk))


def begin(operation: Operation, primary: str) -> Attempt:
    prefetch_related_objects([operation.database], "deployment__members")
    attempt = Attempt(primary)
    with _lock:
        # Drops the attempts of operations that another worker, or a delete, has ended.
        for key in [key for key, old in _attempts.items() if attempt.began - old.began > DEADLINE_SECONDS]:
            del _attempts[key]
        _attempts[str(operation.pk)] = attempt
    threading.Thread(target=_wait, args=[operation, attempt], name="index-build", daemon=True).start()
    return attempt


def forget(operation: Operation) -> None:
    with _lock:
        _attempts.pop(str(operation.pk), None)


def _wait(operation: Operation, attempt: Attempt) -> None:
    params = BuildParams.of(operation)
    try:
        with as_customer(
            database_of(operation), writes=True, member=attempt.member, timeout=DEADLINE_SECONDS
        ) as db:
            spec = sendable(parse_document(params.spec))
            command = {"createIndexes": params.collection, "indexes": [spec], "comment": str(operation.pk)}
            run_command(db, command)
        attempt.ending.set_result(None)
    except Exception as error:
        attempt.ending.set_exception(error)
    finally:
        connection.close()
