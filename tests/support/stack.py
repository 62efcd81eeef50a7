"""A real `changeover up` in a home of its own."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path

import httpx
import psutil
import redis

from controlplane.home import Home
from controlplane.processes import Process
from controlplane.supervisor import die_with_parent, record_of
from tests.support import janitor
from tests.support.processes import free_port, kill_all
from tests.support.programs import VERSIONS, link_programs
from tests.support.sql import fresh_database_url
from tests.support.waiting import until

CHECKOUT = Path(__file__).parents[2]
FINAL_STATES = {"succeeded", "failed", "rolled_back", "cancelled"}
# A kept connection could be closed by the server just as it is used again.
NO_KEPT_CONNECTIONS = httpx.Limits(max_keepalive_connections=0)
OWN_SETTINGS = (
    "CHANGEOVER_",
    "DATABASE_URL",
    "REDIS_URL",
    "EMAIL_URL",
    "PAGERDUTY_",
    "DJANGO_SETTINGS_MODULE",
)


class Stack:
    """`with Stack() as stack:` starts it, and removes every trace afterwards.

    `versions` and Redis count as installed; with `versions=None` nothing does. `name` begins the
    home's name, and `user` holds Popen's arguments to run as someone else.
    """

    PARTS = ("redis", "web", "operations", "sampling", "alerts", "beat")

    def __init__(
        self, env=None, versions=VERSIONS, *, program=None, autostart=True, name="changeover-", user=None
    ):
        self.home = Path(tempfile.mkdtemp(prefix=name, dir="/var/tmp"))
        self.home.chmod(0o755)
        self.user = user or {}
        os.chown(self.home, self.user.get("user", -1), -1)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.program = program or Path(sys.executable).with_name("changeover")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(OWN_SETTINGS)}
        self.env["CHANGEOVER_HOME"] = str(self.home)
        # Nothing listens here, so no test can page anyone by leaving the setting out.
        self.env["PAGERDUTY_EVENTS_URL"] = f"{self.url}/no-pagerduty"
        # A stack with the add-on does not start until its test has named a stand-in for Heroku.
        self.env["CHANGEOVER_HEROKU_API_URL"] = self.env["CHANGEOVER_HEROKU_TOKEN_URL"] = ""
        # Otherwise a host with an address would read MongoDB's own feed.
        self.env["CHANGEOVER_RELEASES_URL"] = ""
        # It would add several seconds to every test's tidying up.
        self.env["CHANGEOVER_LAST_BACKUP_DAYS"] = "0"
        if not program:
            self.env["PYTHONPATH"] = str(CHECKOUT)
        self.env |= {name: str(value) for name, value in (env or {}).items()}
        self.process = None
        self._versions, self._autostart = versions, autostart
        self._clients = {}
        self._sql = ExitStack()
        self._log_path = self.home / "up.log"
        self._log_path.touch()

    def __enter__(self):
        self._janitor = janitor.stand_by(self.home)
        try:
            if "DATABASE_URL" not in self.env:
                self.env["DATABASE_URL"] = self._sql.enter_context(fresh_database_url())
            if self._versions is not None:
                link_programs(self.home, self._versions)
            if self._autostart:
                self.start()
        except BaseException:
            self._remove()
            raise
        return self

    def __exit__(self, kind, *_):
        if kind:
            print(self.tail())
        self._remove()

    def start(self, timeout=180, command=None):
        up = [*(command or [self.program, "up"]), "--port", str(self.port)]
        self.launch(up, "Changeover is ready", timeout)

    def launch(self, command, ready_message, timeout=180):
        earlier = len(self.log)
        with self._log_path.open("a") as log:
            self.process = subprocess.Popen(
                command,
                env=self.env,
                cwd=self.home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # Ends with a test run that is killed. Linux ties this to the thread that calls `start`.
                preexec_fn=partial(die_with_parent, os.getpid()),
                **self.user,
            )
        deadline = time.monotonic() + timeout
        while ready_message not in self.log[earlier:]:
            assert self.process.poll() is None, f"The command ended.\n{self.tail()}"
            assert time.monotonic() < deadline, f"The command did not get ready.\n{self.tail()}"
            time.sleep(0.1)

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(60)

    def down(self):
        output = self.manage("down")
        if self.process:
            self.process.wait(60)
        return output

    def run(self, *args):
        command = [self.program, *map(str, args)]
        return subprocess.run(
            command, env=self.env, cwd=self.home, capture_output=True, text=True, timeout=180, **self.user
        )

    def manage(self, *args):
        result = self.run(*args)
        assert result.returncode == 0, f"`changeover {args[0]}` failed:\n{result.stdout}{result.stderr}"
        return result.stdout.strip()

    @property
    def log(self):
        return self._log_path.read_text(errors="replace")

    @property
    def login(self):
        return re.search(r"Email: +(\S+)\s+Password: +(\S+)", self.log).groups()

    @cached_property
    def api(self):
        """As the first operator."""
        return self.api_as(self.login[0])

    def api_as(self, email):
        """A user who is new gets a team of their own."""
        if email not in self._clients:
            self._clients[email] = httpx.Client(
                base_url=f"{self.url}/api/v1/",
                headers={"Authorization": f"Bearer {self.manage('token', email)}"},
                timeout=60,
                limits=NO_KEPT_CONNECTIONS,
                trust_env=False,
            )
        return self._clients[email]

    def health(self):
        """What /healthz says; empty if it does not answer."""
        try:
            return httpx.get(f"{self.url}/healthz", timeout=10, trust_env=False).json()
        except httpx.TransportError:
            return {}

    def await_health(self, timeout=90):
        until(lambda: set(self.health().values()) == {True}, timeout=timeout)

    def browser(self):
        """An HTTP client for pages, logged in as the first operator."""
        client = httpx.Client(base_url=self.url, timeout=60, trust_env=False, limits=NO_KEPT_CONNECTIONS)
        self._clients[client] = client
        log_in(client, *self.login)
        return client

    def wait(self, operation, timeout=180):
        """Takes an operation, its id or the response that started it, and returns it in its final state."""
        if isinstance(operation, httpx.Response):
            assert operation.is_success, operation.text
            operation = operation.json()
        route = f"operations/{operation['id'] if isinstance(operation, dict) else operation}/"
        deadline = time.monotonic() + timeout
        while True:
            response = self.api.get(route)
            assert response.status_code == 200, f"{response.text}\n{self.tail()}"
            if response.json()["state"] in FINAL_STATES:
                return response.json()
            assert time.monotonic() < deadline, (
                f"Unfinished after {timeout} s: {response.text}\n{self.tail()}"
            )
            time.sleep(0.25)

    def worker_pid(self, name="operations"):
        """Also of "web", "beat" and "redis". Waits for one that is being started again."""
        return self.part(name).pid

    def kill_worker(self, name="operations"):
        process = self.part(name)
        process.send(signal.SIGKILL)
        assert process.ends_within(60)

    def flush_redis(self):
        url = self.env.get("REDIS_URL") or Home(self.home).redis_url
        with redis.Redis.from_url(url, socket_timeout=10) as client:
            client.flushall()

    def kill_redis(self):
        self.kill_worker("redis")

    def control_plane(self):
        """The supervisor and all below it. Members and jobs are detached, and so not among them."""
        supervisor = psutil.Process(self.process.pid)
        return [supervisor, *supervisor.children(recursive=True)]

    def part(self, name):
        return until(lambda: Process.recorded_in(record_of(Home(self.home).run, name)), interval=0.02)

    def tail(self):
        return "The log ends:\n" + "\n".join(self.log.splitlines()[-60:])

    def _remove(self):
        for client in self._clients.values():
            client.close()
        if self.process and self.process.poll() is None:
            kill_all(self.control_plane())
            self.process.wait()
        janitor.clear(self.home)
        self._janitor.kill()
        self._janitor.communicate()
        self._sql.close()


def log_in(client, email, password):
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', client.get("/accounts/login/").text)[1]
    form = {"login": email, "password": password, "csrfmiddlewaretoken": token}
    assert client.post("/accounts/login/", data=form).status_code == 302, "The login was refused."
