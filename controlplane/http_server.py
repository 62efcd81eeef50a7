"""A gunicorn worker that serves with waitress, which reads requests and writes responses outside the threads.

Waitress alone lets a client trickle for ever, and stops accepting at its connection limit. This adds
deadlines, and makes room by closing the connections that have waited longest.
"""

import gc
import resource
import signal
import socket
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace
from typing import Any

from django.conf import settings
from django.urls import get_resolver
from gunicorn.workers import base
from waitress import wasyncore
from waitress.adjustments import Adjustments
from waitress.buffers import OverflowableBuffer
from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser
from waitress.server import TcpWSGIServer
from waitress.utilities import BadRequest

from controlplane.pacing import Pacer

# To send a whole request, to read anything of a response, or to stay idle.
CLIENT_SECONDS = 60
MAX_CONNECTIONS = 1000
MAX_BUFFERED_BYTES = 128 * 2**20
MAX_HEADER_BYTES = 64 * 2**10
# Builds of Python for old systems, such as conda's, lack its name.
TCP_NOTSENT_LOWAT = 25


class _Adjustments(Adjustments):
    max_request_header_size = MAX_HEADER_BYTES
    # `Server` keeps below MAX_CONNECTIONS unless every connection has a whole request waiting for a thread.
    connection_limit = MAX_CONNECTIONS + 10
    cleanup_interval = 1
    # Nothing goes to a temporary file: bodies hold keys and customers' documents.
    inbuf_overflow = outbuf_overflow = sys.maxsize
    # A stream's thread waits while more than this is unsent.
    outbuf_high_watermark = 8 * 2**20
    recv_bytes = 64 * 2**10
    # Django reads them, by CHANGEOVER_PROXY_COUNT.
    clear_untrusted_proxy_headers = False
    log_socket_errors = False
    # The kernel would take megabytes for each client that does not read, and hide a slow one's progress.
    socket_options = [*Adjustments.socket_options, (socket.IPPROTO_TCP, TCP_NOTSENT_LOWAT, 2**17)]


class _Body(OverflowableBuffer):
    """Keeps only enough of a body that is too large for Django to refuse it with its own message."""

    def append(self, data: bytes) -> None:
        if len(self) <= settings.DATA_UPLOAD_MAX_MEMORY_SIZE:
            super().append(data)


class _Request(HTTPRequestParser):
    def __init__(self, adjustments: Adjustments) -> None:
        super().__init__(adjustments)
        self.began = time.time()

    def parse_header(self, header: bytes) -> None:
        super().parse_header(header)
        if self.body_rcv is not None:
            self.body_rcv.buf = _Body(self.adj.inbuf_overflow)

    def received(self, data: bytes) -> int:
        consumed = super().received(data)
        # Waitress would keep these at any length.
        chunks = self.body_rcv if self.chunked else None
        if chunks is not None and len(chunks.control_line) + len(chunks.trailer) > MAX_HEADER_BYTES:
            self.error, self.completed = BadRequest("A chunk's size line or the trailer is too long."), True
        if self.completed and not self.empty and consumed < len(data):
            # Between pipelined requests, a thread would wait for the client to read. It sends the rest again.
            self.headers["CONNECTION"] = "close"
            return len(data)
        return consumed


class _Connection(HTTPChannel):
    parser_class = _Request
    _is_sending = False

    def _flush_some(self, do_close: bool = True) -> bool:
        self._is_sending = True
        try:
            return super()._flush_some(do_close)
        finally:
            self._is_sending = False

    def writable(self) -> bool:
        # The loop would spin while a thread sends, and slow that thread. It is woken for what is left over.
        return not self._is_sending and super().writable()

    @property
    def waits_for_client(self) -> bool:
        return bool(self.total_outbufs_len or not self.requests)

    @property
    def waiting_since(self) -> float:
        """Returns when the wait for the client began. Further bytes of a request do not reset it."""
        request = self.request
        return request.began if request and not self.total_outbufs_len else self.last_activity

    @property
    def buffered_bytes(self) -> int:
        """Counts the bytes in memory, except a running download's, which `controlplane.pool` bounds."""
        request = self.request
        unfinished = request.header_bytes_received + len(request.body_rcv or b"") if request else 0
        return unfinished + (0 if self.requests else self.total_outbufs_len)


class Server(TcpWSGIServer):
    channel_class = _Connection

    def __init__(self, application: Callable, listener: socket.socket, threads: int) -> None:
        # Waitress's own pool uses all its threads in turn, and each would keep a connection to SQL.
        pool, pacer = ThreadPoolExecutor(threads), Pacer()
        super().__init__(
            partial(_serve, application),
            _sock=listener,
            bind_socket=False,
            sockinfo=(listener.family, listener.type, listener.proto, listener.getsockname()),
            dispatcher=SimpleNamespace(
                add_task=lambda connection: pool.submit(pacer.run, connection.service)
            ),
            adj=_Adjustments(),
        )

    @property
    def connections(self) -> list[_Connection]:
        return list(self.active_channels.values())

    def poll(self) -> None:
        wasyncore.poll2(1, self._map)

    def handle_accept(self) -> None:
        super().handle_accept()
        if len(self.active_channels) > MAX_CONNECTIONS:
            self._make_room()

    def _make_room(self) -> None:
        waiting = [one for one in self.connections[:-1] if one.waits_for_client]
        for address, _ in Counter(one.addr[0] for one in waiting).most_common(1):
            theirs = (one for one in waiting if one.addr[0] == address)
            min(theirs, key=lambda one: one.waiting_since).handle_close()

    def maintenance(self, now: float) -> None:
        for connection in self.connections:
            if connection.waits_for_client and now - connection.waiting_since > CLIENT_SECONDS:
                connection.handle_close()
        self._free_memory()

    def _free_memory(self) -> None:
        holders = [one for one in self.connections if one.buffered_bytes]
        total = sum(one.buffered_bytes for one in holders)
        for connection in sorted(holders, key=lambda one: one.waiting_since):
            if total <= MAX_BUFFERED_BYTES:
                break
            total -= connection.buffered_bytes
            connection.handle_close()


def _serve(application: Callable, environ: dict[str, Any], start_response: Callable) -> Iterable[bytes]:
    if environ["REMOTE_ADDR"] in ("127.0.0.1", "::1") and environ.get("HTTP_X_FORWARDED_PROTO") == "https":
        environ["wsgi.url_scheme"] = "https"
    # The loop sends a whole static file by itself, but a thread would have to copy a part of one.
    environ.pop("HTTP_RANGE", None)
    response = application(environ, start_response)
    if environ["REQUEST_METHOD"] != "HEAD":
        return response
    # Django and waitress each leave it to the other to drop the body.
    response.close()
    return []


def _spare_the_collector() -> None:
    """Loads every view, and keeps the garbage collector off what is loaded. It stops all threads to look."""
    get_resolver().reverse_dict  # noqa: B018
    gc.freeze()
    # At Python's 700 it runs several times in each request, on objects that are still in use.
    gc.set_threshold(20_000)


class Worker(base.Worker):
    def run(self) -> None:
        # The usual soft limit is 1,024, and a connection can have a static file open too.
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        _spare_the_collector()
        server = Server(self.wsgi, self.sockets[0].sock, self.cfg.threads)

        def stop(*_: Any) -> None:
            self.alive = False
            server.pull_trigger()

        signal.signal(signal.SIGTERM, stop)
        while self.alive:
            self.notify()
            server.poll()
        # Gunicorn kills the worker after `graceful_timeout`.
        server.del_channel()
        while any(one.requests or one.total_outbufs_len for one in server.connections):
            server.poll()
