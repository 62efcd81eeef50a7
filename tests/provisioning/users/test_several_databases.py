"""Users across a dedicated deployment's MongoDB databases, and what covers all of those."""

import json
import subprocess
from datetime import UTC, datetime
from urllib.parse import urlsplit

import pymongo
import pytest
from pymongo.errors import OperationFailure

from tests.support.backups import ask_for, back_up, made_by, succeeded
from tests.support.clusters import Cluster
from tests.support.databases import Hosted
from tests.support.driver_matrix import build_node
from tests.support.programs import shared_tools
from tests.support.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("several_databases")]
UNAUTHORIZED = 13


def add(hosted, name, rights, **fields):
    added = hosted.api.post(f"databases/{hosted.id}/users/", json={"name": name, "rights": rights} | fields)
    assert added.status_code == 201, added.text
    return added.json()["uri"]


def connect(uri):
    return pymongo.MongoClient(uri, timeoutMS=60_000)


def tool(name, *arguments):
    done = subprocess.run([shared_tools() / name, *arguments], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def without_database(uri):
    return urlsplit(uri)._replace(path="/").geturl()


def fill(client):
    client.get_default_database().orders.insert_one({"_id": 1})
    client.billing.invoices.insert_many({"_id": n, "total": n} for n in range(300))
    client.billing.invoices.create_index("total", unique=True)
    client.billing.create_collection(
        "large", viewOn="invoices", pipeline=[{"$match": {"total": {"$gt": 289}}}]
    )
    client.metrics.create_collection("readings", timeseries={"timeField": "at"})
    client.metrics.readings.insert_one({"at": datetime.now(UTC)})


def assert_filled(uri):
    with connect(uri) as client:
        counted = (client.get_default_database().orders, client.billing.large, client.metrics.readings)
        assert [each.count_documents({}) for each in counted] == [1, 10, 1]
        assert client.billing.invoices.index_information()["total_1"]["unique"]


def uri_of(hosted, name):
    return hosted.api.get(f"databases/{hosted.id}/users/{name}/connection/").json()["uri"]


@pytest.fixture(scope="module")
def hosted(stack):
    with Hosted.create(stack, "8.0.23", members=[{}]) as hosted:
        hosted.admin = add(hosted, "dba", "admin")
        with connect(hosted.admin) as client:
            fill(client)
        yield hosted


def test_a_role_covers_the_named_databases_and_no_other(hosted):
    with connect(add(hosted, "pay", "read_write", databases=["billing", " ledger "])) as client:
        with client.start_session() as session, session.start_transaction():
            client.ledger.entries.insert_one({}, session=session)
            client.billing.payments.insert_one({}, session=session)
        assert sorted(client.list_database_names()) == ["billing", "ledger"]
        for other in (client.metrics, client.get_default_database()):
            with pytest.raises(OperationFailure, match="not authorized"):
                other.orders.find_one()
    with connect(add(hosted, "bi", "read", databases=["*"])) as client:
        assert client.billing.invoices.count_documents({}) == 300
        with pytest.raises(OperationFailure, match="not authorized"):
            client.billing.invoices.insert_one({})
    with connect(hosted.uri) as client, pytest.raises(OperationFailure, match="not authorized"):
        client.billing.invoices.find_one()
    rotated = hosted.api.post(f"databases/{hosted.id}/users/pay/rotate/").json()
    with connect(rotated["uri"]) as client:
        assert (rotated["databases"], client.ledger.entries.count_documents({})) == (["billing", "ledger"], 1)


def assert_admin_works(uri, is_set=True):
    with connect(uri) as client:
        for name in ("serverStatus", "currentOp", "listDatabases", *(["replSetGetStatus"] if is_set else [])):
            assert client.admin.command(name)["ok"]
        with client.watch() as changes:
            client.scratch.things.insert_one({"_id": 7})
            assert changes.next()["ns"] == {"db": "scratch", "coll": "things"}
        if is_set:
            assert client.scratch.command("compact", "things", force=True)["ok"]
            assert client.local.system.replset.count_documents({}) == 1
        client.drop_database("scratch")
        assert "scratch" not in client.list_database_names()


FORBIDDEN = [
    ("admin", {"shutdown": 1}),
    ("admin", {"replSetStepDown": 60}),
    ("admin", {"replSetReconfig": {}}),
    ("admin", {"replSetFreeze": 60}),
    ("admin", {"setFeatureCompatibilityVersion": "8.0"}),
    ("admin", {"setParameter": 1, "ttlMonitorEnabled": False}),
    ("admin", {"fsync": 1, "lock": True}),
    ("admin", {"getCmdLineOpts": 1}),
    ("admin", {"createUser": "x", "pwd": "x", "roles": []}),
    ("billing", {"createUser": "x", "pwd": "x", "roles": []}),
    (
        "admin",
        {
            "grantPrivilegesToRole": "customer",
            "privileges": [{"resource": {"cluster": True}, "actions": ["shutdown"]}],
        },
    ),
    ("admin", {"insert": "system.users", "documents": [{}]}),
    ("admin", {"update": "system.version", "updates": [{"q": {}, "u": {"$set": {"x": 1}}}]}),
    ("admin", {"aggregate": "things", "pipeline": [{"$merge": "system.users"}], "cursor": {}}),
    ("admin", {"renameCollection": "admin.things", "to": "admin.system.roles", "dropTarget": True}),
    ("admin", {"applyOps": [{"op": "i", "ns": "admin.system.users", "o": {"_id": "x"}}]}),
    ("admin", {"find": "system.keys"}),
    ("admin", {"create": "keys", "viewOn": "system.keys", "pipeline": []}),
    ("local", {"find": "oplog.rs"}),
    ("local", {"dropDatabase": 1}),
    ("config", {"dropDatabase": 1}),
    ("config", {"delete": "settings", "deletes": [{"q": {}, "limit": 0}]}),
]


def allowed_of_forbidden(uri):
    def code_of(db, command):
        try:
            client[db].command(command)
        except OperationFailure as error:
            return error.code

    with connect(uri) as client:
        return [
            (command, code) for db, command in FORBIDDEN if (code := code_of(db, command)) != UNAUTHORIZED
        ]


def test_an_admin_does_what_a_dba_expects_and_cannot_take_the_servers_over(hosted):
    assert_admin_works(hosted.admin)
    assert allowed_of_forbidden(hosted.admin) == []
    with connect(hosted.admin) as client, pytest.raises(OperationFailure, match="prohibited"):
        client.drop_database("admin")


def test_the_tools_work_for_an_admin(hosted, tmp_path):
    whole, archive = without_database(hosted.admin), f"--archive={tmp_path / 'all'}"
    assert "qrw" in tool("mongostat", whole, "--rowcount=1")
    assert "done dumping" in tool("mongodump", whole, archive)
    tool("mongorestore", whole, archive, "--nsInclude=billing.*", "--nsFrom=billing.*", "--nsTo=again.*")
    with connect(whole) as client:
        assert client.again.large.count_documents({}) == 10
        client.drop_database("again")


@pytest.mark.slow
def test_mongoose_works_across_databases_for_an_admin(hosted, tmp_path):
    command = [build_node(tmp_path), tmp_path / "node" / "admin.js", hosted.admin]
    found = json.loads(subprocess.check_output(command, timeout=120))
    assert found == {"counts": [1, 1], "indexes": ["_id_", "name_1"], "state": 1}


def test_the_console_indexes_profiler_and_advice_reach_another_database(hosted):
    def call(method, route, db="billing", **body):
        response = hosted.api.request(
            method, f"databases/{hosted.id}/{route}/", params={"db": db}, json=body or None
        )
        assert response.is_success, response.text
        return response

    assert "invoices" in [each["name"] for each in call("GET", "collections").json()["results"]]
    assert call("POST", "query", collection="invoices", filter="{total: 5}").json()["documents"] == [
        {"_id": 5, "total": 5}
    ]
    assert call("POST", "query", db="", collection="invoices").json()["documents"] == []
    call("PUT", "profiler", enabled=True, slow_ms=0)
    with connect(hosted.admin) as client:
        client.billing.lines.insert_many({"sku": n} for n in range(5000))
        for number in range(5):
            client.billing.lines.find_one({"sku": 4990 + number})
        advice = until(lambda: call("GET", "index-advice").json()["add"])
        assert (advice[0]["collection"], advice[0]["keys"]) == ("lines", [["sku", 1]])
        assert "lines" not in [
            each["collection"] for each in call("GET", "slow-operations", db="").json()["results"]
        ]
        succeeded(hosted.stack, call("POST", "indexes", collection="lines", keys=[["sku", 1]]))
        assert "sku_1" in client.billing.lines.index_information()
    call("PUT", "profiler", enabled=False)
    assert "sku_1" in [each["name"] for each in call("GET", "indexes").json()["results"]]
    for internal in ("admin", "local", "a.b"):
        assert (
            hosted.api.get(f"databases/{hosted.id}/collections/", params={"db": internal}).status_code == 400
        )

    browser = hosted.stack.browser()
    own, other = (browser.get(f"/databases/{hosted.id}/{part}console/").text for part in ("", "in/billing/"))
    assert f"/databases/{hosted.id}/in/billing/console/" in own
    assert ("invoices" in own, "invoices" in other) == (False, True)
    assert f'href="/databases/{hosted.id}/in/billing/indexes/"' in other


def test_a_restore_has_every_database_and_can_keep_the_users(hosted):
    backup = back_up(hosted)["id"]
    with made_by(hosted, "restore", backup=backup, plan="single", keep_users=True) as copy:
        assert urlsplit(uri_of(copy, "dba")).password == urlsplit(hosted.admin).password
        assert_filled(uri_of(copy, "dba"))
    refused = ask_for(hosted, "clone", plan="sandbox")
    assert (refused.status_code, refused.json()["code"]) == (409, "several_databases")


@pytest.mark.slow
def test_a_clone_on_another_version_and_a_download_have_every_database(hosted, tmp_path):
    with made_by(hosted, "clone", plan="single", version="7.0.34", keep_users=True) as copy:
        assert_filled(uri := uri_of(copy, "dba"))
        backup = back_up(copy)["id"]
        succeeded(hosted.stack, copy.api.post(f"backups/{backup}/prepare-download/"))
        (archive := tmp_path / "archive").write_bytes(copy.api.get(f"backups/{backup}/download/").content)
        with connect(uri) as client:
            for name in ("billing", "metrics", client.get_default_database().name):
                client.drop_database(name)
        tool("mongorestore", without_database(uri), "--gzip", f"--archive={archive}", "--nsExclude=admin.*")
        assert_filled(uri)


@pytest.mark.slow
@pytest.mark.parametrize("version", ["6.0.16", "7.0.34", "8.3.7"])
def test_an_admin_on_the_other_series(host, version):
    uri = add(host(version, members=[{}]), "dba", "admin")
    assert_admin_works(uri)
    assert allowed_of_forbidden(uri) == []


@pytest.mark.slow
def test_a_cluster_backs_up_every_database(stack):
    with Cluster.create(stack, "8.0.23") as cluster:
        with connect(uri := add(cluster, "dba", "admin")) as client:
            fill(client)
        assert_admin_works(uri, is_set=False)
        with made_by(
            cluster, "restore", backup=back_up(cluster)["id"], plan="single", keep_users=True
        ) as copy:
            assert_filled(uri_of(copy, "dba"))
