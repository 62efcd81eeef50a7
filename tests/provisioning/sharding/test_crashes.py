"""The control plane fails, or is stopped, while it works on a cluster."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from pymongo.errors import OperationFailure

from tests.fixtures.stack import BRISK
from tests.support.backups import data_of, made_by
from tests.support.clusters import Cluster, small_plan
from tests.support.crashes import killed_at
from tests.support.rolls import start_change
from tests.support.sabotage import sabotaged
from tests.support.stack import Stack
from tests.support.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.slow]


def test_a_worker_killed_at_every_step_creates_grows_and_rolls_back_from_a_bad_router(crashing):
    with (
        killed_at(crashing, ["after"]) as steps,
        Cluster.create(crashing, plan=small_plan(crashing)) as cluster,
    ):
        cluster.do("shards")
        began = time.time()
        with cluster.writer() as writer, sabotaged("8.0.23", cluster.part("routers")[1:], "exits"):
            change = start_change(cluster)
            change.until_restart(1)
            assert not cluster.balancer_is_on
            operation = change.end()
        assert (operation["state"], writer.lost, set(cluster.versions)) == ("rolled_back", [], {"7.0.34"})
        sets = [("config", 1), ("shards", 3)]
        assert cluster.stages_stopped(began) == [*sets, ("routers", 3), *sets[::-1]]
        assert (cluster.balancer_is_on, len(cluster.distribution["shards"])) == (True, 3)
    assert {"cluster_next_part", "cluster_join", "shard_seat", "roll_decide", "roll_end"} <= steps


def write_until_refused(collection):
    acknowledged = 0
    with suppress(OperationFailure):
        while True:
            collection.insert_one({})
            acknowledged += 1
            time.sleep(0.02)
    return acknowledged


def test_a_cluster_outlasts_down_gets_its_balancer_back_late_and_keeps_every_write_in_its_last_backup():
    env = BRISK | {"CHANGEOVER_LAST_BACKUP_DAYS": 7, "CHANGEOVER_MEMBER_DEADLINE_SECONDS": 30}
    with Stack(env) as stack, Cluster.create(stack, plan=small_plan(stack)) as cluster:
        cluster.shard("orders")
        assert "killing it" not in stack.down()
        stack.start()
        until(lambda: {m["role"] for m in cluster.deployment["members"]} == {"primary", "router"}, 120)

        config = cluster.part("config")
        with sabotaged("8.0.23", config, "exits"), sabotaged("7.0.34", config, "exits"):
            reason = cluster.change("8.0.23")["reason"]
        assert "The rollback could not finish" in reason
        assert "The balancer is still stopped" in reason
        cluster.primary_of("config")
        until(lambda: cluster.balancer_is_on, interval=1)

        with data_of(cluster) as data, ThreadPoolExecutor() as pool:
            writing = pool.submit(write_until_refused, data.orders)
            assert cluster.delete()["state"] == "succeeded"
        [backup] = stack.api.get("backups/", params={"database": cluster.id}).json()["results"]
        with made_by(cluster, "restore", backup=backup["id"], plan="single") as made, data_of(made) as data:
            assert data.orders.count_documents({}) == writing.result() > 0
