"""The set changes by itself in the middle of a roll."""

import signal

import pytest
from pymongo import WriteConcern

from provisioning.drivers import replication
from provisioning.drivers.connections import APP_NAME, Access
from tests.support import history
from tests.support.rolls import leftovers, start_change
from tests.support.waiting import until
from tests.support.writer import Writer

pytestmark = pytest.mark.real
TEST_COMMANDS = {"setParameter.enableTestCommands": True}


@pytest.mark.slow
def test_a_primary_that_moves_between_two_steps_is_found_again(host):
    hosted = host()
    first, second = hosted.secondaries
    with Writer(hosted.uri) as writer:
        change = start_change(hosted)
        change.until_restart(1)
        change.pause()
        # The next in line for a restart, unless the pause came late.
        usurper = second if second.version == "7.0.34" else first
        until(lambda: replication.step_up(endpoint_of(usurper)) or usurper.role == "primary", interval=1)
        change.ask("resume")
        assert change.end()["state"] == "succeeded"
    assert [stop.role for stop in history.stops(hosted)] == ["SECONDARY"] * 3
    assert (hosted.versions, writer.lost) == (["8.0.23"] * 3, [])


@pytest.mark.parametrize(
    "victim",
    [
        "primary",
        pytest.param("in hand", marks=pytest.mark.slow),
        pytest.param("done", marks=pytest.mark.slow),
    ],
)
def test_a_crash_in_the_middle_is_absorbed(host, victim):
    hosted = host()
    primary, (first, _) = hosted.primary, hosted.secondaries
    with Writer(hosted.uri) as writer:
        change = start_change(hosted)
        second = change.until_restart(2)
        until(lambda: len(second.versions_started) == 2, interval=0.02)
        {"primary": primary, "in hand": second, "done": first}[victim].kill()
        assert change.end()["state"] == "succeeded"
    assert (hosted.versions, writer.lost, leftovers(hosted)) == (["8.0.23"] * 3, [], [])
    assert history.overlaps(history.stops(hosted)) == []


@pytest.mark.slow
def test_a_frozen_member_holds_the_roll_and_is_not_killed(host):
    hosted = host()
    with Writer(hosted.uri) as writer:
        change = start_change(hosted)
        first = change.until_restart(1)
        change.pause()
        frozen, stops = first.process, history.stops(hosted)
        frozen.send(signal.SIGSTOP)
        change.ask("resume")
        change.until_waiting(f"{first.address} does not answer")
        assert history.stops(hosted) == stops
        frozen.send(signal.SIGCONT)
        assert change.end()["state"] == "succeeded"
    assert (first.process, writer.lost) == (frozen, [])


def test_a_stepdown_that_comes_too_late_is_no_failure_and_one_without_a_successor_is_not_forced(host):
    hosted = host(members=[{}, {}, {"arbiterOnly": True}])
    primary, [secondary] = hosted.primary, hosted.secondaries
    assert replication.step_down(endpoint_of(secondary)) is None
    secondary.process.send(signal.SIGSTOP)
    with primary.client() as client:
        client.get_database("scratch", write_concern=WriteConcern(w=1)).rows.insert_one({})
    assert "No electable secondaries caught up" in replication.step_down(endpoint_of(primary))
    assert primary.role == "primary"


def fail_command(server, command, mode, **how):
    data = {"failCommands": [command], "appName": APP_NAME, **how}
    server.ask({"configureFailPoint": "failCommand", "mode": mode, "data": data})


@pytest.mark.slow
def test_a_connection_that_drops_during_the_stepdown_is_no_failure(host):
    hosted = host(options=TEST_COMMANDS)
    before = hosted.primary
    fail_command(before, "replSetStepDown", {"times": 1}, closeConnection=True)
    operation = hosted.run("step-down")
    assert (operation["state"], before.role) == ("succeeded", "secondary")
    assert [step["name"] for step in operation["steps"]].count("step_down") == 2


@pytest.mark.slow
def test_a_restart_does_not_take_a_primary_that_is_slow_to_answer_for_lost(host):
    hosted = host(options=TEST_COMMANDS)
    primary = hosted.primary
    fail_command(primary, "getCmdLineOpts", {"times": 4}, blockConnection=True, blockTimeMS=5500)
    assert hosted.run("restart")["state"] == "succeeded"
    assert [stop.role for stop in history.stops(hosted)] == ["SECONDARY"] * 3


def endpoint_of(server):
    return Access((server.folder / "key").read_text(), "").member(server.address)
