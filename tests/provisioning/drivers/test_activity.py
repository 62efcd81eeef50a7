import pytest
from bson import DatetimeMS

from provisioning.drivers.activity import open_work
from provisioning.drivers.connections import Access
from tests.support.advice.live import application, fill

pytestmark = pytest.mark.real


def test_a_cursor_is_seen_whatever_date_it_asks_for(lone_server, live_database):
    endpoint = Access(lone_server.key, "").member(lone_server.members[0].address)
    with application(lone_server, live_database) as client:
        orders = client[live_database.namespace].orders
        fill(orders, 5)
        with orders.find({"at": {"$ne": DatetimeMS(8_640_000_000_000_000)}}, batch_size=2) as cursor:
            next(cursor)
            assert "cursor" in {work.kind for work in open_work(endpoint, cursors=True)}
