"""The checks `drivers` and `features`, judged by real servers and real old drivers."""

import time

import pymongo
import pytest
from bson import Binary

from provisioning.drivers import handshakes
from tests.support import history, old_drivers
from tests.support.clusters import Cluster, small_plan
from tests.support.old_drivers import JAVA, RUBY, handshake
from tests.support.waiting import until

pytestmark = pytest.mark.real

OVERLAPPING = [
    {"$densify": {"field": "a.b", "partitionByFields": ["a"], "range": {"step": 1, "bounds": "full"}}}
]
OLD_JAVA = ("billing", "mongo-java-driver", "3.12.14")


def dry_run(hosted, version, **body):
    """Returns the plan, and the results of the two checks."""
    plan = hosted.post(
        "change-version", version=version, dry_run=True, accept_irreversible=True, **body
    ).json()
    results = {check["name"]: check["result"] for check in plan["checks"]}
    return plan, (results["drivers"], results["features"])


def places(plan, breaks):
    return sorted(
        place for found in plan["findings"] if found["breaks"] == breaks for place in found["places"]
    )


def test_what_would_break_is_named_and_no_member_is_touched(host):
    hosted = host(plan="single")
    with pymongo.MongoClient(hosted.uri) as client:
        data = client.get_default_database()
        data.orders.insert_one({})
        data.orders.find_one({"$where": "true"})
        data.create_collection("dense", viewOn="orders", pipeline=OVERLAPPING)
    with handshake(hosted.servers[0].address, *OLD_JAVA):
        plan, results = dry_run(hosted, "8.0")
        assert (plan["ok"], results) == (True, ("warning", "warning"))
        assert places(plan, breaks=False) == ["$where in recent use", "billing at 127.0.0.1"]
        operation = hosted.change("8.3", accept_irreversible=True)
    assert (operation["state"], operation["was_refused"], history.stops(hosted)) == ("failed", True, [])
    for words in ("3.12.14 cannot connect to 8.3", "billing at 127.0.0.1", f"the view {data.name}.dense"):
        assert words in operation["reason"]


@pytest.mark.slow
def test_debians_java_and_ruby_drivers_fare_as_the_check_says(host):
    hosted = host("8.0.23", plan="single")
    old_drivers.allow_their_login(hosted)
    java_uri = f"{hosted.uri}&appName=billing&serverSelectionTimeoutMS=5000"
    with old_drivers.running(JAVA, java_uri) as java, old_drivers.running(RUBY, hosted.uri) as ruby:
        assert (java, ruby) == ("wrote", "wrote")
        plan, results = dry_run(hosted, "8.3")
    assert (plan["ok"], plan["is_pending"], results) == (False, False, ("failed", "passed"))
    assert (places(plan, True), places(plan, False)) == (["billing at 127.0.0.1"], ["reports at 127.0.0.1"])

    assert dry_run(hosted, "8.3", accept_incompatible=True)[0]["ok"]
    operation = hosted.change("8.3", accept_incompatible=True)
    assert operation["state"] == "succeeded"
    assert next(c["detail"] for c in operation["checks"] if c["name"] == "drivers").startswith("Accepted")
    with old_drivers.running(JAVA, java_uri) as java, old_drivers.running(RUBY, hosted.uri) as ruby:
        assert "buildInfo requires authentication" in java
        assert ruby == "wrote"
    assert dry_run(hosted, "8.0")[1] == ("passed", "passed")


@pytest.mark.slow
def test_a_warning_stops_nothing_and_a_patch_is_not_scanned(host):
    hosted = host("6.0.12", plan="single", options={"setParameter.taskExecutorPoolSize": 2})
    with handshake(hosted.servers[0].address, *OLD_JAVA):
        assert dry_run(hosted, "6.0.16")[1] == ("passed", "passed")
    left = ["billing at 127.0.0.1 (connected in the last hour)", "the option taskExecutorPoolSize"]
    until(lambda: places(dry_run(hosted, "7.0")[0], breaks=False) == left)
    assert hosted.change("7.0")["state"] == "succeeded"


@pytest.mark.slow
def test_definitions_are_found_among_hundreds_of_collections(host):
    hosted = host(members=[{}])
    query = {"queryType": "rangePreview", "min": 0, "max": 9, "sparsity": 1}
    secret = {"path": "age", "bsonType": "int", "keyId": Binary(b"k" * 16, 4), "queries": query}
    with pymongo.MongoClient(hosted.uri, w=1) as client, hosted.primary.client() as root:
        data = client.get_default_database()
        data.command("create", "patients", encryptedFields={"fields": [secret]})
        data.create_collection("readings", timeseries={"timeField": "at"})
        root[data.name].command("create", "system.buckets.mine")
        for number in range(300):
            data.command("create", f"c{number}")
        plan, results = dry_run(hosted, "8.0")
        assert (results, places(plan, True)) == (("passed", "failed"), [f"{data.name}.patients"])
        assert places(plan, False) == [f"{data.name}.system.buckets.mine"]
        data.command("drop", "patients")
    assert dry_run(hosted, "8.0")[0]["ok"]


@pytest.mark.slow
def test_a_cluster_is_read_on_its_routers_its_shards_and_its_config_servers(stack):
    with Cluster.create(stack, plan=small_plan(stack)) as cluster:
        router = cluster.part("routers")[1]
        with pymongo.MongoClient(cluster.uri) as client, router.client(60) as root:
            data = client.get_default_database()
            data.create_collection("dense", viewOn="orders", pipeline=OVERLAPPING)
            series = {"key": {"at": 1}, "timeseries": {"timeField": "at"}}
            root.admin.command("shardCollection", f"{data.name}.readings", **series)
        with handshake(router.address, *OLD_JAVA):
            plan, _ = dry_run(cluster, "8.3")
        assert places(plan, True) == ["billing at 127.0.0.1", f"the view {data.name}.dense"]
        assert f"{data.name}.readings" in places(plan, False)
        assert not [place for place in places(plan, False) if " at " in place]


@pytest.mark.slow
def test_on_a_shared_deployment_an_operator_sees_whose_application_it_is(host):
    sandbox = host(plan="sandbox")
    old_drivers.allow_their_login(sandbox)
    with old_drivers.running(RUBY, sandbox.uri) as ruby:
        assert ruby == "wrote"
        plan, _ = dry_run(sandbox, "8.0")
    namespace = pymongo.uri_parser.parse_uri(sandbox.uri)["database"]
    assert f"reports at 127.0.0.1 (database {namespace})" in places(plan, False)


@pytest.mark.slow
def test_a_client_is_found_in_a_rotated_log_but_not_beyond_the_bound_or_the_hour(host, monkeypatch):
    server = host(plan="single").servers[0]
    log = server.folder / "log" / "mongod.log"
    with handshake(server.address, *OLD_JAVA):
        server.ask("logRotate")

    def names():
        return {client.application for client in handshakes._logged(log)[0]}

    assert "billing" in names()
    with monkeypatch.context() as patch:
        patch.setattr(handshakes, "MAX_LOG_BYTES", 100)
        assert "billing" not in names()
    later = time.time() + 3700
    with monkeypatch.context() as patch:
        patch.setattr(handshakes.time, "time", lambda: later)
        assert "billing" not in names()
