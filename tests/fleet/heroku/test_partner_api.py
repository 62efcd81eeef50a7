"""The calls that Heroku makes."""

import json
from itertools import permutations

import pytest

from controlplane.accounts.models import Team
from fleet.models import HerokuResource
from provisioning.membership import services as membership
from provisioning.models import Database, Host, Operation
from tests.support.add_ons import database_of, end_operations, resource_of, uri_of
from tests.support.heroku import basic
from tests.support.rows.databases import make_database

pytestmark = pytest.mark.usefixtures("wait")


def kinds(add_on):
    return list(database_of(add_on).operations.order_by("kind").values_list("kind", flat=True))


@pytest.mark.parametrize("plan", ["sandbox", "single", "production", "sharded"])
def test_a_provision_is_accepted_at_once_and_completed_when_the_database_is_ready(
    add_ons, heroku, wait, plan
):
    add_on = heroku.add(plan, a_later_field={"of": "Heroku's"})
    response = add_ons.provision(add_on)
    assert (response.status_code, response.json()["id"], heroku.calls) == (202, add_on.id, [])
    wait()
    wait(3600)
    assert (heroku.calls, add_on.state) == (["token"], "provisioning")
    add_ons.finish_creating(add_on)
    wait()
    assert (add_on.state, add_on.pushes) == ("provisioned", [uri_of(add_on)])
    assert (database_of(add_on).name, database_of(add_on).plan.slug) == (add_on.name, plan)


def test_a_repeated_provision_gets_the_same_answer_and_makes_nothing(add_ons, heroku, wait):
    add_on = heroku.add()
    answers = [add_ons.provision(add_on), add_ons.provision(add_on)]
    add_ons.finish_creating(add_on)
    wait()
    calls = list(heroku.calls)
    answers.append(add_ons.provision(add_on))
    wait(60)
    assert len({(answer.status_code, answer.content) for answer in answers}) == 1
    assert (Team.objects.count(), kinds(add_on), heroku.calls) == (1, ["create"], calls)


@pytest.mark.parametrize("plan", ["sandbox", "single"])
def test_an_order_that_no_dyno_could_reach_is_refused(add_ons, heroku, settings, plan):
    # No worker runs, so nothing calls it.
    settings.HEROKU_API_URL = "https://heroku.invalid"
    add_on = heroku.add(plan)
    response = add_ons.provision(add_on)
    assert (response.status_code, response.json()["id"]) == (422, "no_address")
    assert (Database.objects.count(), HerokuResource.objects.count()) == (0, 0)
    Host.objects.update(address="db.invalid")
    assert add_ons.provision(add_on).status_code == 202


def test_two_add_ons_of_one_name_share_nothing(add_ons):
    first, second = (add_ons.provisioned("sandbox", name="shop") for _ in range(2))
    assert database_of(first).team != database_of(second).team
    assert first.uri == uri_of(first) != uri_of(second) == second.uri


@pytest.mark.parametrize("typed", ["7.0", " v7.0.34 ", 7.0])
def test_a_version_is_chosen_by_an_option(add_ons, typed):
    add_on = add_ons.ordered(" Single ", options={"version": typed, "other": "x"})
    assert (database_of(add_on).deployment.version, resource_of(add_on).plan) == ("7.0.34", "single")


def test_a_bad_provision_is_refused_with_its_cause_and_leaves_nothing(add_ons, heroku):
    order = heroku.add().order
    causes = {
        "Choose from single": order | {"plan": "gold"},
        "no plan": order | {"plan": 5},
        "8.0.23": order | {"options": {"version": "8.0.99"}},
        "True": order | {"options": {"version": True}},
        "not a UUID": order | {"uuid": "17"},
        "no uuid": order | {"uuid": None},
        "no oauth_grant.code": order | {"oauth_grant": None},
        "JSON object": "{",
        "a JSON object": "[" * 100_000,
        "1 MB": order | {"padding": "x" * 2**20},
    }
    for cause, body in causes.items():
        response = add_ons.send("post", body=body)
        assert response.status_code == 422
        assert cause in response.json()["message"]
    Host.objects.update(capacity_mb=1)
    assert add_ons.send("post", body=order).status_code == 422
    assert [model.objects.count() for model in (HerokuResource, Team, Database)] == [0, 0, 0]


@pytest.mark.parametrize("name", [None, "x" * 500, "<b>\x00\ud800\n"])
def test_any_name_will_do(add_ons, heroku, name):
    assert add_ons.send("post", body=json.dumps(heroku.add(name=name).order)).status_code == 202
    assert Database.objects.get().name.isprintable()


def test_only_the_manifests_id_and_password_are_let_in(add_ons, heroku):
    add_on, other = add_ons.provisioned(), heroku.add()
    calls = [
        ("post", "", other.order),
        ("put", f"/{add_on.id}", {"plan": "large"}),
        ("delete", f"/{add_on.id}", ""),
    ]
    for wrong in (
        "",
        "Basic",
        "Basic é",
        basic(password=""),
        basic("other"),
        basic().replace("Basic", "Bearer"),
    ):
        assert [add_ons.send(*call, wrong).status_code for call in calls] == [401] * 3
    assert add_ons.send("get").status_code == 405
    assert Operation.objects.count() == 1


def test_a_fault_of_changeover_is_a_503_in_json_and_the_repeat_works(add_ons, heroku, monkeypatch):
    add_on = heroku.add()
    with monkeypatch.context() as broken:
        broken.setattr("fleet.heroku.resources.record_event", None)
        response = add_ons.provision(add_on)
    assert (response.status_code, response.json()["id"], Database.objects.count()) == (503, "unavailable", 0)
    assert add_ons.provision(add_on).status_code == 202


def test_a_deprovision_that_has_to_wait_is_a_503_and_the_repeat_works(add_ons):
    add_on = add_ons.provisioned()
    Host.objects.update(awaits_inventory=True)
    response = add_ons.deprovision(add_on)
    assert (response.status_code, response.json()["id"]) == (503, "awaiting_inventory")
    Host.objects.update(awaits_inventory=False)
    assert add_ons.deprovision(add_on).status_code == 204
    assert database_of(add_on).state == "deleting"


@pytest.mark.parametrize("calls", [*permutations(["provision", "change_plan", "deprovision"])], ids="-".join)
def test_calls_in_any_order_and_each_twice_leave_no_database_running(add_ons, heroku, wait, calls):
    add_on, done = heroku.add(), set()
    for call in calls * 2:
        response = getattr(add_ons, call)(add_on, *["large"] * (call == "change_plan"))
        if call == "deprovision":
            expected = 204
        elif "deprovision" in done:
            expected = 410
        else:
            expected = 202 if call == "provision" else 422 if "provision" in done else 404
        assert response.status_code == expected, response.content
        done.add(call)
    wait(60)
    is_made = calls.index("provision") < calls.index("deprovision")
    assert [database.state for database in Database.objects.all()] == ["deleting"] * is_made
    assert list(Operation.objects.unfinished().values_list("kind", flat=True)) == ["delete"] * is_made
    assert heroku.calls == []


def test_a_change_of_plan_resizes_once_however_often_it_is_sent(add_ons):
    add_on = add_ons.provisioned()
    assert add_ons.change_plan(add_on, "production").status_code == 200
    answers = [add_ons.change_plan(add_on, "large") for _ in range(2)]
    assert [(answer.status_code, "being resized" in answer.json()["message"]) for answer in answers] == [
        (200, True)
    ] * 2
    back = add_ons.change_plan(add_on, "production")
    assert (back.status_code, back.json()["id"]) == (422, "change_in_progress")
    assert (kinds(add_on), resource_of(add_on).plan) == (["change_plan", "create"], "large")


def test_a_twin_that_loses_the_race_for_a_conversion_succeeds_too(add_ons, monkeypatch):
    add_on, request = add_ons.provisioned("single"), membership.request
    # Behind another operation, the checks ask no server.
    Operation.objects.update(kind="restart", state="running")
    monkeypatch.setattr(membership, "request", lambda *asked: (request(*asked), request(*asked)))
    response = add_ons.change_plan(add_on, "large")
    assert (response.status_code, "becoming a replica set" in response.json()["message"]) == (200, True)
    assert Operation.objects.get(kind="convert").params["plan"] == resource_of(add_on).plan == "large"


@pytest.mark.parametrize(
    ("plan", "wanted"),
    [
        ("sandbox", "production"),
        ("production", "single"),
        ("single", "sandbox"),
        ("large", "sharded"),
        ("sharded", "large"),
    ],
)
def test_a_plan_with_other_servers_is_refused_with_the_way_out(add_ons, plan, wanted):
    add_on = add_ons.provisioned(plan)
    response = add_ons.change_plan(add_on, wanted)
    assert response.status_code == 422
    assert f"Create another add-on on {wanted}" in response.json()["message"]
    assert (kinds(add_on), resource_of(add_on).plan) == (["create"], plan)


def test_a_resize_that_fails_afterwards_is_reported_until_the_plans_agree(add_ons, wait):
    add_on = add_ons.provisioned()
    add_ons.change_plan(add_on, "large")
    wait()
    assert not resource_of(add_on).failing_since
    end_operations(add_on, "rolled_back")
    wait()
    assert resource_of(add_on).problem == "Heroku bills the plan large, but the database is on production."
    assert add_ons.change_plan(add_on, "production").status_code == 200
    wait()
    assert not resource_of(add_on).failing_since


def test_a_deprovision_asks_for_a_last_backup_and_forgets_the_tokens(add_ons):
    add_on = add_ons.provisioned()
    add_ons.deprovision(add_on)
    resource = resource_of(add_on)
    assert Operation.objects.unfinished().get().step == "delete_choose_copy"
    assert resource.grant == resource.access_token == resource.refresh_token == ""
    assert resource.contacts == ["ada@example.com"]


@pytest.mark.parametrize("plan", ["sandbox", "production"])
def test_a_deprovision_deletes_its_own_database_and_no_other(add_ons, heroku, plan):
    add_on, neighbour = (add_ons.provisioned(plan, name="shop") for _ in range(2))
    # Such as one that an operator has restored beside it.
    beside = make_database(database_of(add_on).team, "restored")
    for stranger in (heroku.add().id, database_of(neighbour).pk, beside.pk, beside.deployment_id):
        assert add_ons.send("delete", f"/{stranger}").status_code == 204
    assert not Operation.objects.filter(kind="delete").exists()
    add_ons.deprovision(add_on)
    assert Operation.objects.get(kind="delete").database == database_of(add_on)
    assert [database for database in Database.objects.all() if database.state != "ready"] == [
        database_of(add_on)
    ]


def test_a_repeated_deprovision_takes_up_a_delete_that_failed(add_ons):
    add_on = add_ons.provisioned()
    add_ons.deprovision(add_on)
    end_operations(add_on, "failed")
    assert add_ons.deprovision(add_on).status_code == 204
    assert Operation.objects.unfinished().get().kind == "delete"
