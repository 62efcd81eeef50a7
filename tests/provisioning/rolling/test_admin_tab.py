import pytest

from provisioning.domain.checks import TITLES, Check, Result
from provisioning.domain.findings import Finding, judged
from provisioning.models import Deployment, Operation, Version
from provisioning.rolling import copy_checks, previews
from provisioning.runtime import operations
from tests.support.rows.pages import hidden_fields, make_database, make_operation, url, words

pytestmark = pytest.mark.usefixtures("rows_answer")

HELD = {"version": "8.0.23", "previous_version": "7.0.34", "fcv": "7.0"}


@pytest.fixture
def client(browse_as, owner):
    return browse_as(owner)


def plan(client, database, version, **more):
    return client.get(url("change_version", database), {"version": version} | more)


def send(client, page, route, database, **typed):
    return client.post(url(route, database), hidden_fields(page, url(route, database)) | typed)


def test_the_dropdown_says_what_each_version_would_take(client, database):
    offered = words(client.get(url("admin", database)), "version")
    assert "8.3.7 (stable, via 8.0) 8.0.23 (stable) 6.0.16 (stable, downgrade not possible" in offered


def test_buttons_are_shown_only_to_those_who_may_press_them(browse_as, viewer, member, team):
    database = make_database(team, **HELD)
    assert "<form" not in browse_as(viewer).get(url("admin", database)).text.partition("<main")[2]
    shown = words(browse_as(member).get(url("admin", database)))
    assert "Go back to 7.0.34" in shown
    assert "Delete database" not in shown


def test_the_plan_starts_nothing_and_confirming_it_twice_starts_one_change(client, database):
    page = plan(client, database, " v8.0 ")
    assert "you can go back to 7.0.34 until you finalize" in words(page, "plan")
    assert words(page, "steps").count("on 8.0.23") == 3
    assert words(page, "checks").count("Passed") == len(TITLES)
    assert "checkbox" not in page.text
    assert not Operation.objects.exists()
    first, second = (send(client, page, "change_version", database) for _ in range(2))
    assert first.url == second.url == url("operation", Operation.objects.get(params__version="8.0.23"))


def test_the_click_that_loses_the_race_is_led_to_the_winner(client, database, monkeypatch):
    page = plan(client, database, "8.0.23")
    first = send(client, page, "change_version", database)
    # Its first look for an earlier operation came just too soon.
    looks = iter([lambda by: None, operations.Requester.earlier_operation])
    monkeypatch.setattr(operations.Requester, "earlier_operation", lambda by: next(looks)(by))
    assert send(client, page, "change_version", database).url == first.url


def test_a_plan_of_several_hops_names_what_is_given_up_and_needs_a_tick(client, team):
    database = make_database(team, version="6.0.16", fcv="6.0")
    page = plan(client, database, "8.3.7")
    assert "I understand that I cannot return to 6.0 or 7.0 afterwards." in words(page, "plan")
    assert (
        "Stage 3 of 3: to 8.3.7 Raise the feature compatibility version (FCV) to 8.0 Cannot be undone"
        in words(page)
    )
    refused = send(client, page, "change_version", database)
    assert "Tick the box" in words(refused, "plan")
    assert not Operation.objects.exists()
    send(client, refused, "change_version", database, accept_irreversible="on")
    assert Operation.objects.get().params["accept_irreversible"] is True


def test_a_tick_on_an_outdated_page_is_no_consent(client, team):
    database = make_database(team, **HELD)
    pages = {
        "change_version": plan(client, database, "8.3.7"),
        "finalize": client.get(url("admin", database)),
    }
    Deployment.objects.update(version="8.0.30")
    database.deployment.members.update(version="8.0.30", wanted_version="8.0.30")
    for route, page in pages.items():
        response = send(client, page, route, database, accept_irreversible="on")
        assert "has changed to 8.0.30 since that page was shown" in words(response)
        assert " checked" not in response.text.partition("checkbox")[2].partition(">")[0]
    assert not Operation.objects.exists()


def test_a_failed_check_gives_its_cure_and_no_way_to_confirm(client, database):
    healthy = plan(client, database, "8.0.23")
    database.deployment.members.filter(number=2).update(role="down")
    for page in (plan(client, database, "8.0.23"), send(client, healthy, "change_version", database)):
        assert "db2.invalid:27017 does not answer" in words(page, "plan")
        assert "restart the database" in words(page, "plan")
        assert "Confirm" not in words(page)
    assert not Operation.objects.exists()


def host_answers(monkeypatch, *checks):
    usual = previews._checks_on_host()
    monkeypatch.setattr(previews, "_checks_on_host", lambda *_: [*usual, *checks])


def test_the_plan_asks_for_no_confirmation_until_every_check_has_run(client, database, monkeypatch):
    host_answers(monkeypatch, Check("binary", Result.DEFERRED, "Installing MongoDB 8.0.23: unpacking."))
    page = plan(client, database, "8.0.23")
    assert "Finishing the checks. Installing MongoDB 8.0.23: unpacking." in words(page, "plan")
    assert ("Confirm" in words(page), 'id="poll-plan"' in page.text) == (False, True)

    make_operation(database)
    poll = client.get(url("change_version", database), {"version": "8.0.23"}, headers={"HX-Request": "true"})
    assert poll["HX-Redirect"] == f"{url('change_version', database)}?version=8.0.23"


def test_what_would_break_is_named_as_text_and_needs_a_tick(client, database, monkeypatch):
    host_answers(monkeypatch, judged("drivers", [Finding("It cannot connect.", True, ("<b>billing</b>",))]))
    page = plan(client, database, "8.0.23")
    assert "This will stop working: &lt;b&gt;billing&lt;/b&gt;." in page.text
    assert 'name="accept_incompatible" required' in page.text
    assert 'id="poll-plan"' not in page.text
    send(client, page, "change_version", database, accept_incompatible="on")
    assert Operation.objects.get().params["accept_incompatible"] is True


def test_a_standalone_is_warned_of_its_pause_and_cannot_step_down(client, team):
    database = make_database(team, roles=("standalone",))
    assert "Writes will pause. There is one server" in words(plan(client, database, "8.0.23"), "plan")
    assert "Step down" not in words(client.get(url("admin", database)))
    assert "no other member" in words(client.post(url("step_down", database)), "maintenance")


@pytest.mark.parametrize(
    ("version", "cause"),
    [
        ("", "Choose a version."),
        ("9.9.9", "no version 9.9.9"),
        ("7.0.34", "already runs 7.0.34"),
        ("6.0.16", "6.0.16 cannot read data"),
    ],
)
def test_a_version_without_a_plan_is_refused_at_the_dropdown(version, cause, client, database):
    page = plan(client, database, version)
    assert cause in words(page, "version")
    assert 'aria-invalid="true"' in page.text


def test_a_second_change_is_refused_beside_the_button_that_asked(client, team):
    database = make_database(team, **HELD)
    admin = client.get(url("admin", database))
    make_operation(database)
    chosen = plan(client, database, "8.3.7")
    assert "already being changed" in words(chosen, "version")
    assert 'value="8.3.7" selected' in chosen.text
    assert "already being changed" in words(plan(client, database, "7.0.34", back=1), "way-back")
    finalized = send(client, admin, "finalize", database, accept_irreversible="on")
    assert "Finalize afterwards" in words(finalized, "way-back")


@pytest.mark.parametrize(
    ("fields", "said", "unsaid"),
    [
        (HELD, ["Go back to 7.0.34", "Finalize", "does not support a Community binary downgrade"], []),
        (HELD | {"fcv": "8.0"}, ["Downgrade to 7.0.34 not possible", "(FCV) 8.0"], ["Go back"]),
        ({"version": "6.0.16", "previous_version": "6.0.12", "fcv": "6.0"}, ["Go back to 6.0.12"], ["Final"]),
        ({"previous_version": "8.0.23"}, [], ["Go back", "Final", "Downgrade to"]),
        ({}, [], ["Go back", "Final", "Downgrade to"]),
    ],
)
def test_the_way_back_is_offered_only_while_it_exists(fields, said, unsaid, client, team):
    shown = words(client.get(url("admin", make_database(team, **fields))))
    assert [text for text in said + unsaid if text in shown] == said


def test_the_plan_promises_no_return_to_a_withdrawn_version(client, database):
    Version.objects.filter(version="7.0.34").update(channel="withdrawn")
    assert "you cannot go back, as 7.0.34 is withdrawn" in words(plan(client, database, "8.0"), "plan")


def test_a_withdrawn_version_is_no_way_back(client, team):
    Version.objects.filter(version="7.0.34").update(channel="withdrawn")
    shown = words(client.get(url("admin", make_database(team, **HELD))), "way-back")
    assert "7.0.34 is withdrawn" in shown
    assert "Go back to" not in shown


def test_finalizing_needs_its_tick(client, team):
    database = make_database(team, **HELD)
    refused = send(client, client.get(url("admin", database)), "finalize", database)
    assert "Tick the box" in words(refused, "way-back")
    assert not Operation.objects.exists()


def test_a_restart_is_repeated_only_from_a_fresh_page(client, database):
    page = client.get(url("admin", database))
    send(client, page, "restart", database)
    send(client, page, "restart", database)
    assert Operation.objects.count() == 1
    send(client, client.get(url("admin", database)), "restart", database)
    assert Operation.objects.count() == 2


def test_a_refusal_is_shown_even_when_its_button_has_gone(client, team):
    database = make_database(team, **HELD)
    page = client.get(url("admin", database))
    Deployment.objects.update(fcv="8.0")
    assert "is 8.0 already" in words(send(client, page, "finalize", database, accept_irreversible="on"))
    Deployment.objects.update(state="deleting")
    assert "cannot be changed now" in words(send(client, page, "restart", database))
    assert "cannot be changed now" in words(plan(client, database, "8.3.7"))


@pytest.mark.parametrize("typed", ["my shop", "  my   shop\t", "my\u00a0shop\u200b", "“my shop”"])
def test_the_name_confirms_a_deletion_however_it_was_pasted(typed, client, team):
    client.post(url("delete", make_database(team, "my shop")), {"name": typed})
    assert Operation.objects.get().kind == "delete"


@pytest.mark.parametrize("typed", ["", "Shop", "shop2"])
def test_another_name_deletes_nothing(typed, client, database):
    response = client.post(url("delete", database), {"name": typed})
    assert response.context["delete_form"].errors
    assert not typed or f'value="{typed}"' in response.text
    assert Deployment.objects.get().state == "ready"


@pytest.fixture
def copy_passes(monkeypatch):
    monkeypatch.setattr(copy_checks, "run", lambda *_: [Check("contents", Result.PASSED, "")])
    monkeypatch.setattr(copy_checks, "data_bytes", lambda *_: 2**30)


@pytest.mark.usefixtures("copy_passes")
def test_a_copy_is_offered_in_place_of_several_hops_and_waits_for_its_cutover(client, team):
    database = make_database(team, version="6.0.16", fcv="6.0")
    assert "room for a second copy" in words(plan(client, database, "8.3.7"), "by-copy")
    assert 'id="by-copy"' not in plan(client, database, "7.0.34").text
    page = plan(client, database, "8.3.7", method="copy")
    assert "Goes from 6.0 to 8.3" in words(page, "plan")
    assert "another change by copy takes you back to 6.0.16" in words(page, "plan")
    address = url("change_version", database)
    client.post(address, hidden_fields(page, address) | {"await_cut_over": "on"})
    params = Operation.objects.get().params
    assert (params["method"], params["await_cut_over"]) == ("copy", True)


def test_a_copy_is_offered_as_the_way_back_after_finalizing(client, team):
    database = make_database(team, **HELD | {"fcv": "8.0"})
    assert "Change to 7.0.34 by copy" in words(client.get(url("admin", database)), "way-back")
    assert "Change to 6.0.16 by copy" in words(plan(client, database, "6.0.16"), "version")


def test_a_standalone_is_told_to_convert_before_a_copy(client, database):
    Deployment.objects.update(topology="standalone")
    assert "Convert it to a replica set first" in words(
        plan(client, database, "8.0.23", method="copy"), "version"
    )
