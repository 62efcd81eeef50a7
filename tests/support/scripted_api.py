"""A server on loopback that gives scripted answers, for what a real one does only by accident."""

import json
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

from tests.support.local_server import LocalServer

HANG_UP = object()


@contextmanager
def scripted_api(*answers, tls=None):
    """An answer is JSON, (status, body, headers) or HANG_UP. The last one is repeated.

    With a `tls` context it is a proxy, which answers inside each tunnel itself and connects to nothing.
    """
    left = list(answers)

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.seen.append(
                SimpleNamespace(
                    method=self.command,
                    path=self.path,
                    headers=self.headers,
                    body=body,
                    socket=self.connection,
                )
            )
            answer = left.pop(0) if len(left) > 1 else left[0]
            if answer is HANG_UP:
                return
            status, content, headers = answer if isinstance(answer, tuple) else (200, answer, {})
            content = content if isinstance(content, bytes) else json.dumps(content).encode()
            self.send_response(status)
            for name, value in ({"Content-Length": len(content)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = do_DELETE = do_PATCH = answer

        def do_CONNECT(self):
            self.send_response(200)
            self.end_headers()
            with suppress(OSError), tls.wrap_socket(self.connection, server_side=True) as tunnel:
                Handler(tunnel, self.client_address, self.server)

        def log_message(self, *_):
            pass

    with LocalServer(Handler) as server:
        server.seen = []
        yield server
