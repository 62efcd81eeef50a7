import os
from dataclasses import asdict

import pytest
from django.conf import settings as product

from provisioning.drivers import resize as resizing
from provisioning.engine import runner
from provisioning.models import Database, Deployment, FormerPlan, Host, Member, Operation, Plan, Version
from provisioning.resizing import workflows as resizing_workflows
from provisioning.runtime import members
from tests.support.rows.databases import make_database, make_host
from tests.support.rows.pages import hidden_fields, url, words
from tests.support.sizes import sizes_of
from tests.support.writer import Writer


@pytest.mark.real
def test_a_set_grows_and_shrinks_under_a_writer_with_no_restart_and_keeps_its_size(host, stack):
    hosted = host("8.0.23", members=[{}, {}, {"arbiterOnly": True}])
    is_isolated = os.geteuid() == 0
    assert [member["is_isolated"] for member in hosted.deployment["members"]] == [is_isolated] * 3

    def change(plan):
        done = stack.wait(stack.api.post(f"databases/{hosted.id}/change-plan/", json={"plan": plan}))
        assert done["state"] == "succeeded", done["reason"]
        assert stack.api.get(f"databases/{hosted.id}/").json()["plan"] == plan

    processes, term = [server.process for server in hosted.servers], hosted.term
    with Writer(hosted.uri) as writer:
        for plan, cache, limit in (("large", 2048, 10240), ("production", 512, 4096), ("large", 2048, 10240)):
            change(plan)
            assert sizes_of(hosted) == {(cache, limit if is_isolated else None)}
    assert (writer.errors, writer.lost) == ([], [])
    assert ([server.process for server in hosted.servers], hosted.term) == (processes, term)

    hosted.servers[2].kill()
    hosted.await_healthy()
    assert sizes_of(hosted) == {(2048, 10240 if is_isolated else None)}
    assert hosted.deployment["oplog_size_mb"] == 2048


@pytest.fixture
def database(team, monkeypatch, settings):
    """Its members are down, and stay so."""
    settings.MEMBER_DEADLINE_SECONDS = 1
    monkeypatch.setattr(members, "member_user", lambda: None)
    database = make_database(team)
    Deployment.objects.update(**asdict(database.plan.size))
    return Database.objects.get()


@pytest.fixture
def ask(api_as, member, database):
    return lambda plan: api_as(member).post(f"/api/v1/databases/{database.pk}/change-plan/", {"plan": plan})


def carried_out():
    operation = Operation.objects.unfinished().get()
    runner.advance(operation.pk, ["operations", f"host.{product.HOST_ID}"])
    return Operation.objects.get(pk=operation.pk)


def test_members_that_are_down_get_the_size_at_once_and_the_change_does_not_say_succeeded(ask):
    Member.objects.update(restarts=9)
    assert ask(" Large ").status_code == 202
    assert ask("large").json()["code"] == "change_in_progress"
    operation, database = carried_out(), Database.objects.get()
    assert (operation.state, database.plan.slug) == ("failed", "large")
    assert operation.reason.startswith("The plan has changed, but the database is unavailable")
    assert not Member.objects.exclude(restarts=0)
    assert [step.detail for step in operation.steps.filter(name="resize")] == [
        "It is down, and gets the new size when it starts."
    ] * 3
    assert database.deployment.size == database.plan.size
    assert FormerPlan.objects.get().plan.slug == "production"


def test_a_member_that_does_not_shrink_takes_all_back_and_the_plan_stays(ask, monkeypatch, settings):
    Plan.objects.create(
        slug="s", name="S", topology="replica_set", members=[{}] * 3, memory_mb=512, storage_gb=1
    )
    settings.MEMBER_DEADLINE_SECONDS = 1
    stubborn, given = Member.objects.get(number=1).address, {}

    def resize(mongod, launch):
        given[launch.address] = launch.memory_mb
        return "it still uses 600 MB" if (launch.address, launch.memory_mb) == (stubborn, 512) else None

    monkeypatch.setattr(resizing, "resize", resize)
    ask("s")
    operation, database = carried_out(), Database.objects.get()
    assert (operation.state, database.plan.slug) == ("rolled_back", "production")
    assert "it still uses 600 MB. The plan is unchanged." in operation.reason
    assert [database.deployment.memory_mb, *given.values()] == [2048] * 4
    assert not FormerPlan.objects.exists()


@pytest.mark.parametrize(
    ("plan", "code", "way_out"),
    [
        ("production", "already_on_plan", "already"),
        ("single", "plan_not_reachable", "Clone it"),
        ("sandbox", "plan_not_reachable", "Clone it"),
        ("five", "plan_not_reachable", "Add or remove members"),
        ("large", "channel_not_allowed", "another plan"),
        ("huge", "unknown_plan", "Choose from"),
    ],
)
def test_what_cannot_be_done_live_is_refused_with_the_way_out(ask, plan, code, way_out):
    Plan.objects.create(slug="five", topology="replica_set", members=[{}] * 5, memory_mb=1024, storage_gb=1)
    Plan.objects.filter(slug="large").update(channels=["stable"])
    Version.objects.filter(version="7.0.34").update(channel="experimental")
    answer = ask(plan).json()
    assert answer["code"] == code
    assert way_out in answer["detail"]
    assert not Operation.objects.exists()


def test_a_plan_that_cannot_hold_its_collections_is_refused(ask):
    Plan.objects.create(
        slug="s", name="S", topology="replica_set", members=[{}] * 3, memory_mb=512, storage_gb=1
    )
    Member.objects.filter(number=1).update(files=4096)
    assert "has 4,096 collections and indexes, and S allows 4,096" in ask("s").json()["detail"]


def test_a_sandbox_is_cloned_and_a_standalone_converted_instead(api_as, owner):
    make_host()
    api = api_as(owner)
    made = [api.post("/api/v1/databases/", {"name": p, "plan": p}).json() for p in ("sandbox", "single")]
    Deployment.objects.update(state="ready")
    answers = [api.post(f"/api/v1/databases/{m['database']}/change-plan/", {"plan": "large"}) for m in made]
    assert "Clone it" in answers[0].json()["detail"]
    assert "Convert it" in answers[1].json()["detail"]


def test_growth_needs_room_when_it_is_asked_for_and_when_it_starts(ask):
    Host.objects.update(capacity_mb=3 * 5120 - 1)
    assert ask("large").json()["code"] == "no_capacity"
    Host.objects.update(capacity_mb=3 * 5120)
    assert ask("large").status_code == 202
    Host.objects.update(capacity_mb=8192)
    operation = carried_out()
    assert (operation.state, Deployment.objects.get().memory_mb) == ("failed", 2048)
    assert "make room" in operation.reason


def test_a_converted_database_is_charged_as_a_set_and_then_gets_its_size(database):
    for _ in range(2):
        resizing_workflows.follow_conversion(database, Plan.objects.get(slug="large"))
    assert (carried_out().step, Deployment.objects.get().memory_mb) == ("plan_verify", 5120)
    assert FormerPlan.objects.count() == 1


def test_the_admin_tab_offers_what_can_be_reached_and_says_what_is_not_isolated(
    database, browse_as, api_as, member, viewer, outsider
):
    Plan.objects.filter(slug="production").update(memory_mb=1536)
    Member.objects.filter(number=0).update(why_not_isolated="It has no resource limits.")
    browser, action = browse_as(member), url("change_plan", database)
    assert "Not isolated. It has no resource limits." in words(browser.get(url("database", database)))
    tab = browser.get(url("admin", database))
    assert "Production, in its new size 1,536 MB" in words(tab, "plan")
    assert "Single" not in words(tab, "plan")
    assert "Change plan" not in words(browse_as(viewer).get(url("admin", database)), "plan")
    for user, status in ((viewer, 403), (outsider, 404)):
        assert browse_as(user).post(action, {"plan": "large"}).status_code == status
        route = f"/api/v1/databases/{database.pk}/change-plan/"
        assert api_as(user).post(route, {"plan": "large"}).status_code == status

    assert "Clone it" in words(browser.post(action, {"plan": "single"}), "plan")
    form = hidden_fields(tab, action) | {"plan": "production"}
    assert browser.post(action, form).url == browser.post(action, form).url
    assert (carried_out().step, Deployment.objects.get().memory_mb) == ("plan_verify", 1536)
