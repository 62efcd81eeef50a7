import signal
import time

import pytest

from tests.support.databases import SIGNALLED
from tests.support.rolls import start_change
from tests.support.waiting import until
from tests.support.writer import Writer

pytestmark = [pytest.mark.real, pytest.mark.slow]
# In the test stack, a silent member is killed after 12 s, and a step has 60 s.
LONGER_THAN_THE_DEADLINE = 65


def hang_in_shutdown(server, mode):
    server.ask({"configureFailPoint": "hangBeforeShutdown", "mode": mode})


@pytest.fixture
def stopping(host):
    """A standalone that a change has told to stop, and that has not."""
    hosted = host(plan="single", options={"setParameter.enableTestCommands": True})
    [server] = hosted.servers
    with Writer(hosted.uri) as writer:
        hang_in_shutdown(server, "alwaysOn")
    change = start_change(hosted)
    until(lambda: server.logged(SIGNALLED))
    yield server, change
    with server.client() as client:
        stored = client[writer.collection.database.name][writer.name].distinct("_id")
    assert set(writer.acknowledged) <= set(stored)


def test_a_member_that_logs_while_it_shuts_down_is_never_killed(stopping):
    server, change = stopping
    process, ends_at = server.process, time.monotonic() + LONGER_THAN_THE_DEADLINE
    while time.monotonic() < ends_at:
        server.ask("ping")  # Each connection is logged.
        time.sleep(1)
    assert server.process == process
    hang_in_shutdown(server, "off")
    assert (change.end()["state"], server.versions_started) == ("succeeded", ["7.0.34", "8.0.23"])


def test_a_member_that_had_to_be_killed_recovers_on_its_own_series_first(stopping):
    server, change = stopping
    server.process.send(signal.SIGSTOP)
    assert change.end()["state"] == "succeeded"
    assert server.versions_started == ["7.0.34", "7.0.34", "8.0.23"]
