"""With the real workers: restarts, elections, a killed worker, and a browser."""

import pymongo
import pytest
from playwright.sync_api import expect

from tests.support.advice.live import fill
from tests.support.browser import DESKTOP, PHONE, log_in, scrolls_sideways
from tests.support.databases import Hosted
from tests.support.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.slow]


def get(hosted, route):
    return hosted.api.get(f"databases/{hosted.id}/{route}/").raise_for_status().json()


def levels(hosted, namespace):
    def level(server):
        with server.client() as client:
            return client[namespace].command("profile", -1)["was"]

    return [level(server) for server in hosted.servers]


def test_the_profiler_and_the_counts_outlast_a_restart_of_every_member(stack):
    with Hosted.create(stack, "8.0.23") as hosted, pymongo.MongoClient(hosted.uri, w=3) as client:
        db, switch = client.get_default_database(), f"databases/{hosted.id}/profiler/"
        fill(db.orders)
        db.orders.create_index("n")
        # Otherwise a read is now and then repeated on a secondary, which counts it too.
        hosted.primary.ask({"setParameter": 1, "mirrorReads": {"samplingRate": 0}})
        elsewhere = db.orders.with_options(read_preference=pymongo.ReadPreference.SECONDARY)
        for orders in (db.orders, elsewhere, elsewhere):
            orders.find_one({"n": 1})
        assert hosted.api.put(switch, json={"enabled": True, "slow_ms": 0}).json()["unreached"] == []
        assert levels(hosted, db.name) == [1, 1, 1]

        assert hosted.run("restart")["state"] == "succeeded"
        until(lambda: levels(hosted, db.name) == [1, 1, 1])
        assert {row["name"]: row["uses"] for row in get(hosted, "indexes")["results"]}["n_1"] == 3
        db.orders.find_one({"user": 59})
        elsewhere.find_one({"state": "none"})
        advice = get(hosted, "index-advice")
        assert sorted(row["keys"] for row in advice["add"]) == [[["state", 1]], [["user", 1]]]
        assert advice["drop"] == []

        hosted.api.put(switch, json={"enabled": False}).raise_for_status()
        assert levels(hosted, db.name) == [0, 0, 0]


def test_a_build_outlasts_its_worker_and_its_primary_and_can_be_cancelled(stack):
    with Hosted.create(stack, "8.0.23") as hosted, pymongo.MongoClient(hosted.uri, w=3) as client:
        orders = client.get_default_database().orders
        fill(orders)

        def start(keys, **options):
            body = {"collection": "orders", "keys": keys} | options
            route = hosted.api.post(f"databases/{hosted.id}/indexes/", json=body).headers["Location"]
            route = route.removeprefix("/api/v1/")
            until(lambda: "voting member" in hosted.api.get(route).json()["reason"])
            return route

        def ending(route):
            return stack.wait(hosted.api.get(route))

        # A build waits for every voting member, and a locked one cannot build.
        heir, laggard = hosted.secondaries
        laggard.ask({"fsync": 1, "lock": True})
        try:
            cancelled = start("user")
            hosted.api.post(f"{cancelled}cancel/").raise_for_status()
            assert ending(cancelled)["state"] == "cancelled"
            survivor = start("n", unique=True)
            stack.kill_worker()
            heir.ask("replSetStepUp", 30)
            until(lambda: heir.role == "primary")
            assert hosted.api.get(survivor).json()["state"] == "running"
        finally:
            laggard.ask("fsyncUnlock")
        assert ending(survivor)["state"] == "succeeded"
        assert list(orders.index_information()) == ["_id_", "n_1"]


def test_a_sandbox_gets_from_slow_to_the_right_index_in_a_browser(stack, page, tmp_path):
    def look(name):
        for size in (PHONE, DESKTOP):
            page.set_viewport_size(size)
            assert not scrolls_sideways(page)
            page.screenshot(path=tmp_path / f"{name}-{size['width']}.png", full_page=True)

    with Hosted.create(stack, "8.0.23", "sandbox") as hosted, pymongo.MongoClient(hosted.uri) as client:
        orders = client.get_default_database().orders
        fill(orders, 20_000)
        orders.create_index("user")
        orders.create_index("tags")
        orders.create_index("at", expireAfterSeconds=30 * 86400)
        log_in(page, stack.url, *stack.login)
        page.goto(f"{stack.url}/databases/{hosted.id}/slow/")
        look("empty")
        page.get_by_label("Threshold (slowms)").fill("0")
        page.get_by_role("button", name="Turn on the profiler").click()
        expect(page.get_by_text("Waiting for slow operations")).to_be_visible()

        list(orders.find({"user": 3}).sort("n", -1).limit(5))
        expect(page.locator("#to-add")).to_contain_text("{user: 1, n: -1}")
        list(orders.find({"state": {"$regex": "x"}}))
        expect(page.locator("#notes")).to_contain_text("unanchored")
        look("advice")
        page.get_by_role("button", name="Build it").click()
        expect(page.locator("#comparisons .after td").nth(1)).to_have_text("5")
        look("after")

        page.get_by_role("link", name="Indexes", exact=True).click()
        page.locator("#to-drop").get_by_role("button", name="Hide user_1 on").click()
        expect(page.locator("#to-drop").get_by_role("button", name="Drop user_1 on")).to_be_visible()
        look("indexes")
        page.once("dialog", lambda dialog: dialog.accept())
        page.locator("#to-drop").get_by_role("button", name="Drop user_1 on").click()
        expect(page.get_by_text("is dropped")).to_be_visible()
        assert "user_1" not in orders.index_information()
        page.get_by_role("button", name="Create an index").click()
        page.get_by_text("Partial, TTL, text and other options").click()
        look("new")
