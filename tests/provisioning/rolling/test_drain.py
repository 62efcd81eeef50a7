from concurrent.futures import ThreadPoolExecutor

import pymongo
import pytest
from pymongo import ReadPreference
from pymongo.errors import CursorNotFound

from tests.support import history
from tests.support.rolls import start_change
from tests.support.waiting import until

pytestmark = pytest.mark.real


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
            change.until_waiting(f"1 cursor open on {first.address}")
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


@pytest.mark.slow
def test_a_cursor_that_is_never_closed_gets_a_bounded_grace(host):
    hosted = host(plan="single")
    with pymongo.MongoClient(hosted.uri) as customer:
        orders = customer.get_default_database().orders
        orders.insert_many({"n": n} for n in range(10))
        cursor = orders.find(batch_size=2)
        next(cursor)
        assert "Went ahead after 8 s with 1 cursor still open" in details(hosted.change("8.0"))
        until(lambda: customer.admin.command("ping"))
        with pytest.raises((CursorNotFound, pymongo.errors.AutoReconnect)):
            list(cursor)


@pytest.mark.slow
def test_idle_connections_and_change_streams_are_not_waited_for_and_carry_on(host):
    hosted = host()
    with pymongo.MongoClient(hosted.uri) as customer, ThreadPoolExecutor() as pool:
        orders = customer.get_default_database().orders
        orders.insert_one({"_id": 0})
        with orders.watch() as stream:
            event = pool.submit(stream.next)
            operation = hosted.change("8.0")
            orders.insert_one({"_id": 1})
            assert event.result(60)["documentKey"] == {"_id": 1}
    assert (operation["state"], len(history.stops(hosted))) == ("succeeded", 3)
    assert "open" not in details(operation)


def reader_on(hosted, server):
    def only_there(servers):
        return [found for found in servers if "{}:{}".format(*found.address) == server.address]

    return pymongo.MongoClient(hosted.uri, read_preference=ReadPreference.NEAREST, server_selector=only_there)
