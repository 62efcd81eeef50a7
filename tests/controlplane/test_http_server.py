"""The web server's limits, on real sockets and with a small application."""

import socket
import threading
import time
from contextlib import suppress

import httpx
import pytest
from django.conf import settings

from controlplane import http_server
from tests.support.crowds import connect, head, slow_clients
from tests.support.waiting import until

MEGABYTE = b"x" * 2**20
HALF_A_HEADER = b"GET / HTTP/1.1\r\nX-Slow: "


class Site:
    """It has one thread, so a client that holds it stops every other."""

    def __init__(self):
        self.stream_closed = threading.Event()
        listener = socket.create_server(("127.0.0.1", 0))
        self.port = listener.getsockname()[1]
        self.server = http_server.Server(self, listener, threads=1)

    def __call__(self, environ, start_response):
        path = environ["PATH_INFO"]
        if path == "/stream":
            start_response("200 OK", [])
            return self._stream()
        if path == "/slow":
            time.sleep(2.5)
        body = f"{environ['wsgi.url_scheme']} {len(environ['wsgi.input'].read())}".encode()
        body = MEGABYTE * 10 if path == "/large" else body
        start_response("200 OK", [("Content-Length", str(len(body)))])
        return (chunk for chunk in [body])

    def _stream(self):
        try:
            while True:
                yield MEGABYTE
        finally:
            self.stream_closed.set()

    def ask(self, method="GET", path="/", **more):
        return httpx.request(
            method, f"http://127.0.0.1:{self.port}{path}", timeout=20, trust_env=False, **more
        )

    def holds(self, client):
        return any(connection.addr == client.getsockname() for connection in self.server.connections)


@pytest.fixture
def site():
    site, done = Site(), threading.Event()

    def serve():
        while not done.is_set():
            site.server.poll()

    (thread := threading.Thread(target=serve)).start()
    yield site
    done.set()
    site.server.pull_trigger()
    thread.join()
    for connection in site.server.connections:
        connection.handle_close()
    site.server.close()


def everything(client):
    received = bytearray()
    with suppress(ConnectionResetError):
        while chunk := client.recv(2**16):
            received += chunk
    return bytes(received)


def test_clients_that_stall_or_trickle_are_closed_but_not_one_that_waits_for_us(site, monkeypatch):
    monkeypatch.setattr(http_server, "CLIENT_SECONDS", 1)
    with (
        connect(site.port),
        connect(site.port, head("/large")),
        slow_clients(site.port, 1, HALF_A_HEADER, b"a", every=0.1),
        slow_clients(site.port, 1, head("/", "Content-Length: 100000", method="POST"), b"a", every=0.1),
    ):
        assert site.ask(path="/slow").text == "http 0"
        until(lambda: not site.server.connections, timeout=10)


def test_a_download_that_nobody_reads_buffers_little_and_gives_its_thread_back(site, monkeypatch):
    with connect(site.port, head("/stream")):
        (connection,) = until(lambda: site.server.connections)
        until(lambda: connection.total_outbufs_len > 8 * 2**20)
        time.sleep(0.2)
        assert connection.total_outbufs_len < 10 * 2**20
        monkeypatch.setattr(http_server, "CLIENT_SECONDS", 0.5)
        assert site.stream_closed.wait(10)


def test_a_download_that_is_read_slowly_goes_on(site, monkeypatch):
    monkeypatch.setattr(http_server, "CLIENT_SECONDS", 1)
    with connect(site.port, head("/stream")) as client:
        for _ in range(100):
            assert client.recv(2**14)
            time.sleep(0.025)
        assert site.holds(client)


def test_pipelined_requests_hold_no_thread_and_end_after_the_first(site):
    with connect(site.port, head("/large") * 3) as client:
        assert client.recv(12) == b"HTTP/1.1 200"
        assert site.ask().status_code == 200
        headers, _, body = everything(client).partition(b"\r\n\r\n")
    assert b"Connection: close" in headers
    assert len(body) == 10 * 2**20


def test_a_flood_pushes_out_only_its_own_connections(site, monkeypatch):
    monkeypatch.setattr(http_server, "MAX_CONNECTIONS", 20)
    with (
        connect(site.port, HALF_A_HEADER, source="127.0.0.2") as oldest,
        slow_clients(site.port, 60, HALF_A_HEADER) as flood,
    ):
        assert site.ask().status_code == 200
        assert [site.holds(client) for client in flood] == [False] * 42 + [True] * 18
        oldest.sendall(b"done\r\n\r\n")
        assert oldest.recv(12) == b"HTTP/1.1 200"


def test_unread_responses_beyond_the_memory_limit_are_dropped_oldest_first(site, monkeypatch):
    monkeypatch.setattr(http_server, "MAX_BUFFERED_BYTES", 15 * 2**20)
    with connect(site.port, head("/large")) as first:
        first.recv(1)
        time.sleep(0.5)
        with connect(site.port, head("/large", "Connection: close")) as second:
            until(lambda: not site.holds(first), timeout=10)
            assert everything(second).endswith(MEGABYTE * 10)


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_is_kept_whole_up_to_the_limit_and_little_beyond(site, chunked):
    def kept(body):
        return int(site.ask("POST", content=iter([body]) if chunked else body).text.split()[1])

    limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
    assert kept(b"x" * limit) == limit
    assert limit < kept(b"x" * 10 * limit) < 1.1 * limit


@pytest.mark.parametrize(
    ("start", "status"),
    [(HALF_A_HEADER, b"431"), (head("/", "Transfer-Encoding: chunked", method="POST"), b"400")],
)
def test_a_line_without_end_is_refused(site, start, status):
    with connect(site.port, start + b"1" * (http_server.MAX_HEADER_BYTES + 1)) as client:
        assert client.recv(12).endswith(status)


def test_head_is_answered_without_a_body(site):
    with connect(site.port, head("/large", "Connection: close", method="HEAD")) as client:
        headers, _, body = everything(client).partition(b"\r\n\r\n")
    assert (b"Content-Length: 10485760" in headers, len(body)) == (True, 0)


@pytest.mark.parametrize(("source", "scheme"), [("127.0.0.1", b"https"), ("127.0.0.2", b"http")])
def test_only_a_local_proxy_sets_the_scheme(site, source, scheme):
    with connect(site.port, head("/", "X-Forwarded-Proto: https", "Connection: close"), source) as client:
        assert everything(client).endswith(b"\r\n\r\n" + scheme + b" 0")


def test_requests_start_in_turn(site, monkeypatch):
    turns = []
    monkeypatch.setattr(http_server.Pacer, "_await_turn", lambda pacer: turns.append(pacer))
    assert site.ask().status_code == 200
    assert len(turns) == 1
