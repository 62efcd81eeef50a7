"""Sandboxes in a whole stack, as a customer and an operator meet them."""

import os
import re
import shutil
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import cycle

import httpx
import pymongo
import pytest
from pymongo.errors import OperationFailure

from tests.fixtures.stack import BRISK
from tests.support import specimens
from tests.support.backups import ask_for, back_up, data_of, made_by, moment, succeeded, work_left
from tests.support.databases import Hosted
from tests.support.quotas import takes_inserts
from tests.support.routes import ROUTES
from tests.support.stack import Stack, log_in
from tests.support.waiting import until
from tests.support.writer import Writer

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("sandbox_stack")]

OLD, NEW = "7.0.34", "8.0.23"
SMALL_PLAN = """
from provisioning.models import Plan
plan = Plan.objects.get(slug="sandbox")
plan.pk, plan.slug, plan.sandboxes, plan.storage_gb = None, "tiny", 3, 2**-10
plan.save()
"""
PASSWORD = """
from controlplane.accounts.models import User
user = User.objects.get(email="sandboxes@example.com")
user.set_password("the password")
user.save()
"""


@pytest.fixture(scope="module")
def own_stack():
    """For tests that change or lose a shared deployment."""
    env = {"CHANGEOVER_LAST_BACKUP_DAYS": 1, "CHANGEOVER_SAMPLE_SECONDS": 1}
    with Stack(env=BRISK | env) as running:
        running.manage("shell", "-v0", "-c", SMALL_PLAN)
        yield running


def sandbox_in(stack, version=NEW, plan="sandbox"):
    return Hosted.create(stack, version, plan, api=stack.api_as("sandboxes@example.com"))


def shared_of(sandbox):
    own = sandbox.stack.api.get(f"shared-deployments/{sandbox.deployment_id}/").json()["database"]
    return Hosted(sandbox.stack, own, sandbox.deployment_id)


def told(sandbox, kind):
    events = sandbox.api.get("events/", params={"database": sandbox.id, "kind": kind}).json()["results"]
    return [event["message"] for event in events]


def runs_javascript(sandbox):
    with data_of(sandbox) as data, suppress(OperationFailure):
        data.scripts.insert_one({})
        return bool(data.scripts.find_one({"$where": "true"}))
    return False


def test_a_sandbox_runs_no_javascript_and_is_cloned_to_another(stack):
    with sandbox_in(stack) as sandbox:
        assert not runs_javascript(sandbox)
        with made_by(sandbox, "clone", plan="sandbox") as clone, data_of(clone) as data:
            assert data.scripts.count_documents({}) == 1
            assert data.name not in sandbox.uri
            assert clone.deployment_id == sandbox.deployment_id


def test_a_sandbox_has_transactions_and_change_streams_and_is_backed_up_as_of_one_moment(stack):
    def transfer():
        with data.client.start_session() as session:
            while not is_over.is_set():
                with session.start_transaction():
                    data.accounts.update_one({"_id": 1}, {"$inc": {"sum": -1}}, session=session)
                    data.transfers.insert_one({}, session=session)

    is_over = threading.Event()
    with sandbox_in(stack) as sandbox, data_of(sandbox) as data, ThreadPoolExecutor(1) as pool:
        data.transfers.insert_one({})
        with data.watch() as changes:
            data.accounts.insert_one({"_id": 1, "sum": -1})
            assert changes.next()["documentKey"] == {"_id": 1}
        with pytest.raises(OperationFailure, match="not authorized"):
            data.client.watch()
        data.create_collection("imaged", changeStreamPreAndPostImages={"enabled": True})
        until(lambda: data.imaged.insert_one({}) and not data.imaged.options())
        transferring = pool.submit(transfer)
        try:
            backup = back_up(sandbox)["id"]
        finally:
            is_over.set()
        transferring.result()
        with made_by(sandbox, "restore", backup=backup) as copy, data_of(copy) as restored:
            made = restored.transfers.count_documents({})
            assert 1 < made == -restored.accounts.find_one()["sum"] < data.transfers.count_documents({})


@pytest.mark.slow
def test_a_converted_standalone_keeps_its_strings_and_is_then_upgraded_with_no_pause(own_stack):
    terms = {"slug": "lone", "name": "Lone", "topology": "standalone", "memory_mb": 1024, "storage_gb": 1}
    own_stack.api.post("plans/", json=terms | {"price": 0, "sandboxes": 5}).raise_for_status()
    sandbox = sandbox_in(own_stack, OLD, "lone")
    shared, old_uri = shared_of(sandbox), sandbox.uri
    assert shared.post("convert").json()["code"] == "shared_deployment"
    own_stack.api.patch("plans/lone/", json={"topology": "replica_set"}).raise_for_status()
    with pymongo.MongoClient(old_uri) as running:
        running.get_default_database().notes.insert_one({})
        succeeded(own_stack, shared.post("convert"))
        shared.forget_servers()
        running.get_default_database().notes.insert_one({})
        with Writer(old_uri) as started_afterwards:
            succeeded(own_stack, shared.post("change-version", version=NEW))
        assert (started_afterwards.errors, started_afterwards.lost, shared.versions) == ([], [], [NEW] * 3)
        running.get_default_database().notes.insert_one({})
    with data_of(sandbox) as data, data.client.start_session() as session, session.start_transaction():
        assert data.notes.count_documents({}, session=session) == 3
    assert not runs_javascript(sandbox)


@pytest.mark.slow
def test_its_data_arrives_whole_by_every_way_in_and_out(own_stack):
    sandbox = sandbox_in(own_stack, "8.3.7")
    specimens.fill(sandbox.uri)
    picture, backup = specimens.describe(sandbox.uri), back_up(sandbox)
    succeeded(own_stack, sandbox.api.post(f"backups/{backup['id']}/prepare-download/"))
    assert sandbox.api.get(f"backups/{backup['id']}/download/").content.startswith(b"\x1f\x8b")
    dedicated = succeeded(own_stack, ask_for(sandbox, "clone", plan="single"))
    dedicated = Hosted(own_stack, dedicated["database"], dedicated["deployment"], sandbox.api)
    body = {"name": "copied", "plan": "sandbox", "version": "8.3.7", "uri": sandbox.uri}
    copied = succeeded(own_stack, own_stack.api.post("databases/copy-in/", json=body))
    back = succeeded(own_stack, ask_for(dedicated, "clone", plan="sandbox", version=NEW))
    assert specimens.describe(dedicated.uri) == picture
    assert runs_javascript(dedicated)
    succeeded(own_stack, sandbox.api.delete(f"databases/{dedicated.id}/?backup=false"))
    assert "Its final backup is kept" in sandbox.delete()["reason"]
    last = sandbox.api.get(f"databases/{sandbox.id}/backups/").json()["results"][0]
    restored = succeeded(own_stack, ask_for(sandbox, "restore", backup=last["id"]))
    succeeded(own_stack, own_stack.api.post(f"databases/{restored['database']}/resume-expiry/"))
    for made in (copied, back, restored):
        assert specimens.describe(Hosted(own_stack, made["database"], made["deployment"]).uri) == picture
    until(lambda: not work_left(own_stack))


def pages_of(sandbox):
    """Its own, and those that take no id, as its owner gets them."""
    sandbox.stack.manage("shell", "-v0", "-c", PASSWORD)
    routes = [re.sub(r"^/databases/<[^>]+>", f"/databases/{sandbox.id}", route) for route in ROUTES]
    with httpx.Client(base_url=sandbox.stack.url, timeout=60, trust_env=False) as browser:
        log_in(browser, "sandboxes@example.com", "the password")
        pages = {route: browser.get(route) for route in routes if not re.search("<|^/api/", route)}
    assert sum(page.is_success for route, page in pages.items() if sandbox.id in route) > 10
    return pages


@pytest.mark.slow
def test_no_route_tells_of_a_neighbour(own_stack):
    ours = sandbox_in(own_stack)
    theirs = Hosted.create(own_stack, NEW, "sandbox", api=own_stack.api_as("neighbour@example.com"))
    shared, secrets = shared_of(ours), ["their_orders", "their-app"]
    for each in (theirs, shared):
        row = own_stack.api.get(f"databases/{each.id}/").json()
        secrets += [row["id"], row["name"], row["team"]]
    with data_of(ours) as data, pymongo.MongoClient(theirs.uri, appname="their-app") as client:
        secrets.append(client.get_default_database().name)
        client.get_default_database().their_orders.insert_one({"filler": bytes(2**20)})
        data.notes.insert_one({})
        until(lambda: theirs.api.get(f"databases/{theirs.id}/").json()["stored_bytes"], timeout=120)
        ids = {"databases": ours.id, "deployments": ours.deployment_id}
        answers = {}
        for path, methods in ours.api.get("schema/", params={"format": "json"}).json()["paths"].items():
            route = path.removeprefix("/api/v1/")
            route = re.sub(r"\{\w+\}", ids.get(route.partition("/")[0], "{}"), route, count=1)
            if "get" in methods and "{" not in route:
                answers[route] = ours.api.get(route)
        assert sum(answer.is_success for answer in answers.values()) > 20
        answers |= pages_of(ours)
    assert [route for route, answer in answers.items() if answer.status_code >= 500] == []
    assert [
        (route, word) for route, answer in answers.items() for word in secrets if word in answer.text
    ] == []


@pytest.mark.slow
def test_a_delete_in_the_middle_of_a_copy_leaves_nothing_behind(own_stack):
    source = sandbox_in(own_stack)
    with data_of(source) as data:
        data.blobs.insert_many({"filler": bytes(2**10)} for _ in range(100_000))
    cloning = ask_for(source, "clone", plan="sandbox").json()
    clone = Hosted(own_stack, cloning["database"], cloning["deployment"], source.api)
    namespace = source.api.get(f"databases/{clone.id}/").json()["namespace"]
    with clone.primary.client() as root:
        until(lambda: namespace in root.list_database_names(), timeout=180, interval=0.05)
        assert clone.delete()["state"] == "succeeded"
        assert own_stack.wait(cloning)["state"] == "cancelled"
        until(lambda: not work_left(own_stack))
        assert namespace not in root.list_database_names()


@pytest.mark.slow
def test_requests_at_once_overfill_nothing_and_the_quota_holds_by_itself(own_stack):
    api = own_stack.api_as("sandboxes@example.com")
    with ThreadPoolExecutor(5) as pool:
        bodies = [{"name": uuid.uuid4().hex, "plan": "tiny"} for _ in range(5)]
        asked = list(pool.map(lambda body: api.post("databases/", json=body), bodies))
    made = [succeeded(own_stack, response) for response in asked]
    listed = own_stack.api.get("shared-deployments/").json()["results"]
    assert sorted(each["sandboxes"] for each in listed if each["plan"] == "tiny") == [2, 3]

    sandbox, roomy = Hosted(own_stack, made[0]["database"], made[0]["deployment"], api), sandbox_in(own_stack)
    with data_of(sandbox) as data, data_of(roomy) as large:
        for each in (data, large):
            each.blobs.insert_many({"filler": bytes(2**16)} for _ in range(24))
        backup = back_up(roomy)
        until(lambda: not takes_inserts(data), timeout=180, interval=0.5)
        assert api.get(f"databases/{sandbox.id}/").json()["over_quota_since"]
        data.blobs.delete_many({})
        until(lambda: takes_inserts(data), interval=0.5)
    assert len(until(lambda: told(sandbox, "sandbox.under_quota"))) == 1

    assert ask_for(roomy, "clone", plan="tiny").json()["code"] == "over_quota"
    restore = own_stack.wait(ask_for(roomy, "restore", plan="tiny", backup=backup["id"]))
    assert (restore["state"], "do not fit in a sandbox's quota" in restore["reason"]) == ("failed", True)
    failed = api.get(f"databases/{restore['database']}/").json()
    server = Hosted(own_stack, failed["id"], failed["deployment"]).primary
    assert failed["state"] == "failed"
    assert failed["namespace"] not in str(server.ask("listDatabases"))


@pytest.mark.slow
def test_a_sandbox_that_only_rewrites_a_document_cannot_turn_the_oplog_over(own_stack):
    with sandbox_in(own_stack, plan="tiny") as sandbox, data_of(sandbox) as data:

        def rewrite_for_a_minute():
            deadline = time.monotonic() + 60
            while time.monotonic() < deadline:
                one.replace_one({"_id": 1}, {"filler": next(fillers)}, upsert=True)

        one = data.one.with_options(write_concern=pymongo.WriteConcern(w=1))
        fillers = cycle([os.urandom(900_000), os.urandom(900_000)])

        with pytest.raises(OperationFailure, match=r"not authorized|interrupted"):
            rewrite_for_a_minute()
        assert "faster than" in until(lambda: told(sandbox, "limit.stopped"))[0]


@pytest.mark.slow
def test_an_operator_changes_the_shared_server_and_javascript_stays_off(own_stack):
    sandbox = sandbox_in(own_stack, "6.0.16")
    shared, uri = shared_of(sandbox), sandbox.uri
    assert not runs_javascript(sandbox)
    succeeded(own_stack, shared.post("restart", options={"security.javascriptEnabled": True}))
    succeeded(own_stack, shared.post("change-version", version=OLD))
    assert not runs_javascript(sandbox)
    with data_of(sandbox) as data:
        assert (data.command("buildInfo")["version"], data.scripts.count_documents({})) == (OLD, 2)
    assert sandbox.uri == uri
    assert told(sandbox, "sandbox.version_changed")[0].endswith(
        f"now runs MongoDB {OLD}, in place of 6.0.16."
    )


@pytest.mark.slow
def test_the_sandboxes_of_a_lost_server_come_back_from_its_backup(own_stack):
    kept, deleted = sandbox_in(own_stack, "6.0.12"), sandbox_in(own_stack, "6.0.12")
    shared, route = shared_of(kept), f"shared-deployments/{kept.deployment_id}/recover/"
    with ExitStack() as clients:
        names = [clients.enter_context(data_of(each)) for each in (kept, deleted)]
        assert all(map(takes_inserts, names))
    body = {"backup": back_up(shared)["id"]}
    drill = succeeded(own_stack, shared.api.post(f"backups/{body['backup']}/drill/"))
    assert "2 collections" in drill["steps"][-1]["detail"]
    succeeded(own_stack, kept.api.delete(f"databases/{deleted.id}/?backup=false"))
    younger = sandbox_in(own_stack, "6.0.12")
    assert own_stack.api.post(route, json=body).json()["code"] == "nothing_lost"

    for server in shared.servers:
        (server.folder / "data").rename(server.folder / "lost")
    for server in shared.servers:
        server.kill()
        shutil.rmtree(server.folder / "lost")
    recovery = succeeded(own_stack, own_stack.api.post(route, json=body))
    assert recovery["reason"].startswith("The new server took over 2 sandboxes.")
    with data_of(kept) as data, data_of(younger) as empty:
        assert (data.notes.count_documents({}), empty.notes.count_documents({})) == (1, 0)
        assert takes_inserts(empty)
    assert not runs_javascript(kept)
    heir = Hosted(own_stack, recovery["database"], recovery["deployment"])
    assert names[1].name not in str(heir.primary.ask("listDatabases"))
    assert "with its data as of" in told(kept, "sandbox.recovered")[0]
    assert "without its data" in told(younger, "sandbox.recovered")[0]
    succeeded(own_stack, own_stack.api.delete(f"databases/{shared.id}/?backup=false"))


@pytest.mark.slow
def test_the_sandboxes_of_a_dead_server_without_a_backup_come_back_empty(own_stack):
    sandbox = sandbox_in(own_stack, "6.0.16")
    shared, uri = shared_of(sandbox), sandbox.uri
    for server in shared.servers:
        # A file in place of its folder keeps it from starting again.
        (server.folder / "data").rename(server.folder / "lost")
        (server.folder / "data").touch()
        server.kill()
    succeeded(own_stack, own_stack.api.post(f"shared-deployments/{sandbox.deployment_id}/recover/"))
    with data_of(sandbox) as data:
        assert takes_inserts(data)
    assert sandbox.uri != uri
    assert "without its data" in told(sandbox, "sandbox.recovered")[0]
    assert sandbox_in(own_stack, "6.0.16").deployment_id != shared.deployment_id


@pytest.mark.slow
def test_a_replica_set_is_restored_to_a_time_into_a_sandbox(own_stack):
    with Hosted.create(own_stack, NEW, members=[{}]) as source, data_of(source) as data:
        back_up(source)
        data.notes.insert_one({"_id": "before"})
        at = moment()
        data.notes.insert_one({"_id": "after"})
        with made_by(source, "restore", plan="sandbox", at=at) as sandbox, data_of(sandbox) as restored:
            assert restored.notes.distinct("_id") == ["before"]
