"""Heroku's side of an add-on, on loopback: its OAuth server, its Platform API and its dashboard's sign-on."""

import base64
import hashlib
import json
import re
import secrets
import threading
import uuid
from collections import defaultdict, deque
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from html import escape
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl

from tests.support.local_server import LocalServer

MANIFEST = {"ID": "changeover", "PASSWORD": "$the-password", "SSO_SALT": "the-salt"}
CLIENT_SECRET = "the-client-secret"
TOKEN_LIFE = timedelta(hours=8)
CALLS = {
    "token": r"POST /oauth/token",
    "push": r"PATCH /addons/([^/]+)/config",
    "config": r"GET /addons/([^/]+)/config",
    "provision": r"POST /addons/([^/]+)/actions/provision",
    "deprovision": r"POST /addons/([^/]+)/actions/deprovision",
    "add_on": r"GET /addons/([^/]+)",
    "app": r"GET /apps/([^/]+)",
    "members": r"GET /teams/([^/]+)/members",
}


def now():
    return datetime.now(UTC)


def basic(name=MANIFEST["ID"], password=MANIFEST["PASSWORD"]):
    return "Basic " + base64.b64encode(f"{name}:{password}".encode()).decode()


@dataclass(frozen=True)
class Answer:
    """With `takes`, the call has its effect although the caller is told this. Status None hangs up."""

    status: int | None
    body: object = None
    headers: dict = field(default_factory=dict)
    takes: bool = False


def error(status, name):
    return Answer(status, {"id": name, "message": "That did not work."})


def page_of(items, asked):
    """A list that goes on is a 206, whose Next-Range is the Range of the next request."""
    first = int(re.fullmatch(r"id \](\d+)\.\.; max=200", asked)[1]) if asked else 0
    if len(items) <= (end := first + 200):
        return Answer(200, items[first:])
    return Answer(206, items[first:end], {"Next-Range": f"id ]{end}..; max=200"})


class AddOn:
    """As Heroku knows it. With `team`, a dict of address to role, a team owns its app."""

    def __init__(self, plan, owner="ada@example.com", team=None, **fields):
        self.id, self.app_id, self.team_id = (str(uuid.uuid4()) for _ in range(3))
        self.name, self.plan, self.owner, self.team = f"changeover-{self.id[:5]}", plan, owner, team
        self.fields, self.state, self.config, self.pushes = fields, "provisioning", {}, []
        self.access = self.access_until = self.refresh = None
        self.new_grant()

    def new_grant(self):
        self.grant, self.grant_until = str(uuid.uuid4()), now() + timedelta(minutes=5)

    @property
    def uri(self):
        return self.config.get("MONGODB_URI")

    @property
    def order(self):
        expiry = f"{self.grant_until:%Y-%m-%dT%H:%M:%S%z}"
        return {
            "uuid": self.id,
            "name": self.name,
            "plan": self.plan,
            "region": "amazon-web-services::us-east-1",
            "callback_url": f"https://callback.invalid/addons/{self.id}",
            "oauth_grant": {"code": self.grant, "expires_at": expiry, "type": "authorization_code"},
            "options": {},
        } | self.fields

    def sign_on(self, email="ada@example.com", age=0, salt=MANIFEST["SSO_SALT"], timestamp=None):
        timestamp = timestamp or str(int(now().timestamp()) - age)
        visit, user_id = f"{self.id}:{salt}:{timestamp}", str(uuid.uuid5(uuid.NAMESPACE_URL, email))
        return {
            "resource_id": self.id,
            "timestamp": timestamp,
            "user_id": user_id,
            "email": email,
            "resource_token": hashlib.sha1(visit.encode()).hexdigest(),
            "user_scoped_resource_token": hashlib.sha256(f"{visit}:{user_id}:{email}".encode()).hexdigest(),
            "app": "shop",
            "nav-data": "e30=",
        }


class HerokuServer(LocalServer):
    def __init__(self):
        super().__init__(_Handler)
        self.add_ons, self.calls, self.malformed = [], [], []
        # By a name of CALLS. `answers` are used up one for each call, before `standing`.
        self.answers, self.standing = defaultdict(deque), {}
        self.sso_url = ""
        self._lock = threading.Lock()
        self.url = self.origin

    @property
    def settings(self):
        urls = {"API_URL": self.url, "TOKEN_URL": f"{self.url}/oauth/token"}
        given = MANIFEST | urls | {"CLIENT_SECRET": CLIENT_SECRET}
        return {f"HEROKU_{name}": value for name, value in given.items()}

    @property
    def env(self):
        return {f"CHANGEOVER_{name}": value for name, value in self.settings.items()} | {
            "no_proxy": "127.0.0.1"
        }

    def add(self, plan="production", **fields):
        self.add_ons.append(AddOn(plan, **fields))
        return self.add_ons[-1]

    def dashboard_of(self, add_on):
        """On another site than 127.0.0.1, as a browser counts them."""
        return f"http://localhost:{self.server_port}/dashboard/{add_on.id}"

    def dashboard(self, add_on_id):
        form = self._find(id=add_on_id).sign_on()
        fields = "".join(f'<input type="hidden" name="{k}" value="{escape(v)}">' for k, v in form.items())
        return f'<form method="post" action="{self.sso_url}">{fields}<button>Open</button></form>'

    def receive(self, line, headers, body):
        with self._lock:
            for name, pattern in CALLS.items():
                if match := re.fullmatch(pattern, line):
                    self.calls.append(name)
                    told = self.answers[name].popleft() if self.answers[name] else self.standing.get(name)
                    if told and not told.takes:
                        return told
                    usual = self._token(body) if name == "token" else self._api(name, match[1], headers, body)
                    return told or usual
            self.malformed.append(line)
            return error(404, "not_found")

    def _find(self, **wanted):
        ((name, value),) = wanted.items()
        return next((add_on for add_on in self.add_ons if value and getattr(add_on, name) == value), None)

    def _token(self, body):
        form = dict(parse_qsl(body.decode()))
        if form.get("client_secret") != CLIENT_SECRET:
            return error(401, "unauthorized")
        if form["grant_type"] == "authorization_code":
            add_on = self._find(grant=form["code"])
            if not add_on or add_on.grant_until < now() or add_on.refresh:
                return error(401, "unauthorized")
            add_on.refresh = secrets.token_hex()
        elif not (
            form["grant_type"] == "refresh_token" and (add_on := self._find(refresh=form["refresh_token"]))
        ):
            return error(401, "unauthorized")
        add_on.access, add_on.access_until = f"HRKU-{secrets.token_hex()}", now() + TOKEN_LIFE
        tokens = {"access_token": add_on.access, "refresh_token": add_on.refresh, "token_type": "Bearer"}
        return Answer(200, tokens | {"expires_in": int(TOKEN_LIFE.total_seconds())})

    def _api(self, name, subject, headers, body):
        if headers["Accept"] != "application/vnd.heroku+json; version=3":
            self.malformed.append(f"{name}: Accept")
        add_on = self._find(access=headers.get("Authorization", "").removeprefix("Bearer "))
        if not add_on or add_on.access_until < now():
            return error(401, "unauthorized")
        if subject not in (add_on.id, add_on.app_id, add_on.team_id):
            self.malformed.append(f"{name}: another add-on's token")
            return error(403, "forbidden")
        if add_on.state == "deprovisioned":
            return error(404, "not_found")
        answer = getattr(self, f"_{name}")(add_on, json.loads(body or "null"))
        return page_of(answer.body, headers.get("Range")) if name == "members" else answer

    def _push(self, add_on, body):
        config = {var["name"]: var["value"] for var in body["config"]}
        self.malformed += [f"push: {name}" for name in config if not name.startswith("MONGODB_")]
        add_on.config |= config
        add_on.pushes.append(add_on.uri)
        return self._config(add_on, None)

    def _config(self, add_on, _):
        return Answer(200, [{"name": name, "value": value} for name, value in add_on.config.items()])

    def _provision(self, add_on, _):
        if not add_on.uri:
            self.malformed.append("provision: before the config")
        if add_on.state != "provisioning":
            return error(422, "invalid_params")
        add_on.state = "provisioned"
        return Answer(201, self._add_on(add_on, None).body)

    def _deprovision(self, add_on, _):
        add_on.state = "deprovisioned"
        return self._add_on(add_on, None)

    def _add_on(self, add_on, _):
        return Answer(200, {"id": add_on.id, "state": add_on.state, "app": {"id": add_on.app_id}})

    def _app(self, add_on, _):
        team = None if add_on.team is None else {"id": add_on.team_id, "name": "acme"}
        return Answer(200, {"id": add_on.app_id, "owner": {"email": add_on.owner}, "team": team})

    def _members(self, add_on, _):
        return Answer(200, [{"email": email, "role": role} for email, role in add_on.team.items()])


class _Handler(BaseHTTPRequestHandler):
    def handle_call(self):
        heroku = self.server
        if self.path == "/favicon.ico":
            answer = Answer(204, "")
        elif self.path.startswith("/dashboard/"):
            answer = Answer(200, heroku.dashboard(self.path.split("/")[2]), {"Content-Type": "text/html"})
        else:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            answer = heroku.receive(f"{self.command} {self.path}", self.headers, body)
        if answer.status is None:
            return
        try:
            self.send_response(answer.status)
            for name, value in answer.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(
                (answer.body if isinstance(answer.body, str) else json.dumps(answer.body)).encode()
            )
        except ConnectionError:
            pass  # The caller was killed, or stopped reading.

    do_GET = do_POST = do_PATCH = handle_call

    def log_message(self, *_):
        pass
