"""Changes that restart nothing."""

from tests.support.clusters import Cluster
from tests.upgrade.cases.data import TWO, act, assert_serves, cluster_plan, create, data_at, shard_keys


def cache_bytes(database):
    statuses = (server.ask("serverStatus") for server in database.servers)
    return [status["wiredTiger"]["cache"]["maximum bytes configured"] for status in statuses]


def change_plan(home, name):
    database, uri = create(home, name, members=TWO)
    before = cache_bytes(database)
    operation = home.held(home.post(f"databases/{database.id}/change-plan/", plan="large"))
    yield
    home.resumed(operation)
    assert home.get(f"databases/{database.id}/")["plan"] == "large"
    assert min(cache_bytes(database)) > max(before)
    assert_serves(uri)


def set_options(home, name):
    database, uri = create(home, name, "single")
    options = {"setParameter.cursorTimeoutMillis": 123_000}
    operation = home.held(home.call("PATCH", f"databases/{database.id}/options/", options=options))
    yield
    home.resumed(operation)
    assert (
        database.primary.ask({"getParameter": 1, "cursorTimeoutMillis": 1})["cursorTimeoutMillis"] == 123_000
    )
    assert_serves(uri)


def build_index(home, name):
    database, uri = create(home, name, "sandbox")
    index = {"collection": "orders", "keys": [["total", -1]], "sparse": True}
    operation = home.held(home.post(f"databases/{database.id}/indexes/", **index))
    yield
    home.resumed(operation)
    with data_at(uri) as data:
        assert data.orders.index_information()["total_-1"]["sparse"]


def shard_collection(home, name):
    database, uri = create(home, name, cluster_plan(home, name))
    key = {"collection": "events", "key": ["customer"], "strategy": "hash"}
    operation = home.held(act(home, database, "shard-collection", **key))
    yield
    home.resumed(operation)
    assert shard_keys(database)[f"{name}.events"] == {"customer": "hashed"}
    assert_serves(uri)


def switch_balancer(home, name):
    database, uri = create(home, name, cluster_plan(home, name))
    operation = home.held(act(home, database, "balancer", enabled=False))
    yield
    home.resumed(operation)
    assert not Cluster.of(database).balancer_is_on
    assert_serves(uri)
