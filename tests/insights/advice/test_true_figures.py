"""Advice rests on what a filter keeps, and figures stand beside the plan that they were measured with."""

import re
from datetime import timedelta

import pytest
from django.utils import timezone

from insights.advice.rules.figures import Figures
from insights.indexes import history
from insights.indexes.counters import Counter
from insights.indexes.models import IndexCount
from insights.profiler import selectivity
from insights.profiler.models import Profiler, SlowShape
from tests.support.advice.live import fill

real = pytest.mark.real
GROUP = {"$group": {"_id": "$state", "total": {"$sum": "$n"}}}
JOIN = {"$lookup": {"from": "users", "localField": "user", "foreignField": "n", "as": "found"}}


def condense(app, condition):
    """Each returns far fewer documents than its filter keeps."""
    match, orders = {"$match": condition}, app.orders
    for stages in ([GROUP], [GROUP, {"$sort": {"total": 1}}], [{"$count": "n"}], [{"$out": "copy"}]):
        list(orders.aggregate([match, *stages]))
    list(orders.aggregate([match, {"$skip": 590}]))
    list(orders.find(condition).skip(590))
    orders.distinct("state", condition)
    orders.count_documents(condition)


@pytest.fixture
def slow_tab(browse_as, member, live_database):
    return lambda: browse_as(member).get(f"/databases/{live_database.pk}/slow/").text


@real
@pytest.mark.parametrize("counted", [20_000, 0], ids=["counted", "sampled"])
def test_an_index_is_advised_only_where_the_filter_throws_documents_away(routes, app, monkeypatch, counted):
    monkeypatch.setattr(selectivity, "COUNTED_DOCUMENTS", counted)
    monkeypatch.setattr(selectivity, "SAMPLED_DOCUMENTS", 300)
    monkeypatch.setattr(selectivity, "SECONDS", 15)
    routes.profile()
    condense(app, {"n": {"$gte": 0}})
    assert routes.advice()["add"] == []
    condense(app, {"user": 3})
    assert [(row["keys"], len(row["shapes"])) for row in routes.advice()["add"]] == [([["user", 1]], 8)]


@real
def test_a_join_asks_for_its_own_index_and_not_for_the_filters(routes, app):
    fill(app.users, 60)
    routes.profile()
    list(app.orders.aggregate([{"$match": {"n": {"$gte": 0}}}, JOIN, {"$unwind": "$found"}, GROUP]))
    assert [(row["collection"], row["keys"]) for row in routes.advice()["add"]] == [("users", [["n", 1]])]


@real
def test_a_shape_is_measured_a_bounded_number_of_times(routes, app, monkeypatch):
    monkeypatch.setattr(selectivity, "AT_FIRST", 4)
    routes.profile()
    for _ in range(4):
        for _ in range(5):
            app.orders.distinct("state", {"n": {"$gte": 0}})
            app.command("count", "orders", query={"$where": "true"})
        routes.tend()
    assert [row.slow.figures.measured for row in SlowShape.objects.all()] == [2 * selectivity.AT_A_LOOK] * 2


@real
def test_a_distinct_and_a_count_do_not_claim_to_return_nothing(routes, app, slow_tab):
    routes.profile()
    app.orders.distinct("state", {"user": 3})
    app.command("count", "orders", query={"user": 3})
    routes.build("user")
    returned = {
        row["operation"]: [
            f["returned"] for f in (row["figures"], *map(row["comparison"].get, ("before", "after")))
        ]
        for row in routes.shapes().values()
    }
    assert returned == {"distinct": [None] * 3, "count": [1] * 3}
    assert sorted(re.findall(r'data-label="Returned">(.*?)<', slow_tab())) == ["1", "Unknown"]


@real
def test_figures_stand_beside_their_own_plan(routes, app, slow_tab):
    def run():
        list(app.orders.find({"user": 3}))
        (row,) = routes.shapes().values()
        return {own["plan"]: own["figures"]["documents_examined"] for own in row["plans"]}

    routes.profile()
    run()
    routes.profile(slow_ms=60_000)
    routes.build("user")
    assert run() == {"COLLSCAN": 600}
    table = slow_tab().partition('id="shapes"')[2]
    assert ("Reads the whole collection" in table, "IXSCAN" in table) == (True, False)
    assert "another query plan, which these figures leave out" in table

    routes.profile()
    assert run() == {"COLLSCAN": 600, "IXSCAN { user: 1 }": 10}

    row = SlowShape.objects.get()
    row.comparison["after"]["millis"] = 10**6
    row.save()
    assert 'class="after slower"' in slow_tab()


@pytest.mark.parametrize(
    ("millis", "examined", "outcome"),
    [(10, 10, "better"), (10, 600, "better"), (95, 10, "better"), (110, 600, "same"), (150, 10, "slower")],
)
def test_only_an_improvement_is_called_one(millis, examined, outcome):
    before = Figures(count=2, millis=200, documents_examined=1200)
    assert Figures(count=1, millis=millis, keys_examined=examined).against(before) == outcome


@real
def test_a_new_threshold_keeps_the_timer(routes, browse_as, member, slow_tab):
    def left():
        return round((Profiler.objects.get().until - timezone.now()) / timedelta(hours=1))

    routes.profile(minutes=7 * 24 * 60)
    chosen = "".join(re.findall(r'name="minutes" value="(.*?)"', slow_tab()))
    assert 'placeholder="Unchanged"' in slow_tab()
    browse_as(member).post(f"/databases/{routes.database.pk}/profiler/", {"slow_ms": 50, "minutes": chosen})
    assert (Profiler.objects.get().slow_ms, left()) == (50, 168)
    assert (routes.profile(slow_ms=20)["slow_ms"], left()) == (20, 168)
    routes.profile(minutes=120)
    assert left() == 2
    routes.profile(False), routes.profile()
    assert left() == 1


@real
@pytest.mark.parametrize("way", ["view", "union", "graph", "lookup"])
def test_a_hidden_index_stays_while_something_slow_reads_its_collection_indirectly(routes, app, way):
    match = [{"$match": {"user": 3}}]
    graph = {"startWith": 3, "connectFromField": "x", "connectToField": "user", "as": "x"}
    stages = {
        "union": {"$unionWith": {"coll": "orders", "pipeline": match}},
        "graph": {"$graphLookup": {"from": "orders"} | graph},
        "lookup": {"$lookup": {"from": "orders", "pipeline": match, "as": "x"}},
    }
    app.users.insert_one({})
    app.create_collection("inner", viewOn="orders", pipeline=[])
    app.create_collection("outer", viewOn="inner", pipeline=[])
    app.orders.create_index("user", hidden=True)
    routes.profile()
    assert [row["step"] for row in routes.advice(watch_seconds=0)["drop"]] == ["drop"]
    list(app.outer.find({"user": 3}) if way == "view" else app.users.aggregate([stages[way]]))
    assert routes.advice(watch_seconds=0)["drop"] == []


@pytest.mark.parametrize(("uncounted_minutes", "idle_days"), [(1, 30), (300, 1)], ids=["restart", "crash"])
def test_an_index_is_not_idle_through_the_time_whose_uses_were_lost(shop, uncounted_minutes, idle_days):
    now = timezone.now()

    def count(began):
        counter = Counter("orders", {"name": "n_1", "key": {"n": 1}}, 0, began, False)
        return history.record(shop, "db1", {"db1": [counter]}, ["orders"])[counter.key]

    count(now - timedelta(days=30))
    IndexCount.objects.update(counted_at=now - timedelta(days=1, minutes=uncounted_minutes))
    assert (now - count(now - timedelta(days=1)).idle_since).days == idle_days
