"""Making and deleting databases."""

import pytest
from pymongo.errors import OperationFailure

from tests.upgrade.cases.data import THREE, assert_restores, assert_serves, cluster_plan, create, fill, note
from tests.upgrade.installation import OLD


def _create(home, name, **order):
    operation = home.held(home.post("databases/", name=name, version=OLD, **order))
    yield
    uri = home.database_of(home.resumed(operation)).uri
    fill(uri)
    assert_serves(uri)


def create_set(home, name):
    yield from _create(home, name, plan="production", members=THREE)


def create_sandbox(home, name):
    yield from _create(home, name, plan="sandbox")


def create_cluster(home, name):
    yield from _create(home, name, plan=cluster_plan(home, name))


def _assert_last_backup_restores(home, database, operation):
    backup = home.resumed(operation)["result"]["backup"]
    assert home.api.get(f"databases/{database.id}/connection/").status_code == 404
    assert_restores(home, database, backup=backup)


def delete(home, name):
    database, _ = create(home, name, "single")
    (server,) = database.servers
    operation = home.held(home.call("DELETE", f"databases/{database.id}/"))
    yield
    _assert_last_backup_restores(home, database, operation)
    assert not server.folder.exists()


def delete_sandbox(home, name):
    database, uri = create(home, name, "sandbox")
    operation = home.held(home.call("DELETE", f"databases/{database.id}/"))
    yield
    _assert_last_backup_restores(home, database, operation)
    with pytest.raises(OperationFailure, match="Authentication failed"):
        note(uri, "too late")
