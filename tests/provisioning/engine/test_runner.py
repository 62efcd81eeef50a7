"""The engine with steps of the test's own, in real SQL. No message arrives: the tests call `advance`."""

from datetime import timedelta

import pytest
from django.utils import timezone

from controlplane.accounts.models import Event
from provisioning.engine import leases
from provisioning.engine.outcomes import Done, Next, Pause, Wait
from provisioning.engine.pool import OperationPool
from provisioning.engine.steps import STEPS
from provisioning.models import Member, Operation
from tests.support.engine import HERE, advanced, fail, later
from tests.support.rows.databases import make_database, make_operation


@pytest.fixture
def database(team):
    return make_database(team)


def test_steps_run_in_order_and_the_ending_is_an_event(database, define):
    define(first=lambda run: Next(STEPS["last"]), last=lambda run: Done())
    operation = advanced(make_operation(database, step="first"))
    assert (operation.state, operation.step, operation.due_at) == ("succeeded", "last", None)
    assert Event.objects.get(operation_id=operation.pk).kind == "operation.succeeded"


def test_a_message_that_comes_again_an_hour_later_runs_nothing(database, define):
    calls = []
    define(only=lambda run: calls.append(1) or Done())
    operation = advanced(make_operation(database, step="only"))
    with later(3600):
        advanced(operation)
    assert calls == [1]


def test_a_held_operation_is_taken_only_once_its_lease_has_run_out(database, settings):
    operation = make_operation(database)
    first = leases.take(operation.pk, HERE)
    assert leases.take(operation.pk, HERE) is None
    with later(settings.LEASE_SECONDS + 1):
        assert leases.take(operation.pk, HERE)
    with pytest.raises(leases.LeaseLost):
        first.renew()


def test_a_stalled_worker_that_wakes_stores_nothing(database, define, settings):
    def stall(run):
        with later(settings.LEASE_SECONDS + 1):
            assert leases.take(run.operation.pk, HERE)
        with run.fenced():
            Member.objects.update(wanted_version="8.0.23")
        return Done()

    define(stall=stall)
    assert advanced(make_operation(database, step="stall")).state == "running"
    assert not Member.objects.filter(wanted_version="8.0.23").exists()


def test_a_step_for_another_host_waits_for_that_host(database, define):
    last = define(on=lambda run: "host.other", last=lambda run: Done())
    define(first=lambda run: Next(last))
    operation = advanced(advanced(make_operation(database, step="first")))
    assert (operation.state, operation.step, operation.lease) == ("running", "last", None)
    assert advanced(operation, ["host.other"]).state == "succeeded"


def test_operations_on_one_deployment_run_one_at_a_time_in_order(database, define):
    define(slow=lambda run: Wait("it is slow", 30), quick=lambda run: Done())
    first, second = make_operation(database, step="slow"), make_operation(database, step="quick")
    assert advanced(second).state == "queued"
    assert advanced(first).reason == "Waiting: it is slow"
    assert advanced(second).state == "queued"
    Operation.objects.filter(pk=first.pk).update(state="failed")
    assert advanced(second).state == "succeeded"


@pytest.mark.parametrize("action", [lambda run: Wait("it broke"), lambda run: fail(OSError("it broke"))])
def test_neither_a_wait_nor_an_error_outlasts_the_deadline(database, define, action):
    define(deadline=0.1, stuck=action)
    operation = advanced(make_operation(database, step="stuck"))
    assert operation.state == "failed"
    assert operation.reason.startswith("Late: ")
    assert "it broke" in operation.reason


def test_time_in_which_the_control_plane_was_down_does_not_count_towards_a_deadline(database, define):
    define(deadline=60, slow=lambda run: Wait("it is slow", 30))
    operation = advanced(make_operation(database, step="slow"))
    with later(3600):
        assert advanced(operation).state == "running"
    with later(3600 + 31):
        assert advanced(operation).state == "failed"


def test_a_paused_operation_is_not_due_and_keeps_its_deployment(database, define):
    define(pausing=lambda run: Pause(), quick=lambda run: Done())
    operation = advanced(make_operation(database, step="pausing", pause_requested=True))
    assert (operation.state, operation.due_at) == ("paused", None)
    assert advanced(make_operation(database, step="quick")).state == "queued"


@pytest.mark.parametrize(("waited", "order"), [(11, ["roll", "roll", "other"]), (16, ["roll", "other"])])
def test_an_operation_without_a_thread_is_next_and_only_a_long_wait_gives_way(team, define, waited, order):
    turns, looks = OperationPool(1, HERE), []

    def roll(run):
        looks.append("roll")
        turns.advance(str(other.pk))
        return Wait("drivers are finding it") if len(looks) == 1 else Done()

    define(deadline=60, roll=roll, other=lambda run: looks.append("other") or Done())
    other = make_operation(make_database(team, "other"), step="other")
    deadline = timezone.now() + timedelta(seconds=60 - waited)
    turns.advance(str(make_operation(make_database(team), step="roll", deadline_at=deadline).pk))
    assert looks == order


def test_a_turn_that_breaks_gives_its_thread_back(database, define):
    define(quick=lambda run: Done(), broken=lambda run: fail(SystemExit()))
    turns = OperationPool(1, HERE)
    with pytest.raises(SystemExit):
        turns.advance(str(make_operation(make_database(database.team, "other"), step="broken").pk))
    operation = make_operation(database, step="quick")
    turns.advance(str(operation.pk))
    assert Operation.objects.get(pk=operation.pk).state == "succeeded"
