"""Listing, building, hiding and dropping, on a real server."""

from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone
from pymongo import IndexModel

from controlplane.accounts.models import Event
from insights.advice.tasks import count_index_use
from insights.indexes import usage
from insights.indexes.models import IndexCount, IndexUse
from tests.support.advice.live import finish
from tests.support.rows.databases import make_operation

pytestmark = pytest.mark.real
SINCE = datetime(2020, 1, 1, tzinfo=UTC).replace(tzinfo=None)
KINDS = [
    ([["user", 1], ["n", -1]], {}, {"key": {"user": 1, "n": -1}}),
    ("n", {"unique": True}, {"unique": True}),
    (
        "state",
        {"partial_filter": "{at: {$gt: ISODate('2020-01-01')}}"},
        {"partialFilterExpression": {"at": {"$gt": SINCE}}},
    ),
    ({"at": 1}, {"expire_after_seconds": 3600}, {"expireAfterSeconds": 3600}),
    ("{state: 'text', note: 'text'}", {"weights": {"state": 10}}, {"weights": {"state": 10, "note": 1}}),
    ([["place", "2dsphere"]], {}, {"key": {"place": "2dsphere"}}),
    ([["user", "hashed"]], {}, {"key": {"user": "hashed"}}),
    ([["$**", 1]], {"wildcard_projection": {"tags": 1}}, {"wildcardProjection": {"tags": 1}}),
]


def test_every_kind_is_built_listed_and_shown(routes, live_data, browse_as, member):
    live_data.orders.insert_one({"n": 1})
    for number, (keys, options, expected) in enumerate(KINDS):
        operation = routes.build(keys, name=f"kind{number}", **options)
        assert operation.state == "succeeded", operation.reason
        made = next(spec for spec in live_data.orders.list_indexes() if spec["name"] == f"kind{number}")
        assert {name: made[name] for name in expected} == expected
        again = routes.send("post", "indexes", 409, collection="orders", keys=keys, **options)
        assert f"kind{number}" in again["detail"]
    listed = routes.indexes()
    assert len(listed) == len(KINDS) + 1
    assert all(row["size"] > 0 for row in listed.values())
    assert listed["kind2"]["options"]["partialFilterExpression"]["at"]["$gt"] == {
        "$date": "2020-01-01T00:00:00Z"
    }
    page = browse_as(member).get(f"/databases/{routes.database.pk}/indexes/").text
    assert all(trait in page for trait in ("TTL 1 hour", "weights {state: 10}", "wildcard", "partial {at:"))


def test_duplicates_are_named_and_their_value_stays_out_of_events(routes, live_data):
    live_data.orders.insert_many([{"email": "twice@example.com"} for _ in range(2)])
    operation = routes.build("email", unique=True)
    assert operation.state == "failed"
    assert "share the same email" in operation.reason
    assert 'email: "twice@example.com"' in operation.steps.get().detail
    assert not Event.objects.filter(message__contains="twice@").exists()
    assert list(routes.indexes()) == ["_id_"]


def test_what_mongodb_refuses_fails_with_its_cause(routes, app):
    assert "cannot be put in such an index" in routes.build("tags, sizes").reason
    assert "partial index" in routes.build("n", partial_filter="{n: {$ne: 1}}").reason


def test_a_build_never_makes_a_collection_or_runs_twice(routes, app):
    assert routes.send("post", "indexes", 400, collection="ordrs", keys="n")["code"] == "no_such_collection"
    queued = routes.send("post", "indexes", 202, collection=' "orders" ', keys="n")
    assert queued["title"] in routes.send("post", "indexes", 409, collection="orders", keys="n")["detail"]
    app.orders.drop()
    assert "no longer exists" in finish(queued["id"]).reason
    assert app.list_collection_names() == []


def test_a_collection_is_found_as_pasted_unless_another_is_really_named_so(routes, app):
    app.orders.create_indexes([IndexModel("n"), IndexModel(["n", "user"])])
    app["orders "].insert_one({})
    assert list(routes.indexes(" \u201corders\u201d")) == ["_id_", "n_1", "n_1_user_1"]
    assert [row["name"] for row in routes.advice(collection="'orders' ")["drop"]] == ["n_1"]
    assert list(routes.indexes("orders ")) == ["_id_"]


def test_an_index_with_a_taken_name_gets_another(routes, app):
    app.orders.create_index("n", sparse=True)
    assert (
        routes.send("post", "indexes", 409, collection="orders", keys="user", name="n_1")["code"]
        == "name_taken"
    )
    assert routes.build("n").params["name"] == "n_1_v2"


def test_uses_outlast_hiding_but_not_dropping(routes, app):
    named = {"collection": "orders", "name": "n_1"}
    app.orders.create_index("n")
    since = routes.indexes()["n_1"]["counted_since"]
    for n in range(3):
        app.orders.find_one({"n": n})
    assert routes.send("post", "indexes/hide", **named)["hidden"]
    assert "COLLSCAN" in str(app.orders.find({"n": 1}).explain()["queryPlanner"]["winningPlan"])
    routes.send("post", "indexes/hide", **named)
    routes.send("post", "indexes/unhide", **named)
    app.orders.find_one({"n": 1})
    row = routes.indexes()["n_1"]
    assert (row["uses"], row["counted_since"], row["hidden"]) == (4, since, False)

    routes.send("post", "indexes/drop", **named)
    assert routes.send("post", "indexes/drop", 404, **named)["code"] == "no_such_index"
    app.orders.create_index("n")
    assert routes.indexes()["n_1"]["uses"] == 0
    kinds = Event.objects.filter(kind__startswith="index.").order_by("pk").values_list("kind", flat=True)
    assert list(kinds) == ["index.hidden", "index.unhidden", "index.dropped"]


@pytest.mark.parametrize("action", ["hide", "drop"])
def test_the_id_index_stays_and_a_star_is_no_wildcard(routes, app, action):
    app.orders.create_index("n")
    assert (
        routes.send("post", f"indexes/{action}", 400, collection="orders", name="_id_")["code"] == "id_index"
    )
    routes.send("post", f"indexes/{action}", 404, collection="orders", name="*")
    assert list(app.orders.index_information()) == ["_id_", "n_1"]


def test_special_collections_are_listed_in_pages(routes, live_data, monkeypatch):
    live_data.create_collection("clustered", clusteredIndex={"key": {"_id": 1}, "unique": True})
    live_data.create_collection("readings", timeseries={"timeField": "at", "metaField": "sensor"})
    live_data.command("create", "view", viewOn="clustered", pipeline=[])
    assert routes.advice(watch_seconds=0)["drop"] == []
    monkeypatch.setattr("insights.indexes.survey.MAX_COLLECTIONS", 1)
    first = routes.send("get", "indexes")
    second = routes.client.get(first["next"]).json()
    assert [row["collection"] for row in first["results"] + second["results"]] == ["clustered", "readings"]
    assert second["next"] is None


def test_uses_are_counted_before_a_restart_and_forgotten_with_the_database(
    app, live_database, no_messages, django_capture_on_commit_callbacks, django_assert_num_queries
):
    app.orders.create_index("n")
    app.orders.find_one({"n": 1})
    with django_capture_on_commit_callbacks(execute=True):
        make_operation(live_database, "backup", state="succeeded")
        make_operation(live_database, "restart")
    assert no_messages == [("count_index_use", "sampling", str(live_database.deployment_id))]
    count_index_use(no_messages[0][2])
    assert sorted(IndexUse.objects.values_list("count", flat=True)) == [0, 1]
    with django_assert_num_queries(1):
        usage.count_due()

    live_database.deleted_at = timezone.now()
    live_database.save()
    IndexCount.objects.update(due_at=timezone.now() - timedelta(seconds=1))
    usage.count_due()
    assert not IndexUse.objects.exists()
    assert not IndexCount.objects.exists()
