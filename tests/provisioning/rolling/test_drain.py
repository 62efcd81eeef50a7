import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pymongo
import pytest
from pymongo import ReadPreference
from pymongo.errors import CursorNotFound

from tests.fixtures.stack import BRISK
from tests.support import history
from tests.support.databases import Hosted
from tests.support.rolls import start_change
from tests.support.stack import Stack
from tests.support.waiting import until

pytestmark = pytest.mark.real
EMERGENCY = """
from provisioning.models import Deployment
from provisioning.rolling import services
services.queue_change(Deployment.objects.get(pk={deployment!r}), "8.0.23", False, is_emergency=True)
"""


def details(operation):
    return " ".join(step["detail"] for step in operation["steps"])


def test_an_open_cursor_holds_its_members_restart_and_a_transaction_the_stepdown(host):
    hosted = host()
    first, second = hosted.secondaries
    with pymongo.MongoClient(hosted.uri, w=3) as customer:
        orders = customer.get_default_database().orders
        orders.insert_many({"n": n} for n in range(10))
        with customer.start_session() as session, reader_on(hosted, first) as reader:
            cursor = reader.get_default_database().orders.find(batch_size=2)
            next(cursor)
            change = start_change(hosted)
            change.until_waiting(f"1 cursor open on {first.address} (user app, on {orders.full_name}, for")
            assert len(list(cursor)) == 9

            with session.start_transaction(write_concern=pymongo.WriteConcern("majority")):
                orders.insert_one({"n": 10}, session=session)
                change.until_waiting("1 transaction open on")
                assert second.version == "8.0.23"
        operation = change.end()
        assert (operation["state"], orders.count_documents({})) == ("succeeded", 11)
    assert details(operation).count("for the application's open work") == 2


@pytest.mark.slow
def test_a_running_update_of_many_documents_finishes_before_the_stepdown(host):
    hosted = host()
    with pymongo.MongoClient(hosted.uri) as customer, ThreadPoolExecutor() as pool:
        orders = customer.get_default_database().orders
        orders.insert_many({"n": n} for n in range(20))
        update = pool.submit(orders.update_many, {"$where": "sleep(200) || true"}, {"$set": {"seen": True}})
        until(lambda: orders.find_one({"seen": True}))
        operation = hosted.run("step-down")
        assert (operation["state"], update.result().modified_count) == ("succeeded", 20)


@contextmanager
def open_cursor(hosted):
    with pymongo.MongoClient(hosted.uri) as customer:
        orders = customer.get_default_database().orders
        orders.insert_many({"n": n} for n in range(10))
        cursor = orders.find(batch_size=2)
        next(cursor)
        yield cursor


def until_asked(change):
    return change.until(lambda operation: operation["awaiting"] == "go_ahead_anyway" and operation)


@pytest.mark.slow
def test_a_cursor_outlasts_the_grace_until_someone_says_to_go_ahead(host):
    hosted = host(plan="single")
    with open_cursor(hosted) as cursor:
        change = start_change(hosted)
        assert "If that lasts another 60 min, the change is rolled back" in until_asked(change)["reason"]
        assert ([next(cursor)["n"] for _ in range(4)], history.stops(hosted)) == ([1, 2, 3, 4], [])
        approval = hosted.api.post(f"operations/{change.id}/approve/", json={"action": "go_ahead_anyway"})
        operation = change.end()
        assert (approval.status_code, operation["state"], operation["awaiting"]) == (202, "succeeded", None)
        assert "with 1 cursor still open" in details(operation)
        with pytest.raises((CursorNotFound, pymongo.errors.AutoReconnect)):
            list(cursor)


@pytest.mark.slow
def test_a_long_transaction_is_waited_for_and_the_change_then_goes_on_by_itself(host):
    hosted = host()
    with pymongo.MongoClient(hosted.uri, appname="billing") as customer, customer.start_session() as session:
        orders = customer.get_default_database().orders
        orders.insert_one({})
        change = start_change(hosted)
        change.until_restart(1)
        with session.start_transaction():
            orders.insert_one({}, session=session)
            assert "application billing, from 127.0.0.1" in until_asked(change)["reason"]
        assert (change.end()["state"], orders.count_documents({})) == ("succeeded", 2)


@pytest.mark.slow
def test_a_preferred_member_does_not_take_the_primary_back_under_a_transaction(host):
    hosted = host(members=[{"priority": 2}, {}, {}])
    preferred = hosted.primary.address
    with pymongo.MongoClient(hosted.uri) as customer, customer.start_session() as session:
        orders = customer.get_default_database().orders
        orders.insert_one({})
        change = start_change(hosted)
        change.until_restart(3)
        with session.start_transaction():
            orders.insert_one({}, session=session)
            until_asked(change)
            # Longer than a freeze lasts, and than MongoDB waits before a takeover.
            time.sleep(25)
        assert (change.end()["state"], orders.count_documents({})) == ("succeeded", 2)
    assert hosted.primary.address == preferred


@pytest.mark.slow
def test_work_that_outlasts_the_limit_undoes_the_change_and_only_an_emergency_cuts_it_short():
    env = BRISK | {"CHANGEOVER_DRAIN_SECONDS": 1, "CHANGEOVER_DRAIN_LIMIT_SECONDS": 3}
    with Stack(env) as stack, Hosted.create(stack, plan="single") as hosted, open_cursor(hosted) as cursor:
        operation = hosted.change("8.0")
        assert (operation["state"], history.stops(hosted)) == ("rolled_back", [])
        assert "the application has 1 cursor open" in operation["reason"]
        assert [next(cursor)["n"] for _ in range(4)] == [1, 2, 3, 4]

        stack.manage("shell", "-v0", "-c", EMERGENCY.format(deployment=hosted.deployment_id))
        operation = stack.wait(hosted.operations[0]["id"])
        assert (operation["state"], "with 1 cursor still open" in details(operation)) == ("succeeded", True)


@pytest.mark.slow
def test_cursors_that_always_overlap_on_the_secondaries_neither_fail_nor_hold_the_change():
    def read_slowly(orders):
        counts = []
        while not over.is_set():
            counts.append(sum(not over.wait(0.3) or 1 for _ in orders.find(batch_size=2)))
        return counts

    over = threading.Event()
    with Stack() as stack, Hosted.create(stack) as hosted, ThreadPoolExecutor(12) as pool:
        with pymongo.MongoClient(hosted.uri, readPreference="secondary", w=3) as customer:
            orders = customer.get_default_database().orders
            orders.insert_many({"n": n} for n in range(10))
            try:
                readers = [pool.submit(read_slowly, orders) for _ in range(12) if not over.wait(0.25)]
                operation = hosted.change("8.0")
            finally:
                over.set()
            assert {count for reader in readers for count in reader.result()} == {10}
        assert (operation["state"], "still open" in details(operation)) == ("succeeded", False)


class StreamsOpened(pymongo.monitoring.CommandListener):
    def __init__(self):
        self.times = []

    def succeeded(self, event):
        if event.command_name == "aggregate":
            self.times.append(time.time())

    def started(self, event):
        pass

    failed = started


@pytest.mark.slow
def test_a_change_stream_is_not_waited_for_and_has_resumed_before_its_member_stops(host):
    hosted, opened = host(), StreamsOpened()
    with pymongo.MongoClient(hosted.uri, event_listeners=[opened]) as customer, ThreadPoolExecutor() as pool:
        orders = customer.get_default_database().orders
        orders.insert_one({"_id": 0})
        with orders.watch() as stream:
            event = pool.submit(stream.next)
            operation = hosted.change("8.0")
            orders.insert_one({"_id": 1})
            assert event.result(60)["documentKey"] == {"_id": 1}
    assert (operation["state"], len(history.stops(hosted))) == ("succeeded", 3)
    assert "open" not in details(operation)
    assert [at < history.stops(hosted)[-1].at for at in opened.times] == [True, True]


def reader_on(hosted, server):
    def only_there(servers):
        return [found for found in servers if "{}:{}".format(*found.address) == server.address]

    return pymongo.MongoClient(hosted.uri, read_preference=ReadPreference.NEAREST, server_selector=only_there)
