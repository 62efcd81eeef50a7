"""Slow clients and slow queries for a web server of our own, on loopback."""

import os
import resource
import socket
import ssl
import threading
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import httpx
import pymongo

from tests.support.backups import back_up, succeeded
from tests.support.databases import Hosted
from tests.support.stack import log_in

NEW = "8.0.23"
LARGE_FILE = "/static/drf_spectacular_sidecar/swagger-ui-dist/swagger-ui-bundle.js"


def head(path, *headers, method="GET"):
    return "\r\n".join([f"{method} {path} HTTP/1.1", "Host: localhost", *headers, "", ""]).encode()


# What each kind of client sends at first, and then again and again.
SLOW_CLIENTS = {
    "send nothing": (b"", b""),
    "send half a header": (b"GET /healthz HTTP/1.1\r\nHost: local", b""),
    "trickle a header": (b"GET /healthz HTTP/1.1\r\nX-Slow: ", b"a"),
    "trickle a body": (head("/accounts/login/", "Content-Length: 100000", method="POST"), b"a"),
    "never read": (head(LARGE_FILE), b""),
    "never read a range": (head(LARGE_FILE, "Range: bytes=1-"), b""),
    "pipeline and never read": (head(LARGE_FILE) * 50, b""),
}


def connect(port, sent=b"", source="127.0.0.1"):
    """With a small window, so that the kernel does not read a response in the client's place."""
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16384)
    client.settimeout(30)
    client.bind((source, 0))
    client.connect(("127.0.0.1", port))
    client.sendall(sent)
    return client


@contextmanager
def slow_clients(port, count, first, again=b"", every=0.5):
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    done = threading.Event()

    def trickle():
        while again and not done.wait(every):
            for client in clients:
                with suppress(OSError):  # The server has closed it.
                    client.send(again)

    with ExitStack() as sockets, ThreadPoolExecutor(1) as pool:
        clients = [sockets.enter_context(connect(port, first)) for _ in range(count)]
        pool.submit(trickle)
        try:
            yield clients
        finally:
            done.set()


@contextmanager
def repeating(calls, pause=1.0):
    """Repeats each call in a thread of its own, and counts (status, error code). A refused one pauses."""
    done, answers, lock = threading.Event(), Counter(), threading.Lock()

    def repeat(call):
        while not done.is_set():
            response = call()
            with lock:
                answers[response.status_code, response.json().get("code")] += 1
            if response.is_error:
                done.wait(pause)

    with ThreadPoolExecutor(len(calls)) as pool:
        futures = [pool.submit(repeat, call) for call in calls]
        try:
            yield answers
        finally:
            done.set()
    for future in futures:
        future.result()


def query(hosted, seconds=0):
    """A console query that takes that long on the collection that `with_one_document` fills."""
    body = {
        "collection": "one",
        "filter": f"{{$where: 'sleep({seconds * 1000}) || true'}}" if seconds else "{}",
    }
    return hosted.api.post(f"databases/{hosted.id}/query/", json=body)


def with_one_document(hosted):
    body = {"collection": "one", "document": "{_id: 1}"}
    hosted.api.post(f"databases/{hosted.id}/document/", json=body).raise_for_status()
    return hosted


def new_teams(stack, count):
    """Each has a standalone with one document. A sandbox runs no JavaScript, and so cannot sleep."""
    names = [f"{uuid.uuid4().hex[:8]}@example.com" for _ in range(count)]
    return [with_one_document(Hosted.create(stack, NEW, "single", stack.api_as(name))) for name in names]


def large_download(hosted):
    """The path of a prepared backup that is larger than all buffers on its way."""
    with pymongo.MongoClient(hosted.uri, timeoutMS=120_000) as client:
        client.get_default_database().noise.insert_many({"n": os.urandom(2**20)} for _ in range(40))
    route = f"backups/{back_up(hosted)['id']}/"
    succeeded(hosted.stack, hosted.api.post(f"{route}prepare-download/"))
    return f"/api/v1/{route}download/"


def head_as(hosted, path):
    return head(path, f"Authorization: {hosted.api.headers['Authorization']}")


def bystanders(stack, other):
    """What no load may hold up, by name. Each call fails unless it succeeds."""

    # Loading the trusted certificates would take longer than the login.
    no_trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    def login():
        with httpx.Client(base_url=stack.url, timeout=60, trust_env=False, verify=no_trust) as browser:
            log_in(browser, *stack.login)

    return {
        "/healthz": lambda: other.api.get(f"{stack.url}/healthz").raise_for_status(),
        "a login": login,
        "another team's API call": lambda: other.api.get("databases/").raise_for_status(),
    }
