"""A local web server with one tarball on it."""

import hashlib
import io
import tarfile
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from pathlib import Path

from provisioning.drivers.programs import Release
from tests.support.local_server import LocalServer


def mongod_script(version):
    return f"#!/bin/sh\necho 'db version v{version}'\n"


def tarball_of(files):
    """A value that is a Path makes a link to it."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            if isinstance(text, Path):
                entry.type, entry.linkname = tarfile.SYMTYPE, str(text)
                archive.addfile(entry)
            else:
                entry.size, entry.mode = len(text), 0o700
                archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


@dataclass
class Download:
    body: bytes
    url: str = ""
    status: int = 200
    announced: int | None = None
    requests: int = 0
    # Clear it to make the server hang before the body.
    flowing: threading.Event = field(default_factory=threading.Event)

    def release(self, version):
        return Release(version, "tarball", self.url, hashlib.sha256(self.body).hexdigest())


@contextmanager
def serving(body):
    download = Download(body)
    download.flowing.set()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            download.requests += 1
            self.send_response(download.status)
            self.send_header("Content-Length", download.announced or len(download.body))
            self.end_headers()
            download.flowing.wait()
            with suppress(OSError):
                self.wfile.write(download.body)

        def log_message(self, *_):
            pass

    with LocalServer(Handler) as server:
        download.url = f"{server.origin}/mongodb.tgz"
        try:
            yield download
        finally:
            download.flowing.set()
