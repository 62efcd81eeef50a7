"""Clients lent to one caller at a time. A process keeps few of them, and none for long.

Each client costs threads and wakes twice a second, and one web process serves the whole fleet.
"""

import threading
import time
from dataclasses import dataclass
from typing import Any

import pymongo
from pymongo.errors import ConnectionFailure
from pymongo.uri_parser_shared import parse_host

from provisioning.drivers.connections import APP_NAME, Client, Endpoint, listens

MOST_KEPT = 16
KEPT_SECONDS = 30.0


@dataclass(frozen=True, eq=False)
class _Kept:
    endpoint: Endpoint
    client: Client
    since: float


_kept: list[_Kept] = []
_lock = threading.Lock()
_sweeper: threading.Timer | None = None


def take(endpoint: Endpoint) -> Client | None:
    with _lock:
        for kept in reversed(_kept):
            if kept.endpoint == endpoint:
                _kept.remove(kept)
                return kept.client
    return None


def make(endpoint: Endpoint) -> Client:
    # pymongo would try a closed port again and again, until its timeout.
    if not listens(endpoint.address):
        raise ConnectionFailure(f"{endpoint.address} does not take connections")
    options: dict[str, Any] = {
        "appname": APP_NAME,
        "directConnection": True,
        "retryReads": False,
        "retryWrites": False,
        "serverMonitoringMode": "poll",
        "heartbeatFrequencyMS": 3_600_000,
        # Customers' documents hold dates beyond the year 9999, and bytes that are not UTF-8.
        "tz_aware": True,
        "datetime_conversion": "DATETIME_AUTO",
        "unicode_decode_error_handler": "replace",
    }
    return pymongo.MongoClient(*parse_host(endpoint.address), **options | dict(endpoint.login))


def put_back(endpoint: Endpoint, client: Client) -> None:
    with _lock:
        _kept.append(_Kept(endpoint, client, time.monotonic()))
        surplus = _kept.pop(0) if len(_kept) > MOST_KEPT else None
        _book_sweep()
    if surplus:
        discard(surplus.client)


def discard(client: Client) -> None:
    """In the background, since closing talks to a member that may hang."""

    def close() -> None:
        with pymongo.timeout(1):
            client.close()

    threading.Thread(target=close, daemon=True).start()


def sweep(older_than: float = 0) -> None:
    with _lock:
        now = time.monotonic()
        stale = [kept for kept in _kept if now - kept.since >= older_than]
        _kept[:] = [kept for kept in _kept if kept not in stale]
    for kept in stale:
        discard(kept.client)


def _book_sweep() -> None:
    global _sweeper
    if _kept and not _sweeper:
        _sweeper = threading.Timer(KEPT_SECONDS, _sweep_as_booked)
        _sweeper.daemon = True
        _sweeper.start()


def _sweep_as_booked() -> None:
    global _sweeper
    sweep(KEPT_SECONDS)
    with _lock:
        _sweeper = None
        _book_sweep()
