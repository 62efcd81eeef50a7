"""Backups and copies that are under way."""

import hashlib
import subprocess

from tests.support.clusters import Cluster
from tests.support.plain_set import PlainSet
from tests.support.programs import shared_mongod, shared_tools
from tests.support.stack import CHECKOUT
from tests.upgrade.cases.data import (
    ONE,
    act,
    assert_copied,
    assert_restores,
    assert_serves,
    back_up,
    cluster_plan,
    create,
    fill,
    moment_between,
)
from tests.upgrade.installation import NEW, OLD


def backup(home, name):
    database, uri = create(home, name, members=ONE)
    operation = home.held(home.post(f"databases/{database.id}/backups/"))
    yield
    taken = home.resumed(operation)["result"]["backup"]
    assert home.source in home.trees_of_jobs(operation)
    assert_serves(uri)  # It is not locked.
    assert_restores(home, database, backup=taken, plan="single")


def cluster_backup(home, name):
    database, uri = create(home, name, cluster_plan(home, name))
    operation = home.held(home.post(f"databases/{database.id}/backups/"))
    yield
    taken = home.resumed(operation)["result"]["backup"]
    assert (Cluster.of(database).balancer_is_on, Cluster.of(database).leftovers) == (True, [])
    assert_serves(uri)
    assert_restores(home, database, backup=taken, plan="single")


def restore(home, name):
    source, uri = create(home, f"{name}_source", members=ONE)
    back_up(home, source)
    moment = moment_between(uri, "kept", "too late")
    operation = home.held(home.post(f"databases/{source.id}/restore/", name=name, at=moment))
    yield
    assert_copied(home, home.resumed(operation), {"kept"})


def clone(home, name):
    source, _ = create(home, f"{name}_source", "sandbox")
    operation = home.held(home.post(f"databases/{source.id}/clone/", name=name, plan="single", version=NEW))
    yield
    assert home.database_of(home.resumed(operation)).versions == [NEW]
    assert_copied(home, operation)


def copy_in(home, name):
    """Its job was killed, so the present code needs the source's string that the release stored."""
    with PlainSet(shared_mongod(OLD), layout=None) as source:
        fill(uri := f"{source.uri()}shop")
        operation = home.held(
            home.post("databases/copy-in/", name=name, plan="sandbox", version=OLD, uri=uri)
        )
        yield
        assert_copied(home, home.resumed(operation))
    assert home.trees_of_jobs(operation) == {home.source, CHECKOUT.resolve()}


def drill(home, name):
    database, _ = create(home, name, "sandbox")
    route = f"backups/{back_up(home, database)}/"
    operation = home.held(home.post(f"{route}drill/"))
    assert not home.get(route)["proven_at"]
    yield
    home.resumed(operation)
    assert home.get(route)["proven_at"]


def download(home, name):
    database, _ = create(home, name, "sandbox")
    route = f"backups/{back_up(home, database)}/"
    operation = home.held(home.post(f"{route}prepare-download/"))
    yield
    home.resumed(operation)
    archive = home.api.get(f"{route}download/").raise_for_status().content
    assert hashlib.sha256(archive).hexdigest() == home.get(route)["download"]["sha256"]
    with PlainSet(shared_mongod(OLD), layout=None) as target:
        command = [shared_tools() / "mongorestore", "--archive", "--gzip", target.uri()]
        subprocess.run(command, input=archive, check=True, capture_output=True, timeout=180)
        assert_serves(target.uri() + home.get(f"databases/{database.id}/")["namespace"])


def rehearse(home, name):
    database, uri = create(home, name, "single")
    operation = home.held(act(home, database, "rehearse", version=NEW))
    children = home.get("operations/?kind=change_version")["results"]
    (change,) = (home.held(child) for child in children if child["parent"] == operation["id"])
    yield
    home.resumed(change)
    assert home.resumed(operation)["result"]["operation"] == change["id"]
    assert database.versions == [OLD]
    assert_serves(uri)
