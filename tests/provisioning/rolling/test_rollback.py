import re

import pytest

from tests.support import history
from tests.support.rolls import leftovers, start_change
from tests.support.sabotage import FATAL_LINE, sabotaged
from tests.support.waiting import until
from tests.support.writer import Writer

pytestmark = pytest.mark.real


@pytest.mark.parametrize(
    ("how", "reason", "least_away"),
    [
        ("exits", FATAL_LINE, 0),
        pytest.param("hangs", "neither answered nor logged", 12, marks=pytest.mark.slow),
        pytest.param("strays", "its deadline", 60, marks=pytest.mark.slow),
    ],
    ids=["exits", "hangs", "strays"],
)
def test_a_first_secondary_that_never_comes_back_is_restored_and_no_other_is_touched(
    host, how, reason, least_away
):
    hosted = host()
    first = hosted.secondaries[0]
    with Writer(hosted.uri) as writer, sabotaged("8.0.23", hosted.servers, how):
        operation = hosted.change("8.0.23")
    assert (operation["state"], writer.lost, writer.errors) == ("rolled_back", [], [])
    assert re.search(reason, operation["reason"])
    assert [stop.address for stop in history.stops(hosted)] == [first.address]
    assert (hosted.versions, hosted.deployment["version"], leftovers(hosted)) == (
        ["7.0.34"] * 3,
        "7.0.34",
        [],
    )
    [away] = operation["impact"]["members"]
    assert (operation["impact"]["errors"], away["address"]) == (0, first.address)
    assert away["seconds"] > least_away


@pytest.mark.slow
def test_a_member_that_was_verified_and_then_keeps_crashing_undoes_the_change(host):
    hosted = host()
    with Writer(hosted.uri) as writer:
        change = start_change(hosted)
        first = change.until_restart(1)
        change.until_restart(3)
        with sabotaged("8.0.23", [first], "exits"):
            until(lambda: len(history.stops(hosted)) == 3, interval=0.02)
            first.kill()
            operation = change.end()
    assert (operation["state"], hosted.versions, writer.lost) == ("rolled_back", ["7.0.34"] * 3, [])
    assert FATAL_LINE.search(operation["reason"])
    assert operation["reason"].startswith(f"{first.address} crashed on 8.0.23: ")


@pytest.mark.slow
def test_when_the_last_member_fails_the_whole_set_rolls_back_and_can_be_changed_later(host):
    hosted = host()
    config = hosted.config
    with Writer(hosted.uri) as writer:
        with sabotaged("8.0.23", [hosted.primary], "exits"):
            assert hosted.change("8.0.23")["state"] == "rolled_back"
        assert (hosted.versions, hosted.config) == (["7.0.34"] * 3, config)
        assert hosted.change("8.0.23")["state"] == "succeeded"
    assert (writer.lost, writer.errors, history.overlaps(history.stops(hosted))) == ([], [], [])


def test_a_standalone_that_does_not_come_back_is_restored(host):
    hosted = host(plan="single")
    with Writer(hosted.uri) as writer, sabotaged("8.0.23", hosted.servers, "exits"):
        assert hosted.change("8.0.23")["state"] == "rolled_back"
    assert (hosted.versions, writer.lost) == (["7.0.34"], [])


@pytest.mark.slow
def test_a_later_hop_rolls_back_to_the_last_one_that_finished(host):
    hosted = host(members=[{}])
    with sabotaged("8.3.7", hosted.servers, "exits"):
        operation = hosted.change("8.3.7", accept_irreversible=True)
    assert (operation["state"], hosted.versions, hosted.primary.fcv) == ("rolled_back", ["8.0.23"], "8.0")
    assert "Every member runs 8.0.23" in operation["reason"]


@pytest.mark.slow
def test_a_rollback_that_cannot_finish_stops_keeps_the_majority_and_says_what_is_where(host):
    hosted = host()
    primary, (first, second) = hosted.primary, hosted.secondaries
    with Writer(hosted.uri) as writer:
        with sabotaged("8.0.23", [second], "exits"), sabotaged("7.0.34", [second], "exits"):
            operation = hosted.change("8.0.23")
        assert operation["state"] == "failed"
        assert [stop.address for stop in history.stops(hosted)] == [first.address, second.address]
        assert f"{primary.address} is primary on 7.0.34" in operation["reason"]
        assert f"{first.address} is secondary on 8.0.23" in operation["reason"]
        assert f"{second.address} does not answer" in operation["reason"]

        hosted.await_healthy()
        assert until(lambda: hosted.post("step-down").json().get("code")) == "members_differ"
        assert hosted.run("restart")["state"] == "succeeded"
    assert (hosted.versions, writer.lost, writer.errors, leftovers(hosted)) == (["7.0.34"] * 3, [], [], [])


def test_a_pause_leaves_a_whole_set_with_its_own_settings_and_a_cancel_rolls_back(host):
    hosted = host()
    with Writer(hosted.uri) as writer:
        change = start_change(hosted)
        change.until_restart(1)
        change.pause()
        assert sorted(server.role for server in hosted.servers) == ["primary", "secondary", "secondary"]
        assert leftovers(hosted) == []
        stops, written = history.stops(hosted), len(writer.acknowledged)
        until(lambda: len(writer.acknowledged) > written + 40)
        assert history.stops(hosted) == stops

        change.ask("resume")
        change.until_restart(3)
        change.ask("cancel")
        operation = change.end()
    assert (operation["state"], hosted.versions) == ("cancelled", ["7.0.34"] * 3)
    assert (writer.lost, writer.errors, history.overlaps(history.stops(hosted))) == ([], [], [])
    assert operation["impact"]["uncovered_seconds"] > 1
    assert leftovers(hosted) == []
