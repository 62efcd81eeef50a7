import time
from dataclasses import asdict
from datetime import timedelta

import pymongo
import pytest
from django.utils import timezone

from fleet.autoscaling.reconcile import reconcile_all
from provisioning.models import Database, Deployment, Host, Member, Operation, Plan
from tests.support.databases import Hosted
from tests.support.loads import BUSY, IDLE, THRASHING
from tests.support.past_samples import live_through
from tests.support.rows.databases import make_database, make_operation
from tests.support.rows.pages import url, words
from tests.support.waiting import until

ON = {"enabled": True, "smallest": "production", "largest": "large"}
BRISK = {"grow_after_minutes": 2, "shrink_after_minutes": 3, "cool_down_minutes": 5}


@pytest.fixture
def database(team):
    database = make_database(team)
    Deployment.objects.update(**asdict(database.plan.size))
    return database


@pytest.fixture
def put(api_as, member, database):
    route = "/api/v1/databases/{}/autoscaling/"
    return lambda of=database, **fields: api_as(member).put(route.format(of.pk), ON | BRISK | fields)


@pytest.fixture
def live(time_machine):
    """Minutes go by with that load. Returns the plans that have been asked for."""
    time_machine.move_to(timezone.now(), tick=False)

    def minutes(number, load):
        for _ in range(number):
            time_machine.shift(timedelta(minutes=1))
            for member in Member.objects.all() if load else []:
                live_through(member, [int(time.time()) - 5], **asdict(load))
            reconcile_all()
        changes = Operation.objects.filter(kind="change_plan").order_by("created_at")
        return [change.params["plan"] for change in changes]

    return minutes


def finish(plan):
    chosen = Plan.objects.get(slug=plan)
    Operation.objects.unfinished().update(state="succeeded", finished_at=timezone.now())
    Database.objects.update(plan=chosen)
    Deployment.objects.update(**asdict(chosen.size))


def test_sustained_pressure_grows_it_and_after_the_cool_down_ease_shrinks_it(put, live, team):
    assert live(3, THRASHING) == []
    put()
    assert live(2, THRASHING) + live(1, BUSY) + live(2, THRASHING) + live(1, None) + live(2, THRASHING) == []
    assert live(2, THRASHING) == ["large"]
    event = team.events.get(kind="autoscaling.resized")
    assert "For 2 min, a member of shop has read more than its whole cache" in event.message
    assert (event.actor, event.operation_id) == (None, Operation.objects.get().pk)
    finish("large")
    assert live(4, IDLE) == ["large"]
    assert live(1, IDLE) == ["large", "production"]


@pytest.mark.parametrize("cause", ["already on the largest plan", "make room"])
def test_what_holds_it_back_is_told_once(put, live, team, browse_as, viewer, database, cause):
    put()
    if cause == "make room":
        Host.objects.update(capacity_mb=3072)
    else:
        finish("large")
    assert live(5, THRASHING) == []
    assert cause in team.events.get(kind="autoscaling.held_back").message
    assert cause in words(browse_as(viewer).get(url("admin", database)), "autoscaling")


def test_the_strain_of_an_operation_does_not_count(put, live, database):
    put()
    make_operation(database, "resync_member", state="running")
    assert live(4, THRASHING) == []
    finish("production")
    assert (live(2, THRASHING), live(1, THRASHING)) == ([], ["large"])


def test_a_look_takes_one_query_for_nobody_and_few_for_many(put, live, team, django_assert_num_queries):
    with django_assert_num_queries(1):
        reconcile_all()
    for name in "abc":
        put(make_database(team, name))
    Deployment.objects.update(memory_mb=1024)
    live(1, BUSY)
    with django_assert_num_queries(6):
        reconcile_all()


@pytest.mark.parametrize(
    "fields",
    [{"largest": "production"}, {"largest": "single"}, {"smallest": "tiny"}, {"cool_down_minutes": 0}],
    ids=str,
)
def test_bounds_that_cannot_work_name_their_field(put, fields):
    answer = put(**fields)
    assert (answer.status_code, answer.json()["errors"][0]["attr"]) == (400, *fields)


def test_members_set_it_on_the_admin_tab_and_viewers_read_it(
    database, browse_as, api_as, member, viewer, outsider
):
    action, route = f"{url('admin', database)}autoscaling/", f"/api/v1/databases/{database.pk}/autoscaling/"
    for user, status in ((viewer, 403), (outsider, 404)):
        assert browse_as(user).post(action, ON | BRISK).status_code == status
        assert api_as(user).put(route, ON).status_code == status
    assert api_as(viewer).get(route).json()["enabled"] is False
    refused = browse_as(member).post(action, ON | BRISK | {"largest": "production"})
    assert "must have more memory" in words(refused, "autoscaling")
    for _ in range(2):
        assert browse_as(member).post(action, ON | BRISK).status_code == 302
    assert api_as(viewer).get(route).json().items() >= (ON | BRISK).items()
    assert "up to $500 a month" in member.memberships.get().team.events.get(kind="autoscaling.set").message
    assert api_as(member).put(route, {"enabled": False}).json()["largest"] == "large"


@pytest.mark.real
@pytest.mark.slow
def test_a_server_that_keeps_reading_more_than_its_cache_is_grown_as_it_runs(stack):
    roomy = {"slug": "roomy", "name": "Roomy", "topology": "standalone", "memory_mb": 3072, "storage_gb": 9}
    assert stack.api.post("plans/", json=roomy | {"price": 90}).status_code == 201
    with Hosted.create(stack, "8.0.23", "single") as hosted, pymongo.MongoClient(hosted.uri) as client:
        things, process = client.get_default_database().things, hosted.servers[0].process
        for _ in range(40):
            things.insert_many([{"text": "x" * 10_000} for _ in range(1000)])
        bounds = {"enabled": True, "smallest": "single", "largest": "roomy", "grow_after_minutes": 1}
        assert stack.api.put(f"databases/{hosted.id}/autoscaling/", json=bounds).status_code == 200

        def has_grown():
            assert things.count_documents({"text": "y"}) == 0
            return stack.api.get(f"databases/{hosted.id}/").json()["plan"] == "roomy"

        until(has_grown, timeout=330, interval=8)
        cache = hosted.servers[0].ask("serverStatus")["wiredTiger"]["cache"]["maximum bytes configured"]
        assert (cache, hosted.servers[0].process) == (2**30, process)
