from datetime import UTC, datetime, timedelta

import pytest
from bson import Timestamp

from insights.sampling import failures, status
from insights.sampling.status import Counters


def seen_by_secondary(primary, own, primary_state=1):
    return {
        "members": [
            {"state": primary_state, "optime": {"ts": Timestamp(primary, 1)}},
            {"state": 2, "self": True, "optime": {"ts": Timestamp(own, 1)}},
        ]
    }


@pytest.mark.parametrize(
    ("primary", "own", "delay", "lag"),
    [
        (10_000, 9_990, 0, 10),
        pytest.param(10_000, 10_002, 0, 0, id="ahead of the primary"),
        pytest.param(10_000, 10_000 - 3_605, 3_600, 5, id="delayed"),
        pytest.param(10_000, 9_000, 3_600, 0, id="within its delay"),
        pytest.param(10_000, 0, 0, None, id="initial sync"),
    ],
)
def test_lag(primary, own, delay, lag):
    assert status.lag_of(seen_by_secondary(primary, own), delay) == lag


def test_without_a_primary_lag_is_unknown():
    assert status.lag_of(seen_by_secondary(10_000, 9_000, primary_state=8), 0) is None


EARLIER = Counters(pid=1, uptime=100, read_at=500, totals={"inserts": 1000, "queries": 50})


def test_a_rate_is_per_second_of_the_members_own_clock():
    later = Counters(1, 110, 512, {"inserts": 1200, "queries": 50})
    assert later.rates_since(EARLIER) == {"inserts": 20, "queries": 0}


@pytest.mark.parametrize(
    ("pid", "uptime", "read_at"),
    [
        pytest.param(2, 110, 510, id="another process"),
        pytest.param(1, 4, 510, id="same pid, as in a container"),
        pytest.param(1, 120, 700, id="same pid, and up for longer than before"),
        pytest.param(1, 100, 500, id="no time has passed"),
    ],
)
def test_no_rate_spans_a_restart(pid, uptime, read_at):
    assert Counters(pid, uptime, read_at, {"inserts": 9000, "queries": 90}).rates_since(EARLIER) == {}


def test_a_counter_that_wraps_has_no_rate_and_the_others_keep_theirs():
    assert Counters(1, 110, 510, {"inserts": 3, "queries": 60}).rates_since(EARLIER) == {"queries": 1}


def test_scanned_is_the_greater_of_keys_and_documents_and_cpu_is_a_share_of_the_cores():
    rates = {"keys": 7, "documents": 3, "cpu": 1.0}
    assert status.rate_figures(rates, cores=4) == {"scanned": 7, "cpu_share": 0.25}
    assert status.rate_figures(rates, cores=None) == {"scanned": 7}


@pytest.mark.parametrize(("silence", "role"), [(1, "secondary"), (4, None)])
def test_a_peer_vouches_only_for_a_member_that_it_has_just_heard(silence, role):
    now = datetime.now(UTC)
    entry = {"name": "a:1", "health": 1, "state": 2, "lastHeartbeatRecv": now - timedelta(seconds=silence)}
    assert failures.role_heard({"date": now, "members": [entry]}, "a:1") == role
