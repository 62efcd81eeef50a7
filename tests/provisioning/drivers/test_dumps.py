import os
import pickle
import signal
import subprocess
import sys
from dataclasses import replace

import psutil
import pytest

from controlplane.processes import Process
from provisioning.drivers import dumps
from provisioning.drivers.dumps import ToolFailed
from tests.support import specimens
from tests.support.namespaces import Namespace
from tests.support.plain_set import PlainSet
from tests.support.programs import quietly, shared_mongod, shared_tools
from tests.support.stack import CHECKOUT
from tests.support.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("dumps")]

SERIES = ("6.0.16", "7.0.34", "8.0.23", "8.3.7")
NEWEST = SERIES[-1]


@pytest.fixture
def source(standalone):
    namespace = Namespace(standalone(NEWEST))
    namespace.database.people.create_index("email", unique=True)
    namespace.database.people.insert_many({"_id": n, "email": f"{n}@example.com"} for n in range(3))
    return namespace


def add_bulk(namespace, megabytes):
    for _ in range(megabytes):
        namespace.database.bulk.insert_many({"filler": bytes(2**16)} for _ in range(16))


def tools_below(pid):
    return [child for child in psutil.Process(pid).children() if child.name() == "mongodump"]


@pytest.mark.slow
@pytest.mark.parametrize("version", SERIES)
def test_mongorestore_alone_loads_a_dump_into_its_own_series(home_with_tools, standalone, version):
    source = Namespace(standalone(version))
    specimens.fill(source.uri)
    with dumps.dumped(home_with_tools, source.as_system, quietly) as dump:
        archive = dump.read()
    with PlainSet(shared_mongod(version), None) as elsewhere:
        restore = [
            shared_tools() / "mongorestore",
            elsewhere.uri(),
            "--archive",
            "--bypassDocumentValidation",
        ]
        subprocess.run(restore, input=archive, check=True, timeout=120)
        assert specimens.describe(elsewhere.uri() + source.name) == specimens.describe(source.uri)


def test_a_failed_dump_raises_in_place_of_its_end_and_tells_no_password(home_with_tools, source):
    place = replace(source.as_customer, login=(("username", "app"), ("password", "hunter2")))
    with (
        pytest.raises(ToolFailed, match=r"mongodump failed: .*auth") as raised,
        dumps.dumped(home_with_tools, place, quietly) as dump,
    ):
        pytest.fail(f"It read {dump.read()}.")
    assert "hunter2" not in str(raised.value)


def test_a_dump_that_hangs_is_ended(home_with_tools, source, monkeypatch):
    add_bulk(source, 2)
    with pytest.raises(ToolFailed, match="mongodump made no progress"):  # noqa: PT012, SIM117
        with dumps.dumped(home_with_tools, source.as_customer, quietly) as dump:
            dump.read(4)
            monkeypatch.setattr(dumps, "SILENCE_SECONDS", 0.5)
            tools_below(os.getpid())[0].suspend()
            dump.read()
    assert tools_below(os.getpid()) == []


HOLD_A_DUMP = """
import pickle, sys, time
from provisioning.drivers import dumps
with dumps.dumped(*pickle.load(sys.stdin.buffer), print) as dump:
    print(len(dump.read(4)), flush=True)
    time.sleep(600)
"""


def test_a_tool_shows_no_password_and_dies_with_its_job(home_with_tools, source):
    add_bulk(source, 2)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD_A_DUMP], cwd=CHECKOUT, **pipes) as job:
        try:
            job.stdin.write(pickle.dumps((home_with_tools, source.as_customer)))
            job.stdin.flush()
            assert job.stdout.readline() == b"4\n"
            [tool] = tools_below(job.pid)
            assert not any("ss:w" in part or "%40ss" in part for part in tool.cmdline())
            # Stopped, it cannot notice the broken pipe.
            tool.suspend()
        finally:
            job.send_signal(signal.SIGKILL)
    until(lambda: not Process.with_pid(tool.pid), timeout=10)
    assert [path for path in home_with_tools.private.iterdir() if path.is_file()] == []
