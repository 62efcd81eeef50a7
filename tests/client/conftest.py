import uuid
from types import SimpleNamespace

import pytest

from changeover_client import output, transport, waiting
from tests.fixtures.stack import BRISK
from tests.support.command_line import CommandLine
from tests.support.stack import Stack


@pytest.fixture
def pauses(monkeypatch):
    """The client's sleeps, which pass at once and move its clock."""
    taken = []
    clock = SimpleNamespace(sleep=taken.append, monotonic=lambda: 1000 + sum(taken))
    for module in (output, transport, waiting):
        monkeypatch.setattr(module, "time", clock)
    return taken


@pytest.fixture(scope="package")
def stack():
    """Its own, since these tests stop it and run a campaign over all that is in it."""
    with Stack(env=BRISK) as running:
        yield running


@pytest.fixture
def ctl(stack):
    """For a new customer, whose databases are deleted afterwards."""
    command_line = CommandLine.of(stack, f"{uuid.uuid4().hex}@example.com")
    yield command_line
    for database in command_line.json("list"):
        command_line("delete", database["id"], "--yes", "--no-backup")
