"""Stacks whose control plane is backed up and restored."""

import json
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime

from controlplane.home import Home
from tests.fixtures.stack import BRISK
from tests.support import janitor
from tests.support.database_users import data_at
from tests.support.processes import kill_all
from tests.support.programs import link_programs
from tests.support.servers import postgresql
from tests.support.stack import Stack
from tests.support.waiting import until


@contextmanager
def stack_on(vendor, **env):
    with ExitStack() as servers:
        url = servers.enter_context(postgresql()).url if vendor == "postgresql" else ""
        yield servers.enter_context(Stack(BRISK | {"DATABASE_URL": url} | env))


def back_up(stack):
    stack.manage("backup", archive := stack.home / f"state-{len(list(stack.home.iterdir()))}.tar.gz.age")
    return archive


def await_archive(stack):
    """Waits until the store has an archive with every change. Returns how long after now that began."""
    now, status = datetime.now(UTC), Home(stack.home).run / "archive.json"
    is_due = "from provisioning.recovery import uploads as u; print(u.is_due(u.upload_status.read()))"
    until(
        lambda: status.exists() and stack.manage("shell", "--no-imports", "-c", is_due) == "False",
        timeout=90,
        interval=2,
    )
    return max(0, (datetime.fromisoformat(json.loads(status.read_text())["began_at"]) - now).total_seconds())


def lose_home(stack):
    """Kills all that runs from the home, and leaves an empty one with the tests' programs."""
    kill_all(stack.control_plane())
    stack.process.wait()
    janitor.clear(stack.home)
    stack.home.mkdir()
    stack.home.chmod(0o755)
    (stack.home / "up.log").touch()
    link_programs(stack.home)


def recover(stack, *options):
    """Runs `changeover recover`, which goes on as `up`. Returns what it said until its summary."""
    earlier = len(stack.log)
    stack.launch([stack.program, "recover", "--port", str(stack.port), *options], "\nRecovered ", 600)
    return stack.log[earlier:]


def ids_at(uri, collection="kept"):
    with data_at(uri) as data:
        return set(data[collection].distinct("_id"))


def keep(uri, mark):
    with data_at(uri) as data:
        data.kept.insert_one({"_id": mark})
