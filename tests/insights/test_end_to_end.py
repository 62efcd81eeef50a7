"""Through a real `changeover up`: beat, the sampling worker and the web."""

import pymongo
import pytest

from tests.support.databases import Hosted
from tests.support.monitoring import values_of
from tests.support.plain_set import PlainSet
from tests.support.programs import shared_mongod
from tests.support.waiting import until

pytestmark = pytest.mark.real


def charts_once(stack, database, condition):
    def met():
        shown = stack.api.get(f"databases/{database}/charts/", params={"statistic": "peak"}).json()
        return condition(shown) and shown

    return until(met, timeout=120, interval=0.5)


def highest(shown, chart, label):
    return max(filter(None, values_of(shown, chart).get(label, [])), default=0)


@pytest.mark.slow
def test_a_version_change_shows_on_the_charts_with_its_election(stack):
    with Hosted.create(stack, "7.0.34") as shop:
        with pymongo.MongoClient(shop.uri, timeoutMS=60_000) as client:
            orders = client.get_database().orders

            def is_charted(shown):
                orders.insert_one({})
                return highest(shown, "operations", "Inserts") and highest(shown, "sizes", "Indexes")

            charts_once(stack, shop.id, is_charted)
        change = shop.change("8.0.23")
        assert change["state"] == "succeeded"
        elected = f"{shop.primary.address} was elected primary."
        shown = charts_once(stack, shop.id, lambda shown: shown["marks"][0]["label"] == elected)

    assert (shown["marks"][-1]["kind"], shown["marks"][-1]["operation"]) == ("version_change", change["id"])
    assert len(values_of(shown, "connections")) == 3
    assert [growth["of"] for growth in shown["growth"]] == ["plan", "disk"]


def test_a_watched_server_is_sampled_and_left_alone(stack):
    with PlainSet(shared_mongod("8.0.23"), [{}], auth=True) as servers:
        watched = stack.api.post("deployments/watch/", json={"name": "legacy", "uri": servers.uri()}).json()
        charts_once(stack, watched["database"], lambda shown: highest(shown, "operations", "Commands"))
        assert f'member="{servers.members[0].address}"}} 1.0' in stack.api.get("metrics/").text

        refused = stack.api.post(f"deployments/{watched['id']}/change-version/", json={"version": "8.3.7"})
        assert refused.status_code == 409
        assert stack.wait(stack.api.delete(f"databases/{watched['database']}/"))["state"] == "succeeded"
        assert servers.client().list_database_names() == ["admin", "config", "local"]
    assert "w/rd" not in stack.log
    assert "w%2Frd" not in stack.log


@pytest.mark.slow
def test_sampling_goes_on_after_its_worker_is_killed(stack):
    with Hosted.create(stack, "8.0.23", "single") as shop:
        charts_once(stack, shop.id, lambda shown: shown["charts"])
        stack.kill_worker("sampling")
        last = shop.deployment["members"][0]["seen_at"]
        until(lambda: shop.deployment["members"][0]["seen_at"] > last, timeout=120)
