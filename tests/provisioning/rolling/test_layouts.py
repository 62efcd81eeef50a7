import time

import pytest

from tests.support import history
from tests.support.rolls import leftovers, start_change
from tests.support.writer import Writer

# Two large sets at once are more than two cores can roll.
pytestmark = [pytest.mark.real, pytest.mark.xdist_group("layouts")]
ARBITER, HIDDEN, PASSIVE, NON_VOTER = {"arbiterOnly": True}, {"hidden": True}, {"priority": 0}, {"votes": 0}
DELAYED = {"hidden": True, "secondaryDelaySecs": 3600}


def layout(name, members, elections, pauses=False, marks=()):
    return pytest.param(members, elections, pauses, id=name, marks=marks)


def slow(*args, **fields):
    return layout(*args, **fields, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("members", "elections", "pauses"),
    [
        slow("two", [{}, {}], None, pauses=True),
        layout("primary-secondary-arbiter", [{}, {}, ARBITER], 1, pauses=True),
        slow("preferred", [{}, {"priority": 2}, {}], 2),
        slow("five-of-many-kinds", [{}, {}, HIDDEN, NON_VOTER, DELAYED], 1),
        slow("seven-of-every-kind", [{}, {}, HIDDEN, PASSIVE, ARBITER, NON_VOTER, DELAYED], 1),
        slow("one", [{}], None, pauses=True),
        slow("one-electable", [{}, PASSIVE, PASSIVE], None, pauses=True),
        slow("one-and-an-arbiter", [{}, ARBITER], None, pauses=True),
        slow("two-preferred", [{"priority": 2}, {}, {"priority": 2}], 1),
        slow("three-priorities", [{"priority": 1}, {"priority": 2}, {"priority": 3}], 2),
        slow("preferred-with-arbiter", [{"priority": 2}, {}, ARBITER], 2, pauses=True),
        slow("five-with-two-non-voters", [NON_VOTER, {}, {}, {}, NON_VOTER], 1),
        slow("five", [{}] * 5, 1),
        slow("seven", [{}] * 7, 1),
    ],
)
def test_a_layout_is_changed_one_member_at_a_time_and_keeps_its_configuration(
    host, members, elections, pauses
):
    hosted = host(members=members)
    config, began = hosted.config, time.time()
    with Writer(hosted.uri) as writer:
        operation = hosted.change("8.0.23")
    assert (operation["state"], writer.lost) == ("succeeded", [])
    assert pauses or writer.errors == []
    results = {check["name"]: check["result"] for check in operation["checks"]}
    assert results["write_pause"] == ("warning" if pauses else "passed")

    assert [server.versions_started for server in hosted.servers] == [["7.0.34", "8.0.23"]] * len(members)
    stops = history.stops(hosted)
    assert (len(stops), history.overlaps(stops)) == (len(members), [])
    assert elections is None or len(history.elections_won(hosted, began)) == elections
    priorities = {member["host"]: member["priority"] for member in config["members"]}
    assert priorities[hosted.primary.address] == max(priorities.values())
    assert (hosted.config, leftovers(hosted)) == (config, [])
    assert history.heartbeat_intervals(hosted) == ({200, 2000} if 1 < len(members) <= 5 else {2000})


@pytest.mark.slow
def test_the_second_hop_waits_until_a_delayed_member_has_the_raised_compatibility_version(host):
    hosted = host(members=[{}, DELAYED | {"secondaryDelaySecs": 20}])
    change = start_change(hosted, "8.3", accept_irreversible=True)
    change.until_waiting(f"has not reached {hosted.servers[1].address}")
    assert change.end()["state"] == "succeeded"
    assert [server.versions_started for server in hosted.servers] == [["7.0.34", "8.0.23", "8.3.7"]] * 2


@pytest.mark.slow
def test_an_arbiter_follows_every_hop_and_the_way_back(host):
    hosted = host("6.0.16", members=[{}, {}, ARBITER])
    with Writer(hosted.uri) as writer:
        assert hosted.change("8.3", accept_irreversible=True)["state"] == "succeeded"
        assert hosted.change("8.0")["state"] == "succeeded"
    assert (hosted.versions, writer.lost) == (["8.0.23"] * 3, [])


@pytest.mark.slow
@pytest.mark.parametrize(("old", "new"), [("6.0.16", "7.0.34"), ("7.0.34", "8.0.23"), ("8.0.23", "8.3.7")])
@pytest.mark.parametrize("third", [{}, ARBITER], ids=["three", "arbiter"])
def test_every_hop_can_be_taken_back(host, old, new, third):
    hosted = host(old, members=[{}, {}, third])
    with Writer(hosted.uri) as writer:
        assert [hosted.change(version)["state"] for version in (new, old)] == ["succeeded"] * 2
    assert (hosted.versions, writer.lost) == ([old] * 3, [])
    assert third or writer.errors == []
