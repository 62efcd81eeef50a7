"""Stands in for a service that pages when a URL is no longer called."""

import secrets
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class PingServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.secret, self.paths, self.status = secrets.token_hex(12), [], 200
        self.path = f"/ping/{self.secret}?from=changeover"
        self.url = f"http://127.0.0.1:{self.server_port}{self.path}"
        self.env = {
            "CHANGEOVER_HEARTBEAT_URL": self.url,
            "CHANGEOVER_HEARTBEAT_SECONDS": 1,
            "no_proxy": "127.0.0.1",
        }

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        self.send_response(self.server.status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(self.path.encode())

    def log_message(self, *_):
        pass
