"""A cluster as rows alone: what is refused, charged, drained and alerted on."""

from datetime import UTC, datetime

import pytest
from django.utils import timezone

from alerts.models import Alert
from provisioning.engine import runner
from provisioning.hosts import drains, edits, reports
from provisioning.models import Deployment, Host, Member, Operation
from provisioning.users import connection_strings
from tests.support.alerts.scene import DOWN
from tests.support.rows.clusters import make_cluster
from tests.support.rows.databases import make_database, make_host, make_operation, make_underway
from tests.support.rows.hosts import fall_silent, make_agent
from tests.support.rows.pages import words


@pytest.fixture
def big(owner, team):
    make_host()
    return make_cluster(owner, team)


def test_the_connection_string_names_the_routers_alone(big):
    routers = ",".join(big.deployment.addresses("routers"))
    assert big.deployment.parts == ["config", "shard0", "shard1", "routers"]
    assert connection_strings.connection_uri(big).endswith(
        f"@{routers}/big?authSource=big&retryWrites=true&w=majority&heartbeatFrequencyMS=2000"
    )


@pytest.mark.parametrize(
    ("method", "route", "body", "said"),
    [
        ("post", "deployments/{dep}/step-down/", {}, "a primary in each shard"),
        ("post", "deployments/{dep}/rehearse/", {"version": "8.0"}, "Clone it"),
        ("post", "deployments/{dep}/convert/", {}, "adding a shard"),
        ("post", "deployments/{dep}/members/", {}, "adding a shard"),
        ("delete", "deployments/{dep}/members/4/", None, "number of members"),
        ("patch", "deployments/{dep}/members/4/", {"hidden": True, "secondaryDelaySecs": 60}, "no delayed"),
        ("post", "deployments/{dep}/members/10/resync/", {}, "keeps its routers"),
        ("post", "databases/{db}/change-plan/", {"plan": "large"}, "cannot be resized"),
        ("put", "databases/{db}/autoscaling/", {"enabled": True}, "cannot be resized"),
        ("get", "databases/{db}/options/", None, "no server options"),
        ("put", "databases/{db}/profiler/", {"enabled": True}, "no profiler"),
        ("get", "databases/{db}/index-advice/", None, "with mongosh"),
        ("get", "databases/{db}/indexes/", None, "with mongosh"),
        ("post", "databases/{db}/indexes/", {"collection": "c", "keys": "{a: 1}"}, "with mongosh"),
        ("get", "databases/{db}/running-operations/", None, "$currentOp"),
    ],
)
def test_what_is_not_offered_is_refused_in_plain_words(big, api_as, owner, method, route, body, said):
    url = "/api/v1/" + route.format(db=big.pk, dep=big.deployment_id)
    response = getattr(api_as(owner), method)(url, body)
    assert response.status_code in (400, 409), response.content
    assert "A sharded cluster" in response.json()["detail"]
    assert said in response.json()["detail"]
    assert not Operation.objects.unfinished().exists()


def test_only_a_cluster_has_shards_and_only_a_member_changes_them(big, team, api_as, owner, viewer):
    plain = make_database(team).deployment_id
    asks = {"shards": {}, "balancer": {"enabled": False}}
    asks["shard-collection"] = {"collection": "c", "key": ["a"], "strategy": "hash"}
    for action, body in asks.items():
        assert (
            api_as(owner).post(f"/api/v1/deployments/{plain}/{action}/", body).json()["code"] == "not_sharded"
        )
        assert (
            api_as(viewer).post(f"/api/v1/deployments/{big.deployment_id}/{action}/", body).status_code == 403
        )
    route = f"/api/v1/deployments/{big.deployment_id}/"
    assert api_as(viewer).get(f"{route}distribution/").json()["code"] == "unreachable"
    assert [api_as(owner).post(f"{route}shards/", {}).status_code for _ in range(2)] == [202, 409]


def test_a_shard_for_which_no_host_has_room_is_refused_at_once(big, api_as, owner):
    Host.objects.update(capacity_mb=13 * 1024)
    response = api_as(owner).post(f"/api/v1/deployments/{big.deployment_id}/shards/", {})
    assert (response.status_code, response.json()["code"]) == (409, "no_capacity")


def test_a_shard_that_was_left_unfinished_stops_a_change_and_needs_no_further_room(big, api_as, owner):
    route = f"/api/v1/deployments/{big.deployment_id}/"
    Deployment.objects.update(joining_shard="shard1")
    refused = api_as(owner).post(f"{route}change-version/", {"version": "8.0"}).json()
    assert refused["detail"] == "Adding shard1 did not finish. Add a shard again to finish it."
    Host.objects.update(capacity_mb=13 * 1024)
    assert api_as(owner).post(f"{route}shards/", {}).status_code == 202
    assert Deployment.objects.get().unfinished_shard == "shard1"
    Operation.objects.unfinished().update(state="running")
    assert Deployment.objects.get().unfinished_shard == ""


def run_to_its_end(operation):
    """With shard1 on a host that is written off."""
    dead = make_agent(1, written_off_at=timezone.now())
    operation.deployment.members.filter(part="shard1").update(host=dead)
    runner.advance(operation.pk, ["operations", make_host().queue])
    operation.refresh_from_db()
    return operation.reason


def test_a_shard_whose_host_is_written_off_before_it_has_formed_is_removed(big):
    Deployment.objects.update(joining_shard="shard1")
    memory = {"shard": "shard1", "parts": ["shard1"]}
    operation = make_underway(big, "add_shard", "host_lost", memory, due_at=timezone.now())
    assert run_to_its_end(operation).endswith("decommissioned or removed. The cluster is as it was.")
    assert big.deployment.shards == ["shard0"]


def test_the_next_attempt_removes_a_shard_that_could_not_be_removed_and_starts_afresh(big, settings):
    settings.MEMBER_DEADLINE_SECONDS = 0
    Deployment.objects.update(joining_shard="shard1")
    operation = make_operation(big, "add_shard", "shard_seat", due_at=timezone.now())
    assert "does not answer (the config servers)" in run_to_its_end(operation)
    assert (operation.step, big.deployment.shards) == ("shard_seat", ["shard0"])
    assert Deployment.objects.get().joining_shard == ""


@pytest.mark.parametrize(
    "fields",
    [
        {"shards": 0},
        {"shards": 17},
        {"members": [{}, {}, {"arbiterOnly": True}]},
        {"topology": "replica_set", "shards": 2},
    ],
)
def test_a_plan_whose_cluster_could_not_run_is_refused(api_as, operator, fields):
    plan = {"slug": "x", "name": "X", "topology": "sharded", "memory_mb": 1024, "storage_gb": 4, "price": "1"}
    assert api_as(operator).post("/api/v1/plans/", plan | fields).json()["code"] == "invalid_layout"


@pytest.mark.parametrize(
    ("page", "said"),
    [
        ("shards/", "The cluster did not answer"),
        ("backups/", "the same moment on every shard"),
        ("backups/", "The restorable period starts with the next backup"),
        ("admin/", "the config servers, each shard, then the routers"),
        ("members/", "adding a shard"),
        ("indexes/", "A sharded cluster has no index report"),
        ("activity/", "A sharded cluster does not show"),
    ],
)
def test_pages_say_what_is_different(big, browse_as, owner, page, said):
    assert said in words(browse_as(owner).get(f"/databases/{big.pk}/{page}"))


def test_an_added_shard_is_charged_from_when_it_joined(time_machine, owner, team, api_as):
    time_machine.move_to(datetime(2027, 6, 1, tzinfo=UTC), tick=False)
    make_host()
    big = make_cluster(owner, team)
    time_machine.move_to(datetime(2027, 6, 11, tzinfo=UTC), tick=False)
    for state in ("succeeded", "failed"):
        make_operation(big, "add_shard", state=state, finished_at=timezone.now())
    time_machine.move_to(datetime(2027, 6, 21, tzinfo=UTC), tick=False)
    usage = api_as(owner).get(f"/api/v1/teams/{team.pk}/usage/").json()
    assert (usage["cost"], usage["expected_cost"]) == ("250.00", "400.00")


def test_each_set_is_spread_over_the_hosts_and_a_router_moves_only_off_a_dead_one(owner, team, operator):
    agents = [make_agent(number) for number in (1, 2, 3)]
    big = make_cluster(owner, team)
    hosts = [
        set(big.deployment.members.filter(part=part).values_list("host")) for part in big.deployment.parts
    ]
    assert list(map(len, hosts)) == [3, 3, 3, 2]

    host = edits.drain(operator, next(h for h in agents if h.members.filter(part="routers").exists()))
    residents = reports.residents(host, list(reports.members_of(host)))
    assert [resident.member.part for resident in residents if resident.drain_state == "staying"] == [
        "routers"
    ]
    drains.advance()
    move = Operation.objects.unfinished().get()
    assert move.params["part"] == host.members.get(number=move.params["number"]).part != "routers"

    move.delete()
    host.members.exclude(part="routers").delete()
    drains.advance()
    assert not Operation.objects.unfinished().exists()
    edits.write_off(operator, fall_silent(host))
    drains.advance()
    assert Operation.objects.unfinished().get().params["part"] == "routers"


@pytest.mark.parametrize(
    ("lost", "subjects"),
    [
        ((3,), set()),
        ((6, 7), {"shard1"}),
        ((0, 1, 3, 4), {"config", "shard0"}),
        ((9,), set()),
        ((9, 10), {"routers"}),
    ],
)
def test_each_part_that_cannot_serve_has_an_alert_of_its_own(scene, lost, subjects):
    deployment = scene.add_database("big", layout=[{}] * 11, topology="sharded").deployment
    for member in deployment.members.all():
        Member.objects.filter(pk=member.pk).update(
            part=["config", "shard0", "shard1", "routers"][member.number // 3]
        )
        role = "router" if member.number > 8 else "secondary" if member.number % 3 else "primary"
        scene.set(member, **DOWN if member.number in lost else {"role": role})
    if lost == (3,):
        scene.set(deployment.members.get(number=4), role="primary")
    scene.run(60)
    assert set(Alert.objects.open().filter(kind="no_primary").values_list("subject", flat=True)) == subjects
    assert Alert.objects.open().filter(kind="member_down").count() == len(lost)
