"""The switch, the shapes and the advice, on a real server."""

from datetime import timedelta

import pytest
from bson import DatetimeMS, Regex
from django.core import serializers
from django.utils import timezone
from pymongo.errors import OperationFailure

from controlplane.accounts.models import Event
from insights.advice.tasks import tend
from insights.indexes.usage import count
from insights.profiler import collector
from insights.profiler.models import Profiler, SlowShape
from provisioning.drivers import contents
from provisioning.drivers.connections import Access
from tests.support.advice import workload
from tests.support.advice.live import Routes, application, fill
from tests.support.inside import sandbox_beside

pytestmark = pytest.mark.real
BY_USER = "find({ user: ? }).sort({ n: -1 })"


def by_user(app, user=3):
    return list(app.orders.find({"user": user}).sort("n", -1))


def test_real_entries_become_shapes_and_no_value_is_stored(routes, app):
    workload.run_and_check(routes, app, bulk=True)
    stored = serializers.serialize("json", [*SlowShape.objects.all(), *Profiler.objects.all()])
    assert "state" in stored
    assert workload.SECRET not in stored


def test_from_slow_to_the_right_index(routes, app):
    app.orders.create_index("state")
    routes.profile()
    by_user(app)
    app.orders.find_one({"user": 50})
    (addition,) = routes.advice()["add"]
    assert (addition["collection"], addition["keys"]) == ("orders", [["user", 1], ["n", -1]])
    assert len(addition["shapes"]) == 2

    routes.profile(slow_ms=60_000)
    assert routes.build(addition["keys"]).state == "succeeded"
    tried = routes.shapes()[BY_USER]["comparison"]
    assert (tried["before"]["documents_examined"], tried["after"]["documents_examined"]) == (600, 10)
    assert tried["is_trial"]

    # Far below the threshold now, and recorded all the same.
    by_user(app, 4), by_user(app, 5)
    list(app.orders.find({"user": 1, "n": 1}))
    shapes = routes.shapes()
    seen = shapes[BY_USER]["comparison"]
    assert (seen["is_trial"], seen["after"]["count"], seen["after"]["documents_examined"]) == (False, 2, 20)
    assert (len(shapes), shapes[BY_USER]["figures"]["count"]) == (2, 1)
    advice = routes.advice()
    assert advice["add"] == []
    assert [(row["name"], row["step"], row["early"]) for row in advice["drop"]] == [("state_1", "hide", True)]

    routes.send("post", "indexes/hide", collection="orders", name="user_1_n_-1")
    assert [row["name"] for row in routes.advice()["unhide"]] == ["user_1_n_-1"]


def test_trying_a_write_again_writes_nothing(routes, app):
    routes.profile()
    app.orders.update_many({"user": 3}, {"$inc": {"visits": 1}})
    app.orders.count_documents({"user": 3})
    list(app.orders.aggregate([{"$match": {"user": 3}}, {"$out": "copy"}]))
    app.copy.drop()
    routes.build("user")
    tried = [row["comparison"]["after"] for row in routes.shapes().values() if row["comparison"]]
    assert [figures["keys_examined"] in (10, 11) for figures in tried] == [True] * 3
    assert app.orders.distinct("visits") == [1]
    assert "copy" not in app.list_collection_names()


def test_the_last_date_that_javascript_has_breaks_nothing(routes, app, lone_server):
    never = DatetimeMS(8_640_000_000_000_000)
    before = {"at": {"$lt": never}}
    app.create_collection("checked", validator=before)
    app.create_collection("current", viewOn="checked", pipeline=[{"$match": before}])
    app.checked.create_index("n", partialFilterExpression=before)
    app.orders.insert_many({"user": 1, "at": never} for _ in range(2))
    assert len(routes.send("get", "collections")["results"]) == 3
    plan = routes.send("post", "query", collection="current", explain=True)["plan"]
    assert plan["returned"] == 0

    routes.profile()
    list(app.orders.find(before | {"user": 3}))
    assert routes.build(routes.advice()["add"][0]["keys"]).state == "succeeded"
    assert routes.shapes()["find({ at: { $lt: ? }, user: ? })"]["comparison"]["is_trial"]
    unique = routes.build("at", unique=True, partial_filter="{at: {$exists: true}}")
    assert "share the same at" in unique.reason
    count(routes.database)
    # Every backup notes this.
    endpoint = Access(lone_server.key, "").member(lone_server.members[0].address)
    assert contents.listing(endpoint, app.name)["checked"] == ["_id_", "n_1"]


def test_arrays_are_found_in_the_data(routes, app):
    routes.profile()
    list(app.orders.find({"tags": 1, "sizes": {"$gt": 0}}))
    assert [row["keys"] for row in routes.advice()["add"]] == [[["tags", 1]]]


def test_advice_where_no_index_helps(routes, live_data, app):
    fill(live_data.orders)
    routes.profile()
    list(app.orders.find({"n": {"$gt": 590}}).sort("user"))
    list(app.orders.find({"state": Regex("1")}))
    for n in range(5):
        list(app.orders.aggregate([{"$group": {"_id": "$state", "total": {"$sum": "$n"}}}]))
        list(app.orders.aggregate([{"$group": {"_id": "$user", "total": {"$sum": n}}}]))
    topics = sorted(note["topic"] for note in routes.advice()["notes"])
    assert topics == ["repeated_aggregation", "time_buckets", "unanchored_regex"]


def test_a_sandbox_profiles_itself_alone(api_as, outsider, other_team, lone_server, live_database, app):
    sandbox = sandbox_beside(live_database, other_team)
    sandbox.deployment.is_shared = True
    sandbox.deployment.save()
    routes, own = Routes(api_as(outsider), sandbox), lone_server.client()[sandbox.namespace]
    fill(own.orders)
    routes.profile()
    with application(lone_server, sandbox) as client:
        client[sandbox.namespace].orders.find_one({"n": 500})
    by_user(app)
    with pytest.raises(OperationFailure, match="not authorized"):
        app.client[sandbox.namespace].orders.find_one({"misdirected": 1})
    assert own["system.profile"].distinct("user") == [f"app@{sandbox.namespace}"]
    assert list(routes.shapes()) == ["find({ n: ? })"]
    assert [row["keys"] for row in routes.advice()["add"]] == [[["n", 1]]]
    neighbour = lone_server.client()[live_database.namespace].command("profile", -1)
    assert (neighbour["was"], neighbour["slowms"], neighbour.get("filter")) == (0, 100, None)
    routes.profile(False)
    lone_server.client().drop_database(sandbox.namespace)


def test_it_is_switched_on_again_until_its_timer_runs_out(routes, app, live_data, django_assert_num_queries):
    until = routes.profile(minutes=5)["until"]
    assert routes.send("get", "profiler") == {
        "enabled": True, "slow_ms": 0, "until": until, "lost": 0, "unreached": []
    }  # fmt: skip
    live_data.command("profile", 0, filter="unset")
    routes.tend()
    by_user(app)
    Profiler.objects.update(until=timezone.now() - timedelta(seconds=1))
    routes.tend()
    settings = live_data.command("profile", -1)
    assert (settings["was"], settings.get("filter")) == (0, None)
    assert not routes.send("get", "profiler")["enabled"]
    assert list(routes.shapes()) == [BY_USER]
    assert Event.objects.get(kind="profiler.off").actor is None
    with django_assert_num_queries(3):
        tend()


def test_each_entry_counts_once_and_those_that_were_lost_are_owned_up_to(routes, app, live_data):
    routes.profile()
    by_user(app)
    stale = Profiler.objects.get()
    routes.tend()
    by_user(app)
    collector.collect(stale)
    assert routes.shapes()[BY_USER]["figures"]["count"] == 2
    assert live_data["system.profile"].options()["size"] == 16 * 2**20

    live_data.command("collMod", "system.profile", cappedSize=8192)
    for _ in range(30):
        by_user(app)
    counted, lost = routes.shapes()[BY_USER]["figures"]["count"], routes.send("get", "profiler")["lost"]
    # The collMod is an entry too.
    assert (lost > 0, counted + lost) == (True, 2 + 30 + 1)

    routes.send("delete", "slow-operations", 204)
    assert routes.shapes() == {}


def test_only_the_costliest_shapes_are_kept(routes, app, monkeypatch):
    monkeypatch.setattr(collector, "MAX_SHAPES", 3)
    routes.profile()
    app.orders.find_one({"$where": "sleep(50) || true"})
    for number in range(5):
        app.orders.find_one({f"f{number}": 1})
    shapes = list(routes.shapes())
    assert (len(shapes), shapes[0]) == (3, "find({ $where: ? })")


@pytest.mark.parametrize(
    "body",
    [{}, {"enabled": True, "slow_ms": -1}, {"enabled": True, "minutes": 0}, {"enabled": True, "slowms": 5}],
)
def test_a_bad_request_switches_nothing(routes, body):
    routes.send("put", "profiler", 400, **body)
    assert not Profiler.objects.exists()
