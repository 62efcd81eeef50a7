"""Changes of version, restarts and the like."""

from tests.support.clusters import Cluster
from tests.support.waiting import until
from tests.support.writer import Writer
from tests.upgrade.cases.data import (
    ONE,
    THREE,
    TWO,
    act,
    assert_restores,
    assert_serves,
    cluster_plan,
    create,
)
from tests.upgrade.installation import NEW, OLD, PATIENCE_SECONDS

USUAL_HEARTBEAT_MS = 2000


def assert_nothing_is_borrowed(database):
    assert database.config["settings"]["heartbeatIntervalMillis"] == USUAL_HEARTBEAT_MS
    assert not list(database.stack.home.glob(f"private/jobs/*{database.deployment_id}"))


def change_version(home, name):
    database, uri = create(home, name, members=THREE)
    with Writer(uri, every=0.2) as writer:
        operation = home.held(act(home, database, "change-version", version=NEW))
        yield
        impact = home.resumed(operation)["impact"]
    assert (writer.lost, writer.errors) == ([], [])
    # No member that the release had restarted was restarted again.
    assert [server.versions_started for server in database.servers] == [[OLD, NEW]] * 3
    assert (len(impact["members"]), impact["writes"] > 0) == (3, True)
    assert_nothing_is_borrowed(database)
    assert_serves(uri)


def paused_change(home, name):
    database, uri = create(home, name, members=TWO)
    operation = home.held(act(home, database, "change-version", version=NEW))
    home.post(f"operations/{operation['id']}/pause/")
    home.let_go(operation)
    until(lambda: home.operation(operation["id"])["state"] == "paused", PATIENCE_SECONDS, interval=0.5)
    queued = home.post(f"databases/{database.id}/backups/")
    yield
    assert [home.operation(found["id"])["state"] for found in (operation, queued)] == ["paused", "queued"]
    assert sorted(database.versions) == [OLD, NEW]
    home.post(f"operations/{operation['id']}/resume/")
    home.resumed(operation)
    home.resumed(queued)
    assert database.versions == [NEW, NEW]
    assert_serves(uri)


def rollback(home, name):
    database, uri = create(home, name, members=TWO)
    operation = home.held(act(home, database, "change-version", version=NEW))
    home.post(f"operations/{operation['id']}/cancel/")
    home.let_go(operation)
    operation = home.held(operation)
    yield
    home.resumed(operation, "cancelled")
    assert sorted(server.versions_started for server in database.servers) == [[OLD], [OLD, NEW, OLD]]
    assert_nothing_is_borrowed(database)
    assert_serves(uri)


def finalize(home, name):
    database, uri = create(home, name, "single")
    home.ended(act(home, database, "change-version", version=NEW))
    operation = home.held(act(home, database, "finalize-version"))
    yield
    backup = home.resumed(operation)["result"]["backup"]
    assert database.primary.fcv == "8.0"
    assert_serves(uri)
    assert_restores(home, database, backup=backup)


def restart(home, name):
    database, uri = create(home, name, "single")
    options = {"security.javascriptEnabled": False}
    operation = home.held(home.call("PATCH", f"databases/{database.id}/options/", options=options))
    yield
    home.resumed(operation)
    assert database.primary.ask("getCmdLineOpts")["parsed"]["security"]["javascriptEnabled"] is False
    assert database.primary.versions_started == [OLD, OLD]
    assert_serves(uri)


def step_down(home, name):
    database, uri = create(home, name, members=TWO)
    former = database.primary
    operation = home.held(act(home, database, "step-down"))
    yield
    home.resumed(operation)
    assert database.primary != former
    assert_nothing_is_borrowed(database)
    assert_serves(uri)


def change_tls(home, name):
    database, _ = create(home, name, members=ONE)
    operation = home.held(act(home, database, "tls", mode="required", accept_disconnects=True))
    yield
    home.resumed(operation)
    assert database.primary.ask("getCmdLineOpts")["parsed"]["net"]["tls"]["mode"] == "requireTLS"
    assert_serves(database.uri)


def cluster_change(home, name):
    database, uri = create(home, name, cluster_plan(home, name))
    operation = home.held(act(home, database, "change-version", version=NEW))
    yield
    home.resumed(operation)
    cluster = Cluster.of(database)
    assert (set(cluster.versions), cluster.balancer_is_on, cluster.leftovers) == ({NEW}, True, [])
    assert_serves(uri)
