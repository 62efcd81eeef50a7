import pytest
from django.test import Client

from provisioning.databases import views as databases
from provisioning.imports import views as imports
from provisioning.models import Database, Operation
from provisioning.operations import views as operations
from provisioning.rolling import views as rolling
from tests.support.rows.pages import make_database, make_operation, url

pytestmark = pytest.mark.usefixtures("rows_answer", "host_row")

RANKS = ["viewer", "member", "owner"]
TICKED = {"running": "8.0.23", "accept_irreversible": "on"}
# The route, what is posted to it (None for a GET), and the lowest role that may.
ROUTES = [
    ("database", None, "viewer"),
    ("heading", None, "viewer"),
    ("admin", None, "viewer"),
    ("migrate_from", None, "member"),
    ("operation", None, "viewer"),
    ("change_version", None, "member"),
    ("change_version", TICKED | {"version": "7.0.34"}, "member"),
    ("finalize", TICKED, "member"),
    ("rehearse", {"version": "8.3.7", "record_seconds": "60"}, "member"),
    ("rehearse", None, "member"),
    ("restart", {}, "member"),
    ("step_down", {}, "member"),
    ("delete", {"name": "shop"}, "owner"),
    ("lifetime", {"expires_in_minutes": "1h"}, "owner"),
    ("pause", {}, "member"),
    ("resume", {}, "member"),
    ("cancel", {}, "member"),
    ("approve", {"action": "cut_over"}, "member"),
]
OF_AN_OPERATION = ("operation", "pause", "resume", "cancel", "approve")


def all_changes():
    operations = Operation.objects.values("pk", "pause_requested", "cancel_requested", "is_approved")
    return [*operations, *Database.objects.values("pk", "expires_at")]


@pytest.mark.parametrize(("route", "body", "lowest"), ROUTES)
def test_each_route_serves_its_role_and_those_above(
    route, body, lowest, browse_as, team, viewer, member, owner, outsider
):
    users = {"nobody": None, "outsider": outsider, "viewer": viewer, "member": member, "owner": owner}
    for who, user in users.items():
        row = make_database(team, version="8.0.23")
        database = row
        if route in OF_AN_OPERATION:
            row = make_operation(database, pause_requested=route == "resume", asks="Cut over")
        client, before = browse_as(user), all_changes()
        if body is None:
            response = client.get(url(route, row), {"version": "7.0.34"})
        else:
            response = client.post(url(route, row), body)

        may = who in RANKS[RANKS.index(lowest) :]
        if may:
            assert response.status_code == (200 if body is None else 302), who
        elif who == "nobody":
            assert response.url.startswith("/accounts/login/")
        else:
            assert response.status_code == (404 if who == "outsider" else 403), who
        assert (all_changes() != before) == (may and body is not None), who
        database.name = who
        database.save()


def test_no_route_is_left_out_of_that():
    own = [route for feature in (databases, imports, operations, rolling) for route in feature.urlpatterns]
    of_no_row = {"databases", "new_database", "demo", "copy_in", "migrate"}
    assert {"rehearse", *(route.name for route in own)} == {route for route, *_ in ROUTES} | of_no_row


@pytest.mark.parametrize("route", ["databases", "new_database", "demo", "copy_in", "migrate"])
def test_the_list_and_the_new_form_need_a_login(route, browse_as):
    assert browse_as(None).get(url(route)).url.startswith("/accounts/login/")
    assert browse_as(None).post(url(route)).url.startswith("/accounts/login/")


@pytest.mark.parametrize("route", ["finalize", "restart", "step_down", "delete", "pause", "cancel"])
def test_a_get_of_an_action_does_nothing_and_leads_to_its_page(route, browse_as, owner, database):
    operation = make_operation(database)
    row, page = (operation, "operation") if route in OF_AN_OPERATION else (database, "admin")
    before = all_changes()
    assert browse_as(owner).get(url(route, row), TICKED | {"name": "shop"}).url == url(page, row)
    assert all_changes() == before


def test_an_action_needs_its_csrf_token(owner, database):
    client = Client(enforce_csrf_checks=True)
    client.force_login(owner)
    assert client.post(url("delete", database), {"name": "shop"}).status_code == 403


def test_names_stay_text_on_every_page(browse_as, operator, team):
    name = '"><b>x</b> {{ 7|add:7 }}'
    team.name = name
    team.save()
    database = make_database(team, name)
    operation = make_operation(database, "restart", "failed", reason=name)
    operation.steps.create(title=name, detail=name)
    client = browse_as(operator)
    pages = [
        client.get(url("databases")),
        client.get(url("databases"), {"q": name}),
        client.get(url("database", database)),
        client.get(url("admin", database)),
        client.get(url("change_version", database), {"version": "8.0.23"}),
        client.get(url("change_version", database), {"version": name}),
        client.get(url("operation", operation)),
        client.post(url("delete", database), {"name": f"not {name}"}),
        client.post(url("new_database"), {"name": name, "plan": name}),
    ]
    for page in pages:
        assert "&quot;&gt;&lt;b&gt;x&lt;/b&gt; {{ 7|add:7 }}" in page.text
        assert "<b>" not in page.text
