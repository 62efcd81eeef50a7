"""The routes and pages of shape, on rows. test_with_servers.py puts them before real servers."""

import pytest

from provisioning.domain.observation import Footprint
from provisioning.drivers import footprint
from provisioning.membership.views import ACTIONS
from provisioning.models import Operation, Plan
from tests.support.rows.hosts import make_control
from tests.support.rows.pages import hidden_fields, make_database, make_operation, url, words

pytestmark = pytest.mark.usefixtures("rows_answer", "measured", "room")

# The API's method, route and body; then the page's route and form.
CHANGES = [
    ("post", "convert/", {}, "convert/", {"layout": "three"}),
    ("post", "members/", {"hidden": True}, "add/", {"kind": "hidden"}),
    ("post", "resize-oplog/", {"size_mb": 2048}, "oplog/", {"size_mb": " 2 GB"}),
    ("patch", "members/1/", {"hidden": True}, "1/", {"priority": "1", "votes": "on", "hidden": "on"}),
    ("delete", "members/1/", {}, "1/remove/", {}),
    ("post", "members/1/resync/", {}, "1/resync/", {}),
]


@pytest.fixture
def measured(monkeypatch):
    monkeypatch.setattr(footprint, "measure", lambda *_: Footprint(100, 20_000, 1024))


@pytest.fixture
def room(db):
    make_control(address="db.invalid")


def send(api, database, method, route, body=None, **headers):
    path = f"/api/v1/deployments/{database.deployment_id}/{route}"
    return getattr(api, method)(path, body or {}, format="json", headers=headers)


def test_api_and_pages_start_the_same_operations_and_only_for_members(
    api_as, browse_as, team, member, viewer, outsider
):
    assert len(CHANGES) == len(ACTIONS)
    apis = [api_as(user) for user in (None, outsider, viewer, member)]
    browsers = [browse_as(user) for user in (outsider, viewer, member)]
    shop, single = make_database(team), make_database(team, "single", ("standalone",))
    assert [browser.get(url("members", shop)).status_code for browser in browsers] == [404, 200, 200]
    assert "Remove" not in words(browsers[1].get(url("members", shop)))
    for method, route, body, page, typed in CHANGES:
        database = single if route == "convert/" else shop
        assert [send(api, database, method, route, body).status_code for api in apis] == [401, 404, 403, 202]
        asked = Operation.objects.values("kind", "title", "params").get()
        Operation.objects.all().delete()

        page = url("members", database) + page
        assert [browser.post(page, typed).status_code for browser in browsers[:2]] == [404, 403]
        reviews = [browser.get(page, typed) for browser in browsers]
        assert ([review.status_code for review in reviews], Operation.objects.count()) == ([404, 403, 200], 0)
        for _ in range(2):
            assert (
                browsers[2].post(page, typed | hidden_fields(reviews[2], page)).url.startswith("/operations/")
            )
        assert Operation.objects.values("kind", "title", "params").get() == asked
        Operation.objects.all().delete()


def test_a_request_that_cannot_work_says_why_and_starts_nothing(api_as, team, member):
    api, shop = api_as(member), make_database(team, roles=("primary", "secondary", "down"))
    single, watched = make_database(team, "a", ("standalone",)), make_database(team, "b", managed=False)
    refused = [
        (shop, "delete", "members/1/", {}, 409, "check_failed_majority"),
        (shop, "delete", "members/2/", {"dry_run": True}, 400, "unknown_field"),
        (shop, "delete", "members/7/", {}, 404, "not_found"),
        (shop, "post", "members/0/resync/", {}, 409, "check_failed_member"),
        (shop, "patch", "members/1/", {}, 400, "nothing_to_change"),
        (shop, "patch", "members/1/", {"arbiterOnly": True}, 400, "invalid_layout"),
        (shop, "post", "members/", {"secondaryDelaySecs": 60, "votes": 1}, 400, "invalid_layout"),
        (shop, "post", "resize-oplog/", {"size_mb": 10}, 400, "invalid_size"),
        (shop, "post", "convert/", {}, 409, "already_a_replica_set"),
        (single, "post", "convert/", {"members": []}, 400, "invalid_layout"),
        (single, "post", "members/", {}, 400, "not_a_replica_set"),
        (watched, "post", "members/", {}, 409, "not_managed"),
    ]
    for *request, status, code in refused:
        response = send(api, *request)
        assert (response.status_code, response.json()["code"]) == (status, code), request
    dry = send(api, shop, "patch", "members/1/", {"votes": 0, "dry_run": True}).json()
    assert (dry["ok"], dry["checks"][0]["name"], Operation.objects.count()) == (False, "majority", 0)


def test_a_repeated_removal_never_removes_twice(api_as, team, member):
    api, shop = api_as(member), make_database(team)
    make_operation(shop)
    first = send(api, shop, "delete", "members/1/", **{"Idempotency-Key": "k"}).json()
    assert first["checks"][0]["result"] == "deferred"
    assert send(api, shop, "delete", "members/1/").json()["code"] == "already_requested"
    shop.deployment.members.filter(number=1).delete()
    assert send(api, shop, "delete", "members/1/", **{"Idempotency-Key": "k"}).json()["id"] == first["id"]


def test_the_tab_offers_a_stale_member_its_resync_and_explains_what_it_refuses(browse_as, team, member):
    browser, shop = browse_as(member), make_database(team, roles=("primary", "secondary", "recovering"))
    shop.deployment.members.filter(number=2).update(is_too_stale=True)
    tab = url("members", shop)
    assert "Too stale" in words(browser.get(url("database", shop)))
    assert "would have to wait for db2" in words(browser.get(f"{tab}1/remove/"))
    assert "would have to wait for db2" in words(browser.post(f"{tab}1/remove/"))
    assert "Give a size such as" in words(browser.get(f"{tab}oplog/", {"size_mb": "big"}))
    assert "Enter the member" in words(browser.get(f"{tab}add/", {"kind": "delayed"}))
    outdated = {"priority": 1, "votes": "on", "hidden": "on", "shown": "Change it in another way"}
    assert "has changed since" in words(browser.post(f"{tab}1/", outdated))
    assert browser.get(f"{tab}9/remove/").url == tab
    assert not Operation.objects.exists()
    browser.post(f"{tab}2/resync/", hidden_fields(browser.get(tab), f"{tab}2/resync/"))
    assert Operation.objects.get().title == "Resync db2.invalid:27017 of shop"


def test_converting_names_its_price_first_and_starts_at_no_other(api_as, browse_as, team, member):
    browser, single = browse_as(member), make_database(team, roles=("standalone",))
    page, price = url("members", single) + "convert/", "goes from $35 to $100 a month"
    review = browser.get(page, {"layout": "three"})
    assert price in words(browser.get(url("members", single)), "convert")
    assert price in words(review, "review")
    dry = send(api_as(member), single, "post", "convert/", {"dry_run": True}).json()
    assert dry["cost"]["monthly_change"] == "65.00"

    Plan.objects.filter(slug="production").update(price=150)
    again = words(browser.post(page, {"layout": "three"} | hidden_fields(review, page)))
    assert "The price has changed since" in again
    assert "from $35 to $150" in again
    assert not Operation.objects.exists()


def test_adding_or_removing_a_member_says_that_the_bill_stays(browse_as, team, member):
    browser, tab = browse_as(member), url("members", make_database(team))
    for page in ("add/?kind=data", "1/remove/"):
        assert "The bill stays the same" in words(browser.get(tab + page))


def test_a_field_changed_after_the_review_is_reviewed_before_it_is_done(browse_as, team, member):
    browser, single = browse_as(member), make_database(team, roles=("standalone",))
    page, edited = url("members", single) + "convert/", {"layout": "five"}
    first = hidden_fields(browser.get(page, {"layout": "three"}), page)
    assert browser.post(page, first | edited | {"review": ""}).url == f"{page}?layout=five"
    second = browser.post(page, first | edited)
    assert "changed after that review" in words(second, "review")
    assert "Five data members" in words(second, "review")
    assert not Operation.objects.exists()
    browser.post(page, hidden_fields(second, page) | edited)
    assert len(Operation.objects.get().params["members"]) == 5
