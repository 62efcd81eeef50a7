"""A cache of MongoClients that closes idle ones, and never one that is in use.

Each client costs threads and wakes twice a second, and a new one costs a handshake and a login.
"""

import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import pymongo


@dataclass(eq=False)
class CachedClient:
    key: Hashable
    client: pymongo.MongoClient[dict[str, Any]]
    borrowers: int = 0
    released_at: float = 0


class ClientCache:
    """Lends clients by key. Each one that `reuse` or `acquire` returns must be passed to `release` once.

    An `exclusive` cache lends a client to one caller at a time; otherwise callers share it.
    """

    def __init__(self, idle_seconds: float, max_idle: int | None = None, exclusive: bool = False) -> None:
        self.idle_seconds, self.max_idle, self.exclusive = idle_seconds, max_idle, exclusive
        self._by_key: dict[Hashable, list[CachedClient]] = {}
        self._lock = threading.RLock()
        self._timer: threading.Timer | None = None

    def reuse(self, key: Hashable) -> CachedClient | None:
        """Borrow a cached client, or return None if there is none to lend."""
        with self._lock:
            for cached in reversed(self._by_key.get(key, ())):
                if not (self.exclusive and cached.borrowers):
                    cached.borrowers += 1
                    return cached
        return None

    def acquire(self, key: Hashable, create: Callable[[], pymongo.MongoClient[Any]]) -> CachedClient:
        """Borrow a new client, or a shared one that another thread has just created."""
        with self._lock:
            if self.exclusive or not (cached := self.reuse(key)):
                cached = CachedClient(key, create(), borrowers=1)
                self._by_key.setdefault(key, []).append(cached)
            return cached

    def release(self, cached: CachedClient, discard: bool = False) -> None:
        """Return a client. A discarded one is not lent again, and closes when its last borrower is done."""
        with self._lock:
            cached.borrowers -= 1
            cached.released_at = time.monotonic()
            if discard or cached not in self._by_key.get(cached.key, ()):
                self._evict(cached)
            if self.max_idle is not None:
                for surplus in self._idle()[self.max_idle :]:
                    self._evict(surplus)
            self._start_timer(self.idle_seconds)

    def close_idle(self, seconds: float = 0) -> None:
        """Close the clients that have been idle for at least `seconds`."""
        with self._lock:
            for cached in self._idle():
                if time.monotonic() - cached.released_at >= seconds:
                    self._evict(cached)

    def _idle(self) -> list[CachedClient]:
        """Return the clients that nobody has borrowed, most recently used first."""
        idle = (cached for group in self._by_key.values() for cached in group if not cached.borrowers)
        return sorted(idle, key=lambda cached: -cached.released_at)

    def _evict(self, cached: CachedClient) -> None:
        if others := [other for other in self._by_key.pop(cached.key, ()) if other is not cached]:
            self._by_key[cached.key] = others
        if not cached.borrowers:
            # In the background, since closing talks to a member that may hang.
            threading.Thread(target=_close, args=[cached.client], daemon=True).start()

    def _start_timer(self, seconds: float) -> None:
        if not self._timer:
            self._timer = threading.Timer(seconds, self._expire)
            self._timer.daemon = True
            self._timer.start()

    def _expire(self) -> None:
        with self._lock:
            self._timer = None
            self.close_idle(self.idle_seconds)
            if idle := self._idle():
                self._start_timer(idle[-1].released_at + self.idle_seconds - time.monotonic())


def _close(client: pymongo.MongoClient[Any]) -> None:
    with pymongo.timeout(1):
        client.close()
