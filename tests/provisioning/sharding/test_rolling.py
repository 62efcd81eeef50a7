"""Changes under a writer. The shipped plan has three config servers, two shards of three, and two routers."""

import time

import pytest

from tests.support import history
from tests.support.backups import succeeded
from tests.support.clusters import Cluster, small_plan
from tests.support.databases import timeline
from tests.support.sabotage import FATAL_LINE, sabotaged
from tests.support.stack import Stack

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("whole-cluster")]
# As a drain would. On loopback, the new member is on the same host.
MOVE = """
from provisioning.models import Member
from provisioning.hosts import drains
drains.queue_move(Member.objects.get(address={address!r}))
"""


@pytest.fixture(scope="module")
def cluster(stack):
    with Cluster.create(stack, plan="sharded") as created:
        yield created


def there_and_back(cluster, members):
    """Yields each change's writer and impact, and the stops that the servers logged."""
    upwards = [("config", members), ("shards", 2 * members), ("routers", 2)]
    for version, order in (("8.0.23", upwards), ("7.0.34", upwards[::-1])):
        plan, began = cluster.post("change-version", version=version, dry_run=True).json(), time.time()
        with cluster.writer(every=0.02) as writer:
            operation = cluster.change(version)
        print(timeline(operation), operation["impact"], sep="\n")
        print(f"{len(writer.acknowledged)} writes, gap {writer.longest_gap:.2f} s, errors {writer.errors}")
        assert (operation["state"], writer.lost) == ("succeeded", [])
        assert min(cluster.documents_by_shard(writer.name).values()) > len(writer.acknowledged) / 4

        stops, planned = history.stops(cluster, began), [s for s in plan["steps"] if s["name"] == "restart"]
        assert cluster.stages_stopped(began) == order
        together = [{cluster.parts[stop.address] for stop in pair} for pair in history.overlaps(stops)]
        # While a shard of one member is away, work on the other can wait for it, and is not cut short.
        assert together or members == 1
        assert all(parts == {"shard0", "shard1"} for parts in together)
        for part in set(cluster.parts.values()):
            made = [stop.address for stop in stops if cluster.parts[stop.address] == part]
            assert made == [step["member"] for step in planned if cluster.parts[step["member"]] == part]
        names = [step["name"] for step in operation["steps"] if step["name"] in ("balancer", "restart")]
        assert names == ["balancer", *["restart"] * len(stops), "balancer"]
        assert (set(cluster.versions), cluster.fcvs) == ({version}, {"7.0"})
        assert (cluster.balancer_is_on, cluster.leftovers) == (True, [])
        yield writer, operation["impact"], stops


def test_a_cluster_goes_up_and_back_in_opposite_orders_and_loses_no_write(stack):
    with Cluster.create(stack, plan=small_plan(stack)) as cluster:
        assert [len(impact["members"]) for _, impact, _ in there_and_back(cluster, 1)] == [5, 5]


@pytest.mark.slow
def test_with_the_shipped_plan_and_settings_the_application_meets_no_error():
    with Stack() as stack, Cluster.create(stack, plan="sharded") as cluster:
        for writer, impact, stops in there_and_back(cluster, 3):
            assert (writer.errors, impact["errors"], impact["elections"]) == ([], 0, 3)
            assert "PRIMARY" not in {stop.role for stop in stops}


@pytest.mark.slow
def test_a_bad_binary_in_the_last_shard_rolls_back_in_the_opposite_order(cluster):
    victim, began = next(s for s in cluster.part("shard1") if s.role == "secondary"), time.time()
    with cluster.writer() as writer, sabotaged("8.0.23", [victim], "exits"):
        operation = cluster.change("8.0.23")
    assert (operation["state"], writer.lost, writer.errors) == ("rolled_back", [], []), timeline(operation)
    assert FATAL_LINE.search(operation["reason"])
    assert [stage for stage, _ in cluster.stages_stopped(began)] == ["config", "shards", "config"]
    assert (set(cluster.versions), cluster.balancer_is_on, cluster.leftovers) == ({"7.0.34"}, True, [])


@pytest.mark.slow
def test_a_shards_member_is_resynced_and_its_oplog_resized_under_a_writer(cluster):
    victim, uri = next(s for s in cluster.part("shard1") if s.role == "secondary"), cluster.uri
    with cluster.writer() as writer:
        cluster.do(f"members/{cluster.number_of(victim)}/resync")
        cluster.do("resize-oplog", size_mb=1500)
    assert (writer.lost, writer.errors, victim.role, cluster.uri) == ([], [], "secondary", uri)
    for server in (victim, cluster.primary_of("config")):
        with server.client() as client:
            assert client.local.command("collStats", "oplog.rs")["maxSize"] == 1500 * 2**20


@pytest.mark.slow
@pytest.mark.parametrize("part", ["shard0", "config", "routers"])
def test_a_primary_or_a_router_is_replaced_under_a_writer(cluster, stack, part):
    old, uri = cluster.part(part)[0] if part == "routers" else cluster.primary_of(part), cluster.uri
    before = len(cluster.part(part))
    with cluster.writer() as writer:
        stack.manage("shell", "-v0", "-c", MOVE.format(address=old.address))
        operation = succeeded(stack, cluster.operations[0])
    cluster.forget_servers()
    addresses = [server.address for server in cluster.part(part)]
    assert (operation["kind"], writer.lost, writer.errors) == ("move_member", [], [])
    assert (len(addresses), old.address in addresses, old.process) == (before, False, None)
    assert (cluster.uri != uri) == ("connection string" in operation["reason"]) == (part == "routers")
    assert all(server.ask("ping") for server in cluster.part("routers"))
    assert (cluster.balancer_is_on, cluster.leftovers) == (True, [])
