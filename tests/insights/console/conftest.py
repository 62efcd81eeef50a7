import pytest


@pytest.fixture
def ask(live_database, api_as, member):
    """`ask(filter="{}")` posts a query on `orders`, as a member unless `user` is another."""

    def post(user=member, database=live_database, **body):
        return api_as(user).post(f"/api/v1/databases/{database.pk}/query/", {"collection": "orders"} | body)

    return post


@pytest.fixture
def orders(live_data):
    live_data.orders.insert_many({"_id": n, "city": f"c{n % 3}", "total": n * 10} for n in range(45))
    return live_data.orders
