"""Stands in for a service that pages when a URL is no longer called."""

import secrets
from http.server import BaseHTTPRequestHandler

from tests.support.local_server import LocalServer


class PingServer(LocalServer):
    def __init__(self):
        super().__init__(_Handler)
        self.secret, self.paths, self.status = secrets.token_hex(12), [], 200
        self.path = f"/ping/{self.secret}?from=changeover"
        self.url = self.origin + self.path
        self.env = {
            "CHANGEOVER_HEARTBEAT_URL": self.url,
            "CHANGEOVER_HEARTBEAT_SECONDS": 1,
            "no_proxy": "127.0.0.1",
        }


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        self.send_response(self.server.status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(self.path.encode())

    def log_message(self, *_):
        pass
