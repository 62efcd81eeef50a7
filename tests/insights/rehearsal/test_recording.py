"""What a recording does to real members, and what it leaves behind."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from django.db import transaction

from insights.advice.tasks import tend
from insights.rehearsal import loans
from insights.rehearsal.jobs import profiling, recorder
from insights.rehearsal.models import ProfilerLoan
from provisioning.drivers.connections import Access
from tests.support.advice.live import Routes
from tests.support.plain_set import PlainSet, eventually
from tests.support.programs import shared_mongod
from tests.support.rehearsals import VALUE, application_on, holds_value, recording, settings_of
from tests.support.rows.pages import make_operation
from tests.support.waiting import until

pytestmark = pytest.mark.real
THEIR_FILTER = {"millis": {"$gt": 50_000}}


@pytest.mark.slow
@pytest.mark.parametrize("version", ["6.0.16", "7.0.34", "8.0.23", "8.3.7"])
def test_every_member_is_recorded_and_is_left_with_its_settings_and_no_value(version):
    # No read is slow enough for the log by itself, however busy this machine is.
    options = ["--slowms", "50000"]
    with PlainSet(shared_mongod(version), [{}, {"priority": 0}], auth=True, options=options) as servers:
        views = [servers.client(member).shop for member in servers.members]
        views[0].orders.insert_one({})
        views[0].create_collection("system.profile", capped=True, size=16 * 2**20)
        views[0].command("profile", 1, filter=THEIR_FILTER)
        before = [settings_of(db) for db in views]
        with (
            application_on(servers, "shop") as first,
            application_on(servers, "shop", servers.members[1]) as second,
            first.client.start_session() as earlier,
            first.client.start_session() as later,
        ):
            earlier.start_transaction()
            first.orders.insert_one({}, session=earlier)  # Switching must not wait for its locks.
            primary = Access(servers.key, "").member(servers.members[0].address)
            loan = profiling.borrow(primary, "shop")
            with recording(servers, "shop") as recorded:
                earlier.commit_transaction()
                later.start_transaction()
                first.orders.find_one({"on_primary": VALUE}, session=later)
                second.orders.find_one({"on_secondary": VALUE})
                assert all(map(holds_value, views))
            assert not any(map(holds_value, views))
            assert not profiling.release(primary, "shop", loan)
            first.orders.find_one({"afterwards": VALUE}, session=later)
            later.commit_transaction()
            assert profiling.release(primary, "shop", loan)
        assert sorted(str(read.shape) for read in recorded.sample.reads) == [
            "find({ on_primary: ? })",
            "find({ on_secondary: ? })",
        ]
        assert [settings_of(db) for db in views] == before
        assert not any(map(holds_value, views))
        assert not any(VALUE in (member.folder / "log").read_text() for member in servers.members)


@pytest.fixture
def app(lone_server, live_data, monkeypatch):
    monkeypatch.setattr("provisioning.engine.dispatch.send", lambda *_, **__: None)
    monkeypatch.setattr("provisioning.runtime.jobs.clear", lambda _: None)
    live_data.orders.insert_one({})
    with application_on(lone_server, live_data.name) as db:
        yield db
    live_data.command("profile", 0, filter="unset")


@pytest.fixture
def abandoned(live_database, live_data, app):
    """`abandoned()` records a value, as a job does that is then killed, and returns its operation."""

    def record():
        operation = make_operation(live_database, "rehearse")
        assert loans.borrow(SimpleNamespace(operation=operation, fenced=transaction.atomic))[0]
        live_data.command("profile", 2)
        app.orders.find_one({"email": VALUE})
        assert holds_value(live_data)
        return operation

    return record


def test_the_profiler_of_a_killed_job_is_returned_once_its_operation_has_ended(abandoned, live_data):
    operation = abandoned()
    tend()
    assert settings_of(live_data)[0] == 2
    operation.state = "cancelled"
    operation.save()
    tend()
    assert (settings_of(live_data)[0], live_data.list_collection_names()) == (0, ["orders"])
    assert not ProfilerLoan.objects.exists()


def test_a_backup_waits_for_a_recording_and_erases_that_of_an_aborted_rehearsal(
    abandoned, live_database, live_data
):
    operation = abandoned()
    assert "erasing" in loans.before_backup(live_database)
    operation.state = "cancelled"
    operation.save()
    assert loans.before_backup(live_database) == ""
    assert (settings_of(live_data)[0], holds_value(live_data)) == (0, False)


def test_an_interrupted_erasure_is_finished_and_the_customers_filter_restored(
    abandoned, live_data, monkeypatch
):
    live_data.command("profile", 1, filter=THEIR_FILTER)
    before, operation = settings_of(live_data), abandoned()
    with monkeypatch.context() as killed:
        killed.setattr(profiling, "_overwrite", lambda *_: False)
        killed.setattr(profiling, "_set", lambda *_: None)
        loans.release(operation)
    assert settings_of(live_data) != before
    tend()
    assert (settings_of(live_data), holds_value(live_data)) == (before, False)


def test_a_read_that_outlasts_the_recording_is_erased_when_it_has_ended(abandoned, app, live_data):
    operation = abandoned()
    admin = live_data.client.admin
    with ThreadPoolExecutor() as pool:
        pool.submit(app.orders.find_one, {"$where": f"sleep(30000) || '{VALUE}'"})
        [running] = until(lambda: admin.command("currentOp", op="query", ns=app.orders.full_name)["inprog"])
        loans.release(operation)
        assert (settings_of(live_data)[0], holds_value(live_data)) == (0, False)
        admin.command("killOp", op=running["opid"])
    eventually(lambda: holds_value(live_data))
    tend()
    assert not holds_value(live_data)
    assert not ProfilerLoan.objects.exists()


@pytest.mark.parametrize("stays_on", [True, False])
def test_the_profilers_switch_waits_for_the_recording(
    abandoned, api_as, member, live_database, live_data, stays_on
):
    routes = Routes(api_as(member), live_database)
    routes.profile(slow_ms=40_000)
    before, operation = settings_of(live_data), abandoned()
    routes.profile(stays_on, slow_ms=40_000)
    routes.tend()
    assert settings_of(live_data)[0] == 2
    loans.release(operation)
    assert settings_of(live_data) == (before if stays_on else (0, *before[1:3], None))
    assert not holds_value(live_data)


def test_a_customer_who_profiles_everything_keeps_the_level_and_the_entries(lone_server, app, live_data):
    live_data.command("profile", 2)
    with recording(lone_server, app.name) as recorded:
        until(lambda: app.orders.find_one({"email": VALUE}) or recorded.sample.recorded)
    assert (settings_of(live_data)[0], holds_value(live_data)) == (2, True)


@pytest.mark.slow
def test_a_busy_member_is_recorded_in_bursts(lone_server, app, live_data, monkeypatch):
    monkeypatch.setattr(recorder, "ENTRIES_PER_SECOND", 20)
    with recording(lone_server, app.name):
        until(lambda: app.orders.find_one() and settings_of(live_data)[0] == 0, interval=0.01)
        until(lambda: settings_of(live_data)[0] == 2)
    assert settings_of(live_data)[0] == 0


def test_a_collection_that_is_too_large_to_erase_is_not_recorded_into(lone_server, live_data):
    live_data.create_collection("system.profile", capped=True, size=2**30)
    member = Access(lone_server.key, "").member(lone_server.members[0].address)
    assert profiling.borrow(member, live_data.name) is None
