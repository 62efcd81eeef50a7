import html
import json
import re
from datetime import timedelta

import pytest
import time_machine
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from controlplane.accounts.models import Event
from insights.charts.catalogue import CHARTS
from insights.charts.ranges import RANGES
from insights.history.rollup import roll_up
from insights.history.tiers import DAY, HOUR
from provisioning.models import Database
from tests.support import past_samples
from tests.support.monitoring import make_database, make_operation, values_of

NOW = 20_000 * DAY + 12 * HOUR


@pytest.fixture(autouse=True)
def _noon():
    with time_machine.travel(NOW, tick=False):
        yield


@pytest.fixture
def get(api_as, viewer, shop):
    client = api_as(viewer)
    return lambda **query: client.get(f"/api/v1/databases/{shop.pk}/charts/", query).json()


@pytest.fixture
def members(shop):
    return list(shop.deployment.members.all())


def test_a_full_history_fills_every_chart_over_every_range(shop, get):
    past_samples.fill_every_tier(shop, NOW)
    for key, span in RANGES.items():
        shown = get(range=key)
        assert shown["times"][-1] - shown["times"][0] == span.length
        assert [chart["key"] for chart in shown["charts"]] == [chart.key for chart in CHARTS]
        for line in (line for chart in shown["charts"] for line in chart["lines"]):
            assert len(line["values"]) == len(shown["times"])
            # The newest size is a minute old.
            assert None not in line["values"][:-7], (key, line["label"])


@pytest.mark.parametrize("key", RANGES)
def test_the_newest_sample_shows_in_every_range_before_any_roll_up(members, get, key):
    past_samples.live_through(members[0], [NOW], connections=7)
    assert values_of(get(range=key), "connections")["db1:27017"][-2:] == [None, 7]


def test_a_short_spike_survives_as_the_peak_of_its_day(members, get):
    start = NOW - 40 * DAY
    past_samples.live_through(
        members[0], range(start, start + 100, 10), connections=lambda t: 910 if t == start else 10
    )
    roll_up(NOW)
    for statistic, value in [("mean", 100), ("peak", 910)]:
        assert values_of(get(range="1y", statistic=statistic), "connections")["db1:27017"][-41] == value


def test_the_primarys_line_follows_an_election_and_an_outage_is_a_gap(members, get):
    past_samples.live_through(members[0], [NOW - 20], inserts=5, connections=1)
    past_samples.live_through(members[0], [NOW - 10, NOW], "down")
    past_samples.live_through(members[1], [NOW - 20, NOW - 10], "secondary", inserts=0)
    past_samples.live_through(members[1], [NOW], inserts=6)

    shown = get(statistic="peak")
    assert values_of(shown, "operations")["Inserts"][-3:] == [5, None, 6]
    assert values_of(shown, "connections")["db1:27017"][-3:] == [1, None, None]
    assert {label: line[-3:] for label, line in values_of(shown, "state").items()} == {
        "Up": [2, 1, 1],
        "Primary": [1, 0, 1],
    }
    assert values_of(get(member=' "DB2:27017" '), "operations")["Inserts"][-3:] == [0, 0, 6]


def test_version_changes_and_elections_in_the_range_are_marked(team, shop, get):
    def elect(database, minutes):
        at = timezone.now() - timedelta(minutes=minutes)
        Event.objects.create(
            database_id=database.id, kind="deployment.election", message="Won.", created_at=at
        )

    began = timezone.now() - timedelta(minutes=10)
    change = make_operation(shop, title="Change to 8.0.23", state="rolled_back", started_at=began)
    make_operation(shop, kind="restart", started_at=began)
    make_operation(shop, state="queued")
    elect(shop, 9), elect(shop, 90), elect(make_database(team, "other"), 5)

    assert [(mark["kind"], mark["label"], mark["operation"]) for mark in get()["marks"]] == [
        ("election", "Won.", None),
        ("version_change", "Change to 8.0.23: rolled back.", str(change.pk)),
    ]
    assert len(get(range="6h")["marks"]) == 3


def test_growth_is_set_against_the_plan_and_the_disk_that_fills_first(shop, members, get, browse_as, viewer):
    hours, quota = range(NOW - 3 * DAY, NOW + 1, HOUR), shop.plan.storage_gb * past_samples.GB
    past_samples.measure(
        shop, hours, lambda t: quota - 12 * 100 * past_samples.MB + 100 * past_samples.MB * (t - NOW) / DAY
    )
    past_samples.live_through(
        members[0], hours, disk_used=90 * past_samples.GB, disk_total=100 * past_samples.GB
    )
    past_samples.live_through(
        members[1],
        hours,
        disk_used=lambda t: (50 + 10 * (t - NOW) / DAY) * past_samples.GB,
        disk_total=100 * past_samples.GB,
    )
    roll_up(NOW)
    assert [(growth["of"], growth["member"], growth["outlook"]) for growth in get()["growth"]] == [
        ("plan", None, "Full in about 12 days"),
        ("disk", "db2:27017", "Full in about 5 days"),
    ]
    assert "Full in about 12 days" in browse_as(viewer).get(f"/databases/{shop.pk}/charts/").text


def test_samples_that_have_stopped_do_not_pass_for_current(members, get, shop, browse_as, viewer):
    past_samples.live_through(members[0], [NOW - 600], connections=7)
    assert get()["warning"].startswith("db1:27017 was last sampled at")
    assert f'warning">{get()["warning"]}' in browse_as(viewer).get(f"/databases/{shop.pk}/charts/").text


def test_a_database_without_samples_says_so(shop, get, browse_as, viewer):
    assert (get()["charts"], get()["growth"]) == ([], [])
    assert "No samples yet" in browse_as(viewer).get(f"/databases/{shop.pk}/charts/").text


@pytest.mark.parametrize(
    ("query", "code", "hint"),
    [
        ({"range": "2y"}, "unknown_range", "1h, 6h"),
        ({"statistic": "max"}, "unknown_statistic", "mean, peak"),
        ({"member": "db9:1"}, "unknown_member", "db1:27017, db2:27017"),
        ({"rnage": "1y"}, "unknown_field", "range"),
    ],
)
def test_a_wrong_query_is_told_what_exists(get, query, code, hint):
    assert (get(**query)["code"], hint in get(**query)["detail"]) == (code, True)


def test_a_bookmark_of_a_removed_member_leads_to_all_members(shop, browse_as, viewer):
    page = browse_as(viewer).get(f"/databases/{shop.pk}/charts/?member=gone:1", follow=True)
    assert (page.status_code, "There is no such member" in page.text) == (200, True)


def test_the_page_draws_what_the_route_answers_and_names_stay_text(team, api_as, browse_as, viewer):
    name = '"><script>{{ 7|add:7 }}</script>'
    database = make_database(team, name, [f"{name}:1", "db2:1"])
    past_samples.live_through(database.deployment.members.first(), [NOW], connections=7)
    make_operation(database, title=name, started_at=timezone.now())
    page = browse_as(viewer).get(f"/databases/{database.pk}/charts/?range=7d").text
    drawn = json.loads(html.unescape(re.search(r'data-charts="([^"]*)"', page)[1]))
    assert drawn == api_as(viewer).get(f"/api/v1/databases/{database.pk}/charts/?range=7d").json()
    assert "<script>" not in page


def test_a_year_takes_a_fixed_number_of_queries_for_each_member(shop, members, get):
    past_samples.measure(shop, [NOW], lambda _: past_samples.GB)
    for member in members:
        past_samples.live_through(member, range(NOW - 30 * DAY, NOW, DAY), disk_used=1, disk_total=2)
    roll_up(NOW)
    with CaptureQueriesContext(connection) as queries:
        get(range="1y")
    assert len(queries) <= 15 + 7 * 3


def test_a_deleted_database_has_no_charts(shop, get):
    Database.objects.update(deleted_at=timezone.now())
    assert get()["code"] == "not_found"
