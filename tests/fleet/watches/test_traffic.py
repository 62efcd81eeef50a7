"""A real server's counters, judged before and after a change that is only a row."""

from contextlib import suppress

import pytest
from pymongo.errors import OperationFailure

from alerts import conditions, delivery
from alerts.models import Alert
from alerts.services import channels
from provisioning.models import Deployment
from tests.support.rows.pages import url, words
from tests.support.watches import begin_change, look_after, succeed, watch_of

pytestmark = pytest.mark.real


@pytest.fixture
def orders(live_data):
    live_data.orders.insert_many({"n": n} for n in range(50_000))
    live_data.orders.create_index("n")
    return live_data.orders


@pytest.fixture
def change(live_database, live_data, time_machine):
    time_machine.move_to("2031-03-04T09:40Z")
    Deployment.objects.update(version="7.0.34", fcv="7.0")
    live_database.deployment.refresh_from_db()
    live_data.orders.insert_one({"n": -1})
    live_data.orders.create_index("n")
    find(live_data.orders, 200)
    return succeed(begin_change(live_database))


def find(orders, times, query=None):
    for _ in range(times):
        with suppress(OperationFailure):
            list(orders.find(query or {"n": -1}))


def test_the_same_traffic_is_no_regression(change, live_data, time_machine, viewer, api_as):
    for _ in range(10):
        assert watch_of(change).is_watching
        find(live_data.orders, 25)
        look_after(time_machine, 60)
    answer = api_as(viewer).get(f"/api/v1/operations/{change.pk}/verdict/").json()
    assert answer["verdict"] == "healthy"
    assert [figure["name"] for figure in answer["figures"]] == ["Queries and commands", "Failed commands"]
    assert (answer["figures"][0]["operations"], watch_of(change).measurements) == (125, {})


def test_an_idle_database_has_too_little_traffic_to_judge(change, time_machine, viewer, browse_as):
    assert 'id="poll-after-5"' in browse_as(viewer).get(url("operation", change)).text
    look_after(time_machine, 600)
    page = browse_as(viewer).get(url("operation", change))
    assert "Too little traffic to judge No member crashed in 10 min" in words(page, "after")
    assert "poll-after" not in page.text


@pytest.mark.slow
def test_a_query_that_lost_its_index_is_a_regression_at_the_end(orders, change, time_machine):
    orders.drop_index("n_1")
    for _ in range(10):
        assert watch_of(change).is_watching
        find(orders, 21)
        look_after(time_machine, 60)
    assert watch_of(change).verdict == "regressed"
    assert watch_of(change).summary.startswith(f"Queries on {orders.full_name} take ")


def test_failing_commands_alert_early_with_the_way_back(
    change, live_data, time_machine, owner, viewer, team, browse_as, mailoutbox, pagerduty
):
    channels.add(owner, team, "email", "oncall@example.com")
    channels.add(owner, team, "pagerduty", "0123456789abcdef0123456789abcdef", min_severity="warning")
    for _ in range(3):
        find(live_data.orders, 20, {"$removed": 1})
        look_after(time_machine, 60)
    assert "100.0% of commands fail" in watch_of(change).summary
    conditions.evaluate()
    delivery.send_due("email")
    delivery.send_due("pagerduty")
    alert = Alert.objects.get(kind="version_regressed")
    link = f"/databases/{change.database_id}/admin/change-version/?version=7.0.34&back=1"
    assert any(link in mail.body for mail in mailoutbox)
    assert any(link in each["href"] for event in pagerduty.events for each in event["links"])
    for page in (alert.get_absolute_url(), url("operation", change)):
        assert link.replace("&", "&amp;") in browse_as(owner).get(page).text
        assert "Go back to" not in browse_as(viewer).get(page).text
    assert (alert.operation, change.database.operations.count()) == (change, 1)

    succeed(begin_change(change.database, "7.0.34"))
    for _ in range(2):
        time_machine.shift(10)
        conditions.evaluate()
    assert not Alert.objects.open().filter(kind="version_regressed").exists()
