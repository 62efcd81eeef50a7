"""Changes to a deployment's members."""

from tests.support.clusters import Cluster
from tests.upgrade.cases.data import ONE, TWO, act, assert_serves, cluster_plan, create, members_of


def member_route(database, server):
    (number,) = (m["number"] for m in database.deployment["members"] if m["address"] == server.address)
    return f"deployments/{database.deployment_id}/members/{number}/"


def orders_on(server, name):
    with server.client() as client:
        return client[name].orders.count_documents({})


def convert(home, name):
    database, uri = create(home, name, "single")
    operation = home.held(act(home, database, "convert", members=TWO))
    yield
    home.resumed(operation)
    assert [member["votes"] for member in members_of(database)] == [1, 1]
    assert_serves(uri)
    assert_serves(database.uri)


def add_member(home, name):
    database, uri = create(home, name, members=ONE)
    operation = home.held(act(home, database, "members", priority=0))
    yield
    home.resumed(operation)
    seats = [(member["votes"], member["priority"], member["hidden"]) for member in members_of(database)]
    assert seats == [(1, 1, False), (1, 0, False)]
    assert_serves(uri)


def remove_member(home, name):
    """The primary, so that a stepdown is under way inside the removal."""
    database, uri = create(home, name, members=TWO)
    leaving = database.primary
    (staying,) = set(database.servers) - {leaving}
    operation = home.held(home.call("DELETE", member_route(database, leaving)))
    yield
    home.resumed(operation)
    assert [member["host"] for member in members_of(database)] == [staying.address]
    assert not leaving.folder.exists()
    assert_serves(uri)


def change_member(home, name):
    database, uri = create(home, name, members=TWO)
    (secondary,) = database.secondaries
    operation = home.held(
        home.call("PATCH", member_route(database, secondary), votes=0, hidden=True, priority=0)
    )
    yield
    home.resumed(operation)
    (seat,) = (member for member in members_of(database) if member["host"] == secondary.address)
    assert (seat["votes"], seat["hidden"]) == (0, True)
    assert_serves(uri)


def resync_member(home, name):
    database, uri = create(home, name, members=TWO)
    (secondary,) = database.secondaries
    entries = {path.name for path in secondary.folder.iterdir()}
    operation = home.held(home.post(f"{member_route(database, secondary)}resync/"))
    aside = {path for path in secondary.folder.iterdir() if path.is_dir() and path.name not in entries}
    yield
    home.resumed(operation)
    assert [path.exists() for path in aside] == [False]
    assert [(member["votes"], member["hidden"]) for member in members_of(database)] == [(1, False)] * 2
    assert orders_on(secondary, name) == orders_on(database.primary, name) > 0
    assert_serves(uri)


def resize_oplog(home, name):
    database, uri = create(home, name, members=TWO)
    operation = home.held(act(home, database, "resize-oplog", size_mb=1111))
    yield
    home.resumed(operation)
    for server in database.servers:
        with server.client() as client:
            assert client.local.command("collStats", "oplog.rs")["maxSize"] == 1111 * 2**20
    assert_serves(uri)


def move_member(home, name):
    database, uri = create(home, name, members=TWO)
    (leaving,) = database.secondaries
    home.call_hook("move_member", leaving.address)
    operation = home.held(database.operations[0])
    yield
    home.resumed(operation)
    hosts = [member["host"] for member in members_of(database) if member["votes"]]
    assert (len(hosts), leaving.address in hosts, leaving.folder.exists()) == (2, False, False)
    assert_serves(uri)


def add_shard(home, name):
    database, uri = create(home, name, cluster_plan(home, name))
    operation = home.held(act(home, database, "shards"))
    yield
    home.resumed(operation)
    assert len(Cluster.of(database).part("routers")[0].ask("listShards")["shards"]) == 2
    assert_serves(uri)
