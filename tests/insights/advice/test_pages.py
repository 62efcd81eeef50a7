"""The two tabs, and who may do what."""

import re
from html import unescape

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from insights.advice.traffic import cache_bytes, traffic_of
from insights.history.figures import pack_reading
from insights.models import Point
from insights.profiler.models import Profiler
from provisioning.models import Operation
from tests.support.advice.live import Routes, finish
from tests.support.monitoring import make_database

USERS = ("member", "viewer", "outsider")
CHANGES = ("indexes", "indexes/hide", "indexes/unhide", "indexes/drop")


def form_in(page, section):
    """The action and hidden fields of the section's first form."""
    form = re.search(rf'id="{section}".*?<form method="post" action="(.*?)"(.*?)</form>', page, re.DOTALL)
    return form[1], {
        name: unescape(value) for name, value in re.findall(r'name="(\w+)" value="(.*?)"', form[2])
    }


@pytest.mark.real
def test_viewers_only_read(request, api_as, browse_as, live_database, app):
    users = [request.getfixturevalue(name) for name in USERS]
    apis, browsers = [api_as(user) for user in users], [browse_as(user) for user in users]

    def statuses(clients, method, route):
        path = f"{'/api/v1' * (clients is apis)}/databases/{live_database.pk}/{route}/"
        return [getattr(client, method)(path).status_code for client in clients]

    for route in ("indexes", "profiler", "slow-operations", "index-advice"):
        assert statuses(apis, "get", route) == [200, 200, 404], route
    for method, route in [("put", "profiler"), *(("post", route) for route in CHANGES)]:
        assert statuses(apis, method, route) == [400, 403, 404], route
    assert statuses(apis, "delete", "slow-operations") == [204, 403, 404]
    for route in ("indexes", "slow"):
        assert statuses(browsers, "get", route) == [200, 200, 404], route
    for route in (*CHANGES[1:], "profiler", "slow/clear"):
        assert statuses(browsers, "post", route) == [302, 403, 404], route
    assert statuses(browsers, "get", "indexes/new") == [200, 403, 404]
    app.orders.create_index("n")
    for route in ("indexes", "slow", "admin"):
        page = browsers[1].get(f"/databases/{live_database.pk}/{route}/").text
        assert not re.search(r'action="[^"]*/(indexes|profiler|slow)/', page), route


@pytest.mark.real
def test_the_empty_page_leads_to_the_index_and_then_shows_before_and_after(
    browse_as, member, live_database, app
):
    browser, tab = browse_as(member), f"/databases/{live_database.pk}/slow/"
    action, fields = form_in(browser.get(tab).text, "profiler")
    refused = browser.post(action, fields | {"slow_ms": "fast", "minutes": 60}, follow=True)
    assert "Threshold (slowms): “fast” is not a length of time" in refused.text
    assert (
        "Waiting for slow operations"
        in browser.post(action, fields | {"slow_ms": " 0 ms", "minutes": 15}, follow=True).text
    )

    list(app.orders.find({"<b>": None, "user": 3}, collation={"locale": "fr"}))
    page = browser.get(tab).text
    assert "<b>" not in page
    action, fields = form_in(page, "to-add")
    for _ in range(2):
        assert browser.post(action, fields).url == tab
    assert "Building" in browser.get(tab).text
    assert finish(Operation.objects.get().pk).state == "succeeded"
    assert app.orders.index_information()["<b>_1_user_1"]["collation"]["locale"] == "fr"
    page = browser.get(tab).text
    assert 'id="to-add"' not in page
    assert re.findall(r"(Before|After)</th><td>.*?</td><td>(.*?)</td>", page) == [
        ("Before", "600"),
        ("After", "10"),
    ]

    action, fields = form_in(browser.get(f"/databases/{live_database.pk}/admin/").text, "profiler")
    assert browser.post(action, fields | {"off": ""}).url.endswith("/admin/")
    assert not Profiler.objects.get().enabled


@pytest.mark.real
def test_the_indexes_tab_hides_before_it_drops(browse_as, member, live_database, app):
    browser, tab = browse_as(member), f"/databases/{live_database.pk}/indexes/"
    app.orders.create_index("user")
    refused = browser.post(f"{tab}new/", {"collection": "orders", "keys": "{user: 1, n: 2}"})
    assert "The direction of n must be" in refused.text
    assert browser.post(f"{tab}new/", {"collection": "orders", "keys": "{user: 1, n: -1}"}).url == tab
    finish(Operation.objects.get().pk)
    for step in ("hide", "drop"):
        action, fields = form_in(browser.get(tab).text, "to-drop")
        assert action == f"{tab}{step}/"
        browser.post(action, fields)
    assert list(app.orders.index_information()) == ["_id_", "user_1_n_-1"]


@pytest.mark.real
def test_queries_do_not_grow_with_shapes_or_indexes(routes, browse_as, member, app):
    browser = browse_as(member)
    routes.profile()

    def queries(fields):
        for field in fields:
            app[field].create_index("x")
            app.orders.find_one({field: 1})
        routes.advice()
        with CaptureQueriesContext(connection) as captured:
            routes.advice(), routes.shapes(), routes.send("get", "indexes")
            for tab in ("slow", "indexes"):
                browser.get(f"/databases/{routes.database.pk}/{tab}/")
        return len(captured)

    assert queries("a") == queries("bcd")


def test_these_pages_take_no_more_than_the_teams_share_of_threads(
    shop, member, api_as, browse_as, monkeypatch
):
    monkeypatch.setattr("controlplane.pool.TURNS", 0)
    routes = Routes(api_as(member), shop)
    for route in ("indexes", "slow-operations", "index-advice"):
        assert routes.send("get", route, 429)["code"] == "console_busy"
    routes.send("post", "indexes", 429, collection="orders", keys="n")
    routes.send("post", "indexes/drop", 429, collection="orders", name="n_1")
    for tab in ("slow", "indexes"):
        assert "Too many requests are waiting" in browse_as(member).get(f"/databases/{shop.pk}/{tab}/").text


def test_a_database_that_is_down_or_only_watched_says_so(team, shop, member, api_as, browse_as):
    shop.deployment.members.all().delete()
    for database, code in [(shop, "no_primary"), (make_database(team, "watched"), "not_managed")]:
        answer = api_as(member).get(f"/api/v1/databases/{database.pk}/index-advice/")
        assert (answer.status_code, answer.json()["code"]) == (409, code)
        for tab in ("slow", "indexes"):
            assert answer.json()["detail"] in browse_as(member).get(f"/databases/{database.pk}/{tab}/").text


def test_traffic_is_the_mean_of_recent_samples_and_not_a_sandboxs_to_see(shop, store_reading):
    primary, secondary = shop.deployment.members.all()
    for member, role, rates in [(primary, "primary", (100, 300, 9000)), (secondary, "secondary", (2, 4, 0))]:
        shop.deployment.members.filter(pk=member.pk).update(role=role)
        for age, rate in zip((10, 20, 1000), rates, strict=True):
            reading = store_reading(member, role, queries=rate, inserts=5, cache_size=2**28)
            at = int(timezone.now().timestamp()) - age
            Point.objects.create(series_id=member.pk, step=0, at=at, figures=pack_reading(reading))
    assert tuple(vars(traffic_of(shop)).values()) == (200, 5, [3])
    assert cache_bytes(shop) == 2**28
    shop.is_sandbox = True
    assert traffic_of(shop) is None
