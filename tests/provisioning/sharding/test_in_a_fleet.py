import pytest

from tests.fixtures.stack import BRISK
from tests.support.backups import data_of, succeeded
from tests.support.clusters import Cluster, small_plan
from tests.support.databases import Hosted
from tests.support.sabotage import sabotaged
from tests.support.stack import Stack
from tests.support.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.slow]


def test_a_cluster_is_copied_in_changed_by_a_campaign_and_unharmed_by_a_shard_that_cannot_start():
    with Stack(BRISK | {"CHANGEOVER_COPY_ALLOWED_NETWORKS": "127.0.0.1/32"}) as stack:
        plan = small_plan(stack)
        with Hosted.create(stack, plan="single") as source, data_of(source) as data:
            data.orders.insert_many({"n": n} for n in range(100))
            body = {"name": "shop", "plan": plan, "version": "7.0", "uri": source.uri}
            copied = succeeded(stack, stack.api.post("databases/copy-in/", json=body))
        cluster = Cluster(stack, copied["database"], copied["deployment"])

        order = {"version": "8.0", "emergency": True, "canary_seconds": 2}
        started = stack.api.post("campaigns/", json=order)
        assert started.status_code == 201, started.text
        route = f"campaigns/{started.json()['id']}/"
        until(lambda: stack.api.get(route).json()["finished_at"], timeout=300, interval=1)
        assert (stack.api.get(route).json()["state"], set(cluster.versions)) == ("succeeded", {"8.0.23"})

        before = cluster.parts
        with sabotaged("8.0.23", cluster.servers, "exits"):
            (stack.home / "programs" / "sabotaged-8.0.23" / "bin" / "mongos").unlink()
            reason = cluster.run("shards")["reason"]
        assert reason.endswith("has no mongos, which a sharded cluster needs. The cluster is as it was.")
        assert (cluster.parts, sum(cluster.documents_by_shard("orders").values())) == (before, 100)
