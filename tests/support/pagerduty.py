"""A server on loopback that takes and refuses events as PagerDuty's Events API v2 documents."""

import json
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from datetime import datetime
from http.server import BaseHTTPRequestHandler

from tests.support.local_server import LocalServer

KEY = "0123456789abcdef0123456789abcdef"
OTHER_KEY = "R" + "X" * 27 + "9876"
EVENT_FIELDS = {
    "routing_key",
    "event_action",
    "dedup_key",
    "payload",
    "client",
    "client_url",
    "links",
    "images",
}
PAYLOAD_FIELDS = {
    "summary",
    "source",
    "severity",
    "timestamp",
    "component",
    "group",
    "class",
    "custom_details",
}


@dataclass(frozen=True)
class Answer:
    """With `takes`, the event counts although the sender is told otherwise. Status None hangs up."""

    status: int | None
    body: str = ""
    headers: dict = field(default_factory=dict)
    takes: bool = False


def faults_of(event):
    def is_text(value, longest):
        return isinstance(value, str) and 0 < len(value) <= longest

    action = event.get("event_action")
    checks = {
        "unknown field": set(event) <= EVENT_FIELDS,
        "routing_key": is_text(event.get("routing_key"), 32) and len(event["routing_key"]) == 32,
        "event_action": action in ("trigger", "acknowledge", "resolve"),
        "dedup_key": is_text(event.get("dedup_key"), 255),
    }
    if action == "trigger":
        payload = event.get("payload", {})
        checks |= {
            "unknown payload field": set(payload) <= PAYLOAD_FIELDS,
            "summary": is_text(payload.get("summary"), 1024),
            "source": is_text(payload.get("source"), 255),
            "severity": payload.get("severity") in ("critical", "error", "warning", "info"),
            "timestamp": "timestamp" not in payload or datetime.fromisoformat(payload["timestamp"]).tzinfo,
            "custom_details": isinstance(payload.get("custom_details", {}), dict),
            "links": all(link.get("href") for link in event.get("links", [])),
        }
    return [name for name, passed in checks.items() if not passed]


class PagerDutyServer(LocalServer):
    """`events` are those taken, each with its `received_at`; `incidents` are those still open."""

    def __init__(self):
        super().__init__(_Handler)
        self.events, self.malformed, self.requests = [], [], 0
        # (routing key, dedup key) -> "triggered" or "acknowledged"
        self.incidents = {}
        # Used up one for each request, before `standing_answer` and then the usual answer.
        self.answers = deque()
        self.standing_answer = None
        # Requests wait while this is cleared.
        self.gate = threading.Event()
        self.gate.set()
        self._lock = threading.Lock()
        self.url = f"{self.origin}/v2/enqueue"

    def __exit__(self, *_):
        self.gate.set()
        super().__exit__()

    @property
    def actions(self):
        return [event["event_action"] for event in self.events]

    def triggers(self, kind=None):
        triggers = [event for event in self.events if event["event_action"] == "trigger"]
        return [event for event in triggers if kind in (None, event["payload"]["class"])]

    def receive(self, body, content_type):
        with self._lock:
            self.requests += 1
        self.gate.wait()
        event = json.loads(body)
        faults = faults_of(event)
        faults += ["size"] * (len(body) > 512 * 1024) + ["content type"] * (
            content_type != "application/json"
        )
        with self._lock:
            if faults:
                self.malformed.append((faults, event))
                return Answer(400, json.dumps({"status": "invalid event", "errors": faults}))
            taken = {"status": "success", "message": "Event processed", "dedup_key": event["dedup_key"]}
            usual = self.standing_answer or Answer(202, json.dumps(taken), takes=True)
            answer = self.answers.popleft() if self.answers else usual
            if answer.takes:
                self._take(event)
            return answer

    def _take(self, event):
        self.events.append(event | {"received_at": time.time()})
        incident = event["routing_key"], event["dedup_key"]
        if event["event_action"] == "trigger":
            self.incidents.setdefault(incident, "triggered")
        elif event["event_action"] == "resolve":
            self.incidents.pop(incident, None)
        elif incident in self.incidents:
            self.incidents[incident] = "acknowledged"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        answer = self.server.receive(body, self.headers["Content-Type"])
        if answer.status is None:
            return
        try:
            self.send_response(answer.status)
            for name, value in answer.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer.body.encode())
        except ConnectionError:
            pass  # The sender was killed, or stopped reading.

    def log_message(self, *_):
        pass
