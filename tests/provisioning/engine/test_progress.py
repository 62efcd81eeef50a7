"""The estimate that the worker stores, and what the API and the pages make of it."""

import time
from datetime import timedelta

import pytest
from django.utils import timezone

from provisioning.domain import estimates
from provisioning.engine import progress
from provisioning.engine.memory import Memory
from provisioning.engine.outcomes import Ask, Call, Done, Wait
from provisioning.engine.steps import Task
from provisioning.web.responses import OperationSerializer
from tests.support.engine import advanced
from tests.support.rows.databases import make_database, make_operation
from tests.support.rows.pages import url, words

pytestmark = pytest.mark.django_db


@pytest.fixture
def database(team):
    return make_database(team)


@pytest.fixture(autouse=True)
def always_due(monkeypatch):
    monkeypatch.setattr(progress, "RENEW_SECONDS", 0)


def planned(database, *steps):
    memory = Memory()
    memory.push(Call([Task(step) for step in steps]))
    return make_operation(database, "backup", memory.task.step, memory=memory.as_json())


def shown(operation):
    return OperationSerializer(operation).data["estimate"]


def storing(run):
    run.begin("store", "Store")
    run.measure(0.5)
    return Wait("it is stored", 5)


def test_a_first_operation_counts_its_tasks_and_bytes_and_says_that_it_has_no_estimate(database, define):
    done = define(done=lambda run: Done())
    estimate = shown(advanced(planned(database, done, define(storing=storing), done, done)))
    assert estimate == {"fraction": 0.35, "seconds_left": None, "basis": "unknown", "text": "No estimate yet"}


def test_a_later_one_is_timed_by_the_first_and_not_by_another_databases(database, team, define):
    now = timezone.now()
    for of, minutes in ((database, 10), (make_database(team, "other"), 99)):
        earlier = make_operation(of, "backup", state="succeeded")
        earlier.steps.create(name="store", started_at=now - timedelta(minutes=minutes), finished_at=now)
    estimate = shown(advanced(planned(database, define(storing=storing))))
    assert (estimate["fraction"], estimate["text"]) == (0.5, "About 10 min left")


def test_a_question_is_shown_and_its_step_is_not_timed(database, define):
    operation = advanced(
        planned(database, define(ask=lambda run: run.begin("follow", "Follow") or Ask("?", "Go")))
    )
    assert shown(operation)["text"] == "Waiting for someone to approve “Go”"
    assert progress.outline_of(operation) == []


def test_a_fault_in_the_estimate_does_not_stop_the_operation(database, define, monkeypatch, caplog):
    monkeypatch.setattr(estimates, "renewed", lambda *_: 1 / 0)
    assert advanced(planned(database, define(done=lambda run: Done()))).state == "succeeded"
    assert "No estimate for operation" in caplog.text


@pytest.mark.parametrize(
    ("fields", "age", "expected"),
    [
        ({}, 20, (0.4, 58, "estimated")),
        ({}, 31, (0.4, None, "unknown")),
        ({"state": "queued", "estimate": None}, 0, (0, None, "queued")),
        ({"state": "paused"}, 0, (0.4, None, "paused")),
        ({"cancel_requested": True}, 0, (0.4, None, "rolling_back")),
        ({"memory": {"is_rolling_back": True}}, 0, (0.4, None, "rolling_back")),
        ({"state": "failed"}, 0, (0.4, None, "ended")),
        ({"state": "succeeded"}, 0, (1, None, "ended")),
    ],
)
def test_a_time_left_is_given_only_while_it_holds(database, fields, age, expected):
    stored = {"fraction": 0.4, "seconds_left": 60, "at": time.time() - age}
    estimate = shown(make_operation(database, "backup", **{"state": "running", "estimate": stored} | fields))
    assert (estimate["fraction"], estimate["seconds_left"], estimate["basis"]) == expected


def test_the_operations_page_and_the_banner_show_the_same(database, browse_as, viewer):
    stored = {"fraction": 0.4, "seconds_left": 600, "is_minimum": True, "at": time.time()}
    operation, client = (
        make_operation(database, "backup", state="running", estimate=stored),
        browse_as(viewer),
    )
    assert "40% done At least 10 min left" in words(client.get(url("operation", operation)), "operation")
    assert "40% done At least 10 min left" in words(client.get(url("admin", database)))
