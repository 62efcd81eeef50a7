"""Plans as data, and what they and a team's limit allow: the API and the pages."""

from dataclasses import asdict

import pytest
from django.urls import reverse

from controlplane.accounts.models import Event
from provisioning.models import Database, Deployment, Plan, Version
from tests.support.rows.databases import make_database, make_host
from tests.support.rows.pages import words

NEW = {
    "slug": "xl",
    "name": "XL",
    "topology": "replica_set",
    "memory_mb": 8192,
    "storage_gb": 100,
    "price": 900,
}
FORM = {
    "slug": " “XL” ",
    "name": " X  L ",
    "topology": "replica_set",
    "members": '[{}, {}, {"arbiterOnly": true}]',
    "sandboxes": 0,
    "memory_mb": "8 GB",
    "cpu_weight": 400,
    "io_mb_per_second": 0,
    "storage_gb": 100,
    "price": "$1,200.50",
    "price_per_extra_gb": " 15 ",
    "channels": ["stable"],
}


@pytest.fixture
def api(api_as, operator):
    make_host()
    return api_as(operator)


def edit(api, slug="production", /, **fields):
    return api.patch(f"/api/v1/plans/{slug}/", fields)


def create(api, name="shop", plan="production", **fields):
    return api.post("/api/v1/databases/", {"name": name, "plan": plan} | fields)


def test_the_shipped_plans_have_their_prices_and_sizes(api_as, viewer):
    plans = {plan["slug"]: plan for plan in api_as(viewer).get("/api/v1/plans/").json()["results"]}
    terms = ("price", "storage_gb", "price_per_extra_gb", "memory_mb")
    assert [plans["production"][name] for name in terms] == ["100.00", 4, "25.00", 2048]
    assert [plans["large"][name] for name in terms] == ["500.00", 25, "20.00", 5120]
    assert plans["sandbox"]["price"] == "0.00"


def test_only_operators_edit_plans(api_as, browse_as, owner):
    api, browser = api_as(owner), browse_as(owner)
    answers = [api.post("/api/v1/plans/", NEW), edit(api, price=1), api.delete("/api/v1/plans/large/")]
    answers += [browser.get("/plans/"), browser.post("/plans/new/", FORM)]
    answers += [browser.post(f"/plans/large/{verb}/", FORM) for verb in ("edit", "delete")]
    assert [answer.status_code for answer in answers] == [403] * 7


def test_a_new_plan_gives_its_layout_and_size_and_stays_once_it_is_used(api, operator):
    assert api.post("/api/v1/plans/", NEW | {"members": [{}] * 5, "cpu_weight": 400}).status_code == 201
    assert api.post("/api/v1/plans/", NEW).json()["code"] == "plan_exists"
    deployment = Deployment.objects.get(pk=create(api, plan=" XL ").json()["deployment"])
    assert (deployment.members.count(), deployment.memory_mb, deployment.cpu_weight) == (5, 8192, 400)
    assert api.delete("/api/v1/plans/xl/").json()["code"] == "plan_in_use"
    assert api.delete("/api/v1/plans/production/").json()["code"] == "plan_in_use"
    assert api.delete("/api/v1/plans/large/").status_code == 204
    told = Event.objects.filter(kind__startswith="plan.", actor=operator).order_by("pk")
    assert [event.kind for event in told] == ["plan.added", "plan.deleted"]


@pytest.mark.parametrize(
    "fields",
    [
        {"memory_mb": 256},
        {"cpu_weight": 0},
        {"io_mb_per_second": 10**30},
        {"storage_gb": "nan"},
        {"price": -1},
        {"price": "1.005"},
        {"channels": []},
        {"channels": ["withdrawn"]},
        {"members": [{"priority": 0}]},
        {"name": "\u200b"},
        {"slug": "other"},
    ],
    ids=str,
)
def test_a_bad_edit_names_its_field_and_changes_nothing(api, fields):
    before, answer = list(Plan.objects.values()), edit(api, **fields)
    assert (answer.status_code, answer.json()["errors"][0]["attr"]) == (400, *fields)
    assert list(Plan.objects.values()) == before


def test_an_edit_leaves_databases_their_size_and_tells_their_team_of_the_price(
    api, browse_as, operator, team
):
    database = make_database(team)
    Deployment.objects.update(**asdict(database.plan.size))
    assert edit(api, memory_mb=3072, price="120", members=[{}] * 5).status_code == 200
    assert (Deployment.objects.get().memory_mb, database.deployment.members.count()) == (2048, 3)
    assert (
        "memory (MB) from 2048 to 3072; price from $100 to $120"
        in Event.objects.get(team=None, kind="plan.edited").message
    )
    assert "is $120 a month with 4 GB of storage, then $25 per GB. It was $100" in team.events.get().message
    assert "shop of Acme: 2,048 MB" in words(browse_as(operator).get("/plans/production/edit/"), "behind")

    assert edit(api, price="120.00").status_code == 200
    assert Event.objects.filter(kind="plan.edited").count() == 1


def test_edits_that_would_break_databases_are_refused(api):
    for plan in ("single", "sandbox"):
        create(api, plan, plan)
    Database.objects.sandboxes().update(stored_bytes=400 * 2**20)
    answers = [
        edit(api, "single", topology="replica_set"),
        edit(api, "single", sandboxes=5, price_per_extra_gb=0),
    ]
    answers += [edit(api, "sandbox", sandboxes=0), edit(api, "sandbox", storage_gb=0.25)]
    assert [answer.json()["code"] for answer in answers] == ["plan_in_use"] * 4
    assert edit(api, "sandbox", storage_gb=0.4).status_code == 200
    assert edit(api, "large", topology="standalone").json()["members"] == [{}]


def test_the_form_takes_what_people_type_and_saving_it_unchanged_changes_nothing(browse_as, operator):
    browser = browse_as(operator)
    refused = browser.post("/plans/new/", FORM | {"members": '[{"votes": "x"}]', "memory_mb": "lots"})
    assert set(refused.context["form"].errors) == {"members", "memory_mb"}
    assert browser.post("/plans/new/", FORM).status_code == 302
    assert "X L Replica set of 3 8,192 MB 400 No limit 100 GB $1,200.50 $15 stable 0" in words(
        browser.get("/plans/")
    )
    for plan in Plan.objects.all():
        url = reverse("provisioning:edit_plan", args=[plan.slug])
        shown = {field.name: field.value() for field in browser.get(url).context["form"]}
        assert browser.post(url, shown).status_code == 302
    assert not Event.objects.filter(kind="plan.edited").exists()


def test_a_plan_bars_other_channels_but_not_the_way_back(api, team, rows_are_healthy):
    Version.objects.filter(version="8.3.7").update(channel="experimental")
    edit(api, channels=[" Stable "])
    route = f"/api/v1/deployments/{make_database(team).deployment_id}/change-version/"
    for answer in (create(api, version="8.3.7"), api.post(route, {"version": "8.3.7"})):
        assert (answer.status_code, answer.json()["code"]) == (400, "channel_not_allowed")
    assert create(api, plan="large", version="8.3.7").status_code == 202
    Deployment.objects.update(previous_version="8.3.7")
    assert api.post(route, {"version": "8.3.7"}).status_code == 202


@pytest.fixture
def rows_are_healthy(monkeypatch):
    monkeypatch.setattr("provisioning.rolling.services._refuse_what_cannot_work", lambda *_: None)


def test_a_team_stops_at_its_limit_which_only_operators_set(api, api_as, owner, outsider, team):
    own, route = api_as(owner), f"/api/v1/teams/{team.pk}/limit/"
    assert own.put(route, {"database_limit": 500}).status_code == 403
    assert api_as(outsider).put(route, {"database_limit": 500}).status_code == 404
    assert api.put(route, {"database_limit": -1}).json()["code"] == "invalid_limit"
    assert api.put(route, {"database_limit": 2}).status_code == 200
    assert "from 100 to 2" in team.events.get(kind="team.limit_changed").message
    answers = [
        create(own, f"db{n}", plan) for n, plan in enumerate(["single", "sandbox", "sandbox", "single"])
    ]
    assert [answer.status_code for answer in answers] == [202, 202, 409, 409]
    assert "limit of 2 databases" in answers[2].json()["detail"]

    Database.objects.filter(name="db0").update(deleted_at="2026-01-01T00:00Z")
    assert [create(own, name).status_code for name in "ab"] == [202, 409]
    api.put(route, {"database_limit": None})
    assert create(own, "b").status_code == 202


def test_a_sandbox_cannot_be_charged_for_going_past_its_quota(api):
    answer = edit(api, "sandbox", price_per_extra_gb=5)
    assert (answer.status_code, answer.json()["errors"][0]["attr"]) == (400, "price_per_extra_gb")


def test_sandboxes_share_a_replica_set_and_never_a_cluster(api):
    assert api.get("/api/v1/plans/sandbox/").json()["members"] == [{}] * 3
    refused = edit(api, "sandbox", topology="sharded")
    assert (refused.status_code, refused.json()["errors"][0]["attr"]) == (400, "sandboxes")
