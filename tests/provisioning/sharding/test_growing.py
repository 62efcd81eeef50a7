"""Adding a shard, when it goes wrong and while the FCV is held."""

import signal

import pytest

from tests.support.clusters import SMALL, Cluster
from tests.support.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.slow]
WITH_HIDDEN = SMALL | {
    "slug": "cluster-with-hidden",
    "name": "Cluster with hidden members",
    "shards": 1,
    "members": [{}, {"hidden": True, "priority": 0, "votes": 0}],
}


def test_a_shard_that_could_not_join_is_finished_later_and_goes_back_with_the_others(stack):
    assert stack.api.post("plans/", json=WITH_HIDDEN).status_code == 201
    with Cluster.create(stack, plan=WITH_HIDDEN["slug"]) as cluster:
        cluster.do("change-version", version="8.0.23")
        routers = [router.process for router in cluster.part("routers")]
        adding = cluster.post("shards")
        until(lambda: "shard1" in cluster.parts.values())
        try:
            for router in routers:
                router.send(signal.SIGSTOP)
            assert "Add a shard again" in stack.wait(adding, timeout=300)["reason"]
        finally:
            for router in routers:
                router.send(signal.SIGCONT)
        cluster.forget_servers()
        assert cluster.post("change-version", version="7.0.34").json()["code"] == "shard_unfinished"

        cluster.do("restart")
        assert cluster.do("shards")["reason"] == "The cluster has 2 shards."
        with cluster.writer() as writer:
            cluster.do("change-version", version="7.0.34")
        assert (writer.lost, set(cluster.versions), cluster.fcvs) == ([], {"7.0.34"}, {"7.0"})
        assert min(cluster.documents_by_shard(writer.name).values()) > 0
