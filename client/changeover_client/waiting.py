"""Polls the server until work has ended, or needs a person."""

import time
from collections.abc import Callable
from typing import TypeVar, Unpack

from changeover_client.client import Client
from changeover_client.requests import VersionChange
from changeover_client.responses import Operation, Preview

T = TypeVar("T")
UNFINISHED = ("queued", "running", "paused")
SHORTEST_PAUSE, LONGEST_PAUSE = 0.25, 2.0
# A pending check shows its progress, as of a download. One that stays the same has a host that is away.
STALLED_CHECK_SECONDS = 180


def poll(first: T, fetch: Callable[[], T], is_done: Callable[[T], bool], timeout: float | None = None) -> T:
    """Returns the first value that is done, or the latest when `timeout` seconds have passed."""
    began, value = time.monotonic(), first
    while not is_done(value):
        waited = time.monotonic() - began
        left = LONGEST_PAUSE if timeout is None else timeout - waited
        if left <= 0:
            break
        time.sleep(min(max(waited / 30, SHORTEST_PAUSE), LONGEST_PAUSE, left))
        value = fetch()
    return value


def is_finished(operation: Operation) -> bool:
    return operation["state"] not in UNFINISHED


def needs_person(operation: Operation) -> bool:
    return not is_finished(operation) and (operation["state"] == "paused" or bool(operation["awaiting"]))


def is_at_rest(operation: Operation) -> bool:
    return is_finished(operation) or needs_person(operation)


def wait(
    client: Client,
    operation: Operation,
    *,
    timeout: float | None = None,
    on_progress: Callable[[Operation], None] = lambda operation: None,
    until: Callable[[Operation], bool] = is_at_rest,
) -> Operation:
    """Returns the operation once it has ended, is paused or is `awaiting` a person, or after `timeout`."""

    def is_done(latest: Operation) -> bool:
        on_progress(latest)
        return until(latest)

    with client.transport.within(timeout):
        return poll(operation, lambda: client.operation(operation["id"]), is_done, timeout)


def checked_change(
    client: Client,
    deployment: str,
    *,
    timeout: float | None = None,
    on_pending: Callable[[str], None] = lambda detail: None,
    **fields: Unpack[VersionChange],
) -> Preview:
    """Repeats a version change's dry run until every check has run, or the pending ones stop progressing."""
    first_seen: dict[str, float] = {}

    def fetch() -> Preview:
        return client.preview_change_version(deployment, **fields)

    def is_done(preview: Preview) -> bool:
        if not preview["is_pending"]:
            return True
        detail = next((check["detail"] for check in preview["checks"] if check["result"] == "deferred"), "")
        on_pending(detail)
        return time.monotonic() - first_seen.setdefault(detail, time.monotonic()) > STALLED_CHECK_SECONDS

    first = fetch()
    with client.transport.within(timeout):
        return poll(first, fetch, is_done, timeout)
