"""A home that a release makes, and that the present code then opens."""

import json
import os
import shlex
import shutil
import signal
import sys
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import psutil

from tests.fixtures.stack import BRISK
from tests.support.databases import Hosted, timeline
from tests.support.heroku import HerokuServer
from tests.support.mail import Mailbox
from tests.support.pagerduty import PagerDutyServer
from tests.support.processes import processes_in
from tests.support.stack import CHECKOUT, FINAL_STATES, Stack
from tests.support.waiting import until
from tests.upgrade.checkouts import source_of

OLD, NEW = "7.0.34", "8.0.23"
# Many operations share the cores, so the deadlines are the usual ones. No backup starts by itself.
SETTINGS = BRISK | {
    "CHANGEOVER_MEMBER_DEADLINE_SECONDS": 300,
    "CHANGEOVER_SAMPLE_SECONDS": 5,
    "CHANGEOVER_FIRST_BACKUP_SECONDS": 86400,
    "CHANGEOVER_LAST_BACKUP_DAYS": 14,
}
PATIENCE_SECONDS = 600


class Installation:
    """Both sides import the product through one link, which `upgrade` turns.

    So the release's jobs, which go on running, find their files replaced, as after `pip install`.
    """

    def __init__(self, release, stack, pagerduty, mailbox, heroku):
        self.stack, self.pagerduty, self.mailbox, self.heroku = stack, pagerduty, mailbox, heroku
        self.folder, self.source = stack.home / "upgrade-test", source_of(release.commit)
        self.upgraded_at = None
        # Called once the release has stopped, before the present code starts.
        self.while_stopped = []
        self._hooks, self._present_program = release.hooks, stack.program
        for name in ("held", "gates"):
            (self.folder / name).mkdir(parents=True)
        self._install_release()

    def _install_release(self):
        (installed := self.folder / "installed").symlink_to(self.source)
        program = self.stack.program = self.folder / "changeover"
        command = shlex.join([sys.executable, "-P", str(installed / "manage.py")])
        program.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        program.chmod(0o755)
        self.stack.env |= {
            "PYTHONPATH": f"{installed}:{Path(__file__).with_name('inside')}",
            "UPGRADE_TEST_FOLDER": str(self.folder),
            "UPGRADE_TEST_HOOKS": self._hooks,
        }

    def call_hook(self, function, *arguments):
        """In a process of the release."""
        code = f"import {self._hooks}; {self._hooks}.{function}(*{arguments!r})"
        return self.stack.manage("shell", "--no-imports", "--command", code)

    def start_release(self, holds):
        (self.folder / "holds.json").write_text(json.dumps(holds))
        self.call_hook("link_programs", OLD, NEW)
        self.stack.start(PATIENCE_SECONDS)
        # The operator's token and session are the release's, on both sides.
        self.api, self.pages = self.stack.api, self.stack.browser()

    def upgrade(self):
        """As the manual says: Ctrl-C, install, `changeover up`."""
        self._assert_runs(self.source, self._lines("imports.jsonl"))
        assert self.stack.stop(signal.SIGINT) == 0
        started = self._first_imports()
        self.trees_of_jobs_left = [Path(started[job.pid]["tree"]) for job in self._jobs()]
        for action in self.while_stopped:
            action()

        (link := self.folder / "next").symlink_to(CHECKOUT)
        link.replace(self.folder / "installed")
        self.stack.program, self.stack.env["UPGRADE_TEST_HOOKS"] = self._present_program, ""
        self.upgraded_at, self._earlier_imports = datetime.now(UTC), len(self._lines("imports.jsonl"))
        self.stack.start(PATIENCE_SECONDS)
        self.assert_runs_present_code()
        shutil.rmtree(self.folder / "gates")

    def assert_runs_present_code(self):
        self._assert_runs(CHECKOUT, self._lines("imports.jsonl")[self._earlier_imports :])

    def _assert_runs(self, tree, imports):
        """No process has imported another tree, and none of the running ones has escaped the record."""
        assert {line["tree"] for line in imports} == {str(tree.resolve())}
        supervisor = psutil.Process(self.stack.process.pid)
        parts = self._python([supervisor, *supervisor.children()])
        assert len(parts) > 1
        assert {process.pid for process in parts} <= {line["pid"] for line in imports}

    @staticmethod
    def _python(processes):
        return [process for process in processes if process.exe() == os.path.realpath(sys.executable)]

    def _jobs(self):
        return self._python(processes_in(self.stack.home))

    def _lines(self, name):
        path = self.folder / name
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def _first_imports(self):
        """By pid."""
        return {line["pid"]: line for line in reversed(self._lines("imports.jsonl"))}

    def trees_of_jobs(self, operation):
        """The source trees that its jobs were started from."""
        started = self._first_imports().values()
        return {Path(line["tree"]) for line in started if operation["id"] in " ".join(line["argv"])}

    def reached(self, case):
        return [line for line in self._lines("reached.jsonl") if line["case"] == case]

    def call(self, method, route, api=None, **body):
        response = (api or self.api).request(method, route, json=body or None)
        assert response.is_success, f"{method} {route}: {response.text}"
        return response.json() if response.content else None

    def get(self, route, api=None):
        return self.call("GET", route, api)

    def post(self, route, api=None, **body):
        return self.call("POST", route, api, **body)

    def team_of(self, email):
        """A new customer's. The operator stays in one team, so that no request has to name it."""
        (team,) = self.get("me/", self.stack.api_as(email))["teams"]
        return team["id"]

    def operation(self, operation_id):
        return self.get(f"operations/{operation_id}/")

    def database_of(self, operation):
        return Hosted(self.stack, operation["database"], operation["deployment"])

    def held(self, operation):
        """Waits until it stands at its next hold."""

        def is_held():
            now = self.operation(operation["id"])
            assert now["state"] not in FINAL_STATES, f"It was never held.\n{timeline(now)}"
            return (self.folder / "held" / operation["id"]).exists()

        until(is_held, PATIENCE_SECONDS, interval=0.5)
        return self.operation(operation["id"])

    def let_go(self, operation):
        """Before the upgrade."""
        (self.folder / "held" / operation["id"]).unlink()

    def ended(self, operation, state="succeeded"):
        ended = self.stack.wait(operation, PATIENCE_SECONDS)
        assert ended["state"] == state, timeline(ended)
        return ended

    def resumed(self, operation, state="succeeded"):
        """Waits until the present code has ended it. Its timeline goes on from where it was."""
        ended = self.ended(operation, state)
        print(timeline(ended))
        assert datetime.fromisoformat(ended["finished_at"]) > self.upgraded_at
        before, after = ([line["started_at"] for line in found["steps"]] for found in (operation, ended))
        assert after[: len(before)] == before
        assert self.pages.get(f"/operations/{ended['id']}/").status_code == 200
        return ended


@contextmanager
def installation_of(release):
    with ExitStack() as cleanup:
        pagerduty, mailbox = cleanup.enter_context(PagerDutyServer()), Mailbox()
        heroku = cleanup.enter_context(HerokuServer())
        mailbox.start()
        cleanup.callback(mailbox.stop)
        far_sides = {"PAGERDUTY_EVENTS_URL": pagerduty.url, "EMAIL_URL": mailbox.url} | heroku.env
        stack = cleanup.enter_context(Stack(SETTINGS | far_sides, versions=None, autostart=False))
        yield Installation(release, stack, pagerduty, mailbox, heroku)
