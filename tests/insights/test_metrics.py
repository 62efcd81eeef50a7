from datetime import timedelta

import pytest
import time_machine
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from insights.readings import DatabaseSize, SampleError
from tests.support.monitoring import make_database, make_operation

# What Prometheus sends.
ACCEPT = "application/openmetrics-text;version=1.0.0;q=0.5,text/plain;version=0.0.4;q=0.3"


@pytest.fixture(autouse=True)
def _standing_clock():
    with time_machine.travel(timezone.now(), tick=False):
        yield


@pytest.fixture
def scrape(api_as, operator):
    client = api_as(operator)

    def values(name, by="member"):
        answer = client.get("/api/v1/metrics/", HTTP_ACCEPT=ACCEPT)
        families = {family.name: family for family in text_string_to_metric_families(answer.text)}
        return {sample.labels.get(by): sample.value for sample in families[f"changeover_{name}"].samples}

    return values


def ago(seconds):
    return timezone.now() - timedelta(seconds=seconds)


def test_down_unknown_and_stale_are_told_apart(team, store_reading, scrape):
    members = make_database(team, addresses=["up", "down", "refusing", "stale"]).deployment.members.all()
    store_reading(members[0], "secondary", lag=4.5)
    store_reading(members[1], "down")
    store_reading(members[2], "down", trouble=SampleError.LOGIN_REFUSED)
    store_reading(members[3], "secondary", lag=0, sampled_at=ago(300))
    assert scrape("member_up") == {"up": 1, "down": 0}
    assert scrape("member_lag_seconds") == {"up": 4.5}
    assert scrape("member_sample_age_seconds")["stale"] == 300
    assert scrape("oldest_due_sample_seconds") == {None: 290}


def test_a_name_stays_a_label(team, store_reading, store_sizes, scrape):
    name = 'a"} 1\nchangeover_forged{b="\\'
    deployment = make_database(team, name).deployment
    store_reading(deployment.members.first())
    store_sizes(deployment, DatabaseSize("a", 1, 2, 3), DatabaseSize("b", 10, 20, 30))
    assert scrape("database_storage_bytes", by="database") == {name: 22}


def test_an_operation_is_overdue_only_while_it_waits_for_a_worker(shop, scrape):
    assert scrape("oldest_due_operation_seconds") == {None: 0}
    with time_machine.travel(ago(600), tick=False):
        make_operation(shop, state="running", due_at=timezone.now() + timedelta(seconds=593))
    make_operation(shop, kind="restart", state="queued", due_at=ago(500))
    assert scrape("oldest_due_operation_seconds") == {None: 7}
    assert scrape("operations_unfinished", by="state") == {"running": 1, "queued": 1}
    assert scrape("oldest_due_delivery_seconds") == {None: 0}


def test_a_member_that_was_never_sampled_is_overdue(team, scrape):
    with time_machine.travel(ago(70), tick=False):
        make_database(team)
    assert scrape("oldest_due_sample_seconds") == {None: 60}


def test_a_scrape_takes_no_more_queries_for_a_larger_fleet(team, store_reading, scrape):
    counts = []
    for number in range(3):
        store_reading(make_database(team, f"shop{number}").deployment.members.first())
        with CaptureQueriesContext(connection) as queries:
            assert len(scrape("member_up", by="database")) == number + 1
        counts.append(len(queries))
    assert counts[2] <= counts[0]
