"""No error keeps an operation running for ever, and none reaches a customer as raw text."""

import errno
import sqlite3
from datetime import timedelta

import pytest
import time_machine
from django.db import OperationalError
from django.utils import timezone
from pymongo import errors

from provisioning.databases.workflows import CREATE, CreateParams
from provisioning.engine import queue, runner
from provisioning.engine.errors import cause_of
from provisioning.engine.outcomes import INTERNAL_ERROR, Done, Fail, OnHost, Wait, overdue, refused
from provisioning.models import Member, Operation
from tests.support.engine import advanced, fail
from tests.support.rows.databases import make_database, make_operation

TWO_DAYS = 48 * 3600


@pytest.fixture
def database(team):
    return make_database(team)


@pytest.fixture
def clock():
    with time_machine.travel(timezone.now(), tick=True) as traveller:
        yield traveller


@pytest.fixture
def start(database, define):
    def start_at(action, handler=lambda run, why: Fail(overdue(why)), deadline=TWO_DAYS, **fields):
        define(deadline, handler, tested=action)
        return make_operation(database, step="tested", **fields)

    return start_at


def played(operation, clock, seconds=120):
    """Advances it whenever it is due, for that long at most."""
    until = timezone.now() + timedelta(seconds=seconds)
    while not advanced(operation).is_finished and operation.due_at < until:
        clock.move_to(operation.due_at)
    return operation


def break_a_constraint(run):
    with run.fenced():
        run.memory.is_ending = True
        Member.objects.update(number=0)


def remember_an_object(run):
    with run.fenced():
        run.memory.broken = object()


BUGS = {
    "exception": lambda run: {}["secret text"],
    "sql": break_a_constraint,
    "memory that cannot be stored": remember_an_object,
}


@pytest.mark.parametrize("action", BUGS.values(), ids=BUGS)
def test_a_bug_fails_the_operation_within_two_minutes_in_plain_words(start, clock, action):
    operation = played(start(action), clock)
    assert (operation.state, operation.reason, operation.memory) == ("failed", INTERNAL_ERROR, {})


def test_a_bug_that_passes_costs_nothing(start, clock):
    outcomes = [*[None, None, None, Wait("it is slow", 2)] * 5, Done()]
    operation = played(start(lambda run: outcomes.pop(0) or fail(ValueError())), clock)
    assert (operation.state, operation.memory) == ("succeeded", {})


def test_a_failing_deadline_handler_ends_the_operation_and_frees_its_line(start, clock, database):
    operation = start(lambda run: Wait("it is slow", 2), lambda run, why: fail(KeyError("x")), deadline=5)
    assert played(operation, clock).state == "failed"
    assert operation.reason.startswith(INTERNAL_ERROR)
    assert advanced(start(lambda run: Done())).state == "succeeded"


def test_an_unknown_step_ends_a_change_with_the_way_out(database):
    database.deployment.members.update(planned_restart_at=timezone.now())
    operation = advanced(make_operation(database, kind="change_version", step="of_a_later_release"))
    assert (operation.state, operation.was_refused) == ("failed", False)
    assert operation.reason.startswith("This operation was begun by another release")
    assert "A restart brings every member to" in operation.reason
    assert not database.deployment.members.filter(planned_restart_at__isnull=False)


def at_unknown_step(operation):
    operation.step = operation.memory["frames"][0]["tasks"][0]["step"] = "of_a_later_release"
    operation.save()
    return operation


def test_an_unknown_step_leaves_no_database_creating_for_ever(database):
    operation = advanced(at_unknown_step(queue.add(CREATE, database, "Create", CreateParams())))
    database.deployment.refresh_from_db()
    assert (operation.step, database.deployment.state) == ("create_abandon", "failed")


def test_an_outage_of_sql_is_not_counted_against_the_operation(start):
    outage, cause = OperationalError(), sqlite3.OperationalError()
    cause.sqlite_errorcode, outage.__cause__ = sqlite3.SQLITE_BUSY, cause
    operation = start(lambda run: fail(outage))
    with pytest.raises(OperationalError):
        runner.advance(operation.pk, ["operations"])
    assert Operation.objects.values_list("state", "memory").get() == ("running", operation.memory)


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (errors.ServerSelectionTimeoutError("Topology Description: <...>"), "a member does not answer"),
        (errors.NotPrimaryError("not primary", {"code": 10107}), "the primary has changed"),
        (errors.OperationFailure("no", 2, {"errmsg": "bad value"}), "MongoDB reports: bad value"),
        (errors.ConnectionFailure("there is no primary"), "there is no primary"),
        (OSError(errno.EACCES, "Permission denied", "/home/private"), "the host reports: Permission denied"),
        (OSError(errno.ENOSPC, "No space left on device"), "the disk is full"),
        (KeyError("move"), None),
    ],
)
def test_trouble_is_worded_without_the_librarys_text(error, cause):
    assert cause_of(error) == cause


def test_only_a_refusal_is_recorded_as_one(start):
    assert advanced(start(lambda run: refused("it is final"))).was_refused
    assert not advanced(start(lambda run: Fail("It broke."))).was_refused


def test_progress_is_a_new_step_or_a_new_figure_and_not_the_same_wait(start, clock):
    outcomes = [Wait("1% done", 60), Wait("1% done", 60), Wait("2% done", 60), OnHost("host.other")]
    operation, times = start(lambda run: outcomes.pop(0)), []
    while outcomes:
        times.append(advanced(operation).progressed_at)
        clock.move_to(operation.due_at)
    assert times[0] == times[1] < times[2] < times[3]


def test_a_wait_ends_when_its_progress_stops_and_not_by_the_clock(start, clock):
    stops_at = timezone.now() + timedelta(seconds=600)
    operation = start(lambda run: Wait("it is slow", 10, timezone.now() < stops_at), deadline=30)
    assert played(operation, clock, 600).state == "running"
    assert played(operation, clock, 60).state == "failed"
