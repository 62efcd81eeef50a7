"""What the release has finished and stored."""

import pytest
from pymongo.errors import OperationFailure

from tests.support.pagerduty import OTHER_KEY
from tests.support.waiting import until
from tests.upgrade.cases.data import (
    ONE,
    THREE,
    act,
    assert_copied,
    assert_restores,
    assert_serves,
    back_up,
    cluster_plan,
    create,
    moment_between,
    note,
    notes_at,
    shard_keys,
)
from tests.upgrade.installation import NEW, PATIENCE_SECONDS


def capture_until_now(home, database, uri):
    """Backs up, and returns a moment that only the release's captured oplog reaches."""
    backup, moment = back_up(home, database), moment_between(uri, "captured", "before the upgrade")
    home.call_hook("await_capture", database.id, moment)
    return backup, moment


def replica_set(home, name):
    database, uri = create(home, name, members=THREE)
    backup, earlier = capture_until_now(home, database, uri)
    processes = [server.process for server in database.servers]
    home.while_stopped.append(lambda: note(uri, "while stopped"))
    yield
    assert set(home.trees_of_jobs_left) == {home.source}
    assert_serves(uri)
    assert_serves(database.uri)
    assert_restores(home, database, backup=backup, plan="single")
    assert_restores(home, database, {"captured"}, at=earlier, plan="single")
    # The upgrade by itself restarts no member, and the present code can.
    assert [server.process for server in database.servers] == processes
    home.ended(act(home, database, "change-version", version=NEW))
    assert database.versions == [NEW] * 3
    later = moment_between(uri, "after the upgrade", "too late")
    assert_restores(home, database, notes_at(uri) - {"too late"}, at=later)


def sandbox(home, name):
    database, uri = create(home, name, "sandbox")
    backup = back_up(home, database)
    note(uri, "after the backup")
    yield
    assert_serves(uri)
    assert_restores(home, database, backup=backup)
    assert_restores(home, database, {"after the backup"}, backup=back_up(home, database))


def cluster(home, name):
    database, uri = create(home, name, cluster_plan(home, name, shards=2))
    home.ended(act(home, database, "shard-collection", collection="notes", key=["_id"], strategy="hash"))
    for word in (words := set("abcdefghijklmnop")):
        note(uri, word)
    backup = back_up(home, database)
    yield
    assert_serves(uri)
    operation = home.ended(home.post(f"databases/{database.id}/restore/", name=f"{name}_copy", backup=backup))
    assert shard_keys(home.database_of(operation))[f"{name}.notes"] == {"_id": "hashed"}
    assert_copied(home, operation, words)


def tls(home, name):
    """The present code starts the release's member, with the certificate authority that applications have."""
    database, uri = create(home, name, "single", tls="required")
    yield
    (server,) = database.servers
    server.kill()
    until(lambda: server.role == "standalone", PATIENCE_SECONDS)
    assert_serves(uri)


def database_users(home, name):
    database, retiring = create(home, name, members=ONE)
    route = f"databases/{database.id}/users/"
    reader = home.post(route, name="reports", rights="read")["uri"]
    rotated = home.post(f"{route}app/rotate/")["uri"]
    note(rotated, "written")
    yield
    assert_serves(retiring)
    assert notes_at(reader) == notes_at(home.get(f"{route}reports/connection/")["uri"]) == {"written"}
    with pytest.raises(OperationFailure, match="not authorized"):
        note(reader, "by a reader")
    home.post(f"{route}app/retire/")
    with pytest.raises(OperationFailure, match="Authentication failed"):
        notes_at(retiring)
    assert_serves(rotated)


def archive(home, name):
    """It stops the control plane and replaces SQL, so it needs a home to itself."""
    database, uri = create(home, name, members=ONE)
    backup, moment = capture_until_now(home, database, uri)
    channel = home.post("alert-channels/", kind="pagerduty", routing_key=OTHER_KEY)
    home.stack.manage("backup", file := home.folder / "state.tar.gz")
    later = home.team_of("later@example.com")
    yield
    home.stack.manage("restore", "--check", file)
    home.stack.stop()
    home.stack.manage("restore", "--replace", file)
    home.stack.start(PATIENCE_SECONDS)
    assert home.api.get(f"teams/{later}/").status_code == 404
    assert_serves(uri)
    assert_serves(database.uri)
    home.post(f"alert-channels/{channel['id']}/test/")
    until(lambda: any(event["routing_key"] == OTHER_KEY for event in home.pagerduty.events))
    until(lambda: "host.inventoried" in {event["kind"] for event in home.get("events/")["results"]})
    assert_restores(home, database, backup=backup, plan="single")
    assert_restores(home, database, {"captured"}, at=moment, plan="single")
