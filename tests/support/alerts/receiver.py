"""A server on loopback that takes the place of a customer's webhook, or of Slack."""

import json
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler

from standardwebhooks import Webhook

from tests.support.local_server import LocalServer
from tests.support.pagerduty import Answer

TOKEN = "s3cr3tT0k3nOfTheHookWxyz"
# Answers that never end: a header, or a body, a little at a time.
SLOW_HEADERS, ENDLESS_BODY = object(), object()


@dataclass(frozen=True)
class Received:
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    def verified(self, secret):
        """By the specification's own library."""
        return Webhook(secret).verify(self.body, self.headers)


class Receiver(LocalServer):
    def __init__(self):
        super().__init__(_Handler)
        self.url = f"{self.origin}/services/T01/B02/{TOKEN}"
        self.requests, self.answers, self.standing_answer = [], deque(), Answer(200, "ok")

    @property
    def types(self):
        return [request.json["type"] for request in self.requests]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        server.requests.append(Received(self.path, {k.lower(): v for k, v in self.headers.items()}, body))
        answer = server.answers.popleft() if server.answers else server.standing_answer
        with suppress(OSError):
            if answer in (SLOW_HEADERS, ENDLESS_BODY):
                self._go_on(b"HTTP/1.1 200 OK\r\n\r\n" if answer is ENDLESS_BODY else b"HTTP/1.1 2")
            elif answer.status:
                self.send_response(answer.status)
                for name, value in answer.headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(answer.body.encode())

    def _go_on(self, start):
        self.wfile.write(start)
        for _ in range(500):
            self.wfile.write(b"x" * 50)
            time.sleep(0.02)

    def log_message(self, *_):
        pass
