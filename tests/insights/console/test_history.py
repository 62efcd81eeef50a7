import json

import pytest
from django.db import OperationalError, connection

from controlplane.accounts.models import Event
from controlplane.accounts.services import service_accounts, teams
from controlplane.encryption import encrypted_columns
from insights.console import history
from insights.console.models import PastQuery
from insights.console.queries import query_of
from tests.support.rows.databases import make_database


def remember(user, database, **typed):
    typed = {"collection": "orders"} | typed
    history.remember(user, database, query_of(**typed), typed)


def route(database):
    return f"/api/v1/databases/{database.pk}/query-history/"


@pytest.fixture
def past(api_as, member):
    def queries(database, user=member):
        return [entry["query"] for entry in api_as(user).get(route(database)).json()["results"]]

    return queries


@pytest.mark.real
def test_the_api_keeps_each_query_once_and_runs_it_again(ask, orders, live_database, past):
    first = {"collection": "orders", "filter": "{city: 'c1'}", "skip": 2, "limit": 3}
    documents = ask(**first).json()["documents"]
    assert ask(filter={"a": {"$no": 1}}).status_code == 400
    assert ask(filter="{city: paid}").status_code == 400
    assert ask(filter="{total: 10}", history=False).status_code == ask(offset=5).status_code == 200
    assert past(live_database) == [{"collection": "orders", "filter": '{"a": {"$no": 1}}'}, first]
    assert ask(**past(live_database)[1]).json()["documents"] == documents
    ask(**first | {"filter": "{ city: “c1” }"})
    assert [query["filter"] for query in past(live_database)] == ["{ city: “c1” }", '{"a": {"$no": 1}}']


@pytest.mark.real
def test_the_page_runs_one_again_and_asks_before_it_writes(
    live_database, live_data, orders, browse_as, member, owner
):
    client, console = browse_as(member), f"/databases/{live_database.pk}/console/"
    client.get(console, {"collection": "orders", "filter": "{from: 'a link'}"})
    remember(member, live_database, filter="{city: {$ne: '<b>'}}", skip=43)
    writes = {"collection": "orders", "pipeline": "[{$out: 'copy'}]"}
    client.post(console, writes)
    writing, reading = history.queries_of(member, live_database)
    shown = client.get(f"{console}history/").text
    assert "&lt;b&gt;" in shown
    assert "<b>" not in shown

    assert [one.id for one in client.post(console, {"again": reading.pk}).context["documents"]] == [
        "43",
        "44",
    ]
    edit = client.get(console, {"recall": reading.pk})
    assert "result" not in edit.context
    assert 'name="skip" value="43"' in edit.text
    again = client.post(console, {"again": writing.pk})
    assert "$out replaces everything" in again.text
    assert live_data.list_collection_names() == ["orders"]
    for stranger in (
        browse_as(owner).post(console, {"again": reading.pk}, follow=True),
        browse_as(owner).get(console, {"recall": reading.pk}, follow=True),
        client.get(console, {"recall": "no id"}, follow=True),
        client.post(f"/databases/{live_database.pk}/in/billing/console/", {"again": reading.pk}, follow=True),
    ):
        assert "no longer in your history" in stranger.text
        assert "documents" not in stranger.context


def test_nobody_else_sees_or_clears_it(team, viewer, owner, operator, api_as, browse_as, past):
    shop, blog = make_database(team), make_database(team, "blog")
    for database, number in ((shop, 1), (shop, 2), (shop, 3), (blog, 4)):
        remember(viewer, database, filter=f"{{secret: {number}}}")
    third, second, _ = history.queries_of(viewer, shop)
    page = f"/databases/{shop.pk}/console/history/"
    for other in (owner, operator):
        assert past(shop, other) == []
        assert "secret:" not in browse_as(other).get(page).text
        assert api_as(other).delete(f"{route(shop)}{third.pk}/").status_code == 404
        assert api_as(other).delete(route(shop)).status_code == 204
        for form in ({"remove": third.pk}, {"clear": 1}):
            browse_as(other).post(page, form)
    assert len(past(shop, viewer)) == 3

    assert api_as(viewer).delete(f"{route(shop)}{third.pk}/").status_code == 204
    browse_as(viewer).post(page, {"remove": second.pk})
    assert api_as(viewer).delete(f"{route(shop)}?dry_run=true").status_code == 400
    assert [query["filter"] for query in past(shop, viewer)] == ["{secret: 1}"]
    assert api_as(viewer).delete(route(shop)).status_code == 204
    assert (past(shop, viewer), len(past(blog, viewer))) == ([], 1)


def test_sql_holds_no_value_in_the_clear(team, member):
    remember(member, make_database(team), collection="patients", filter="{name: 'Ada Lovelace'}")
    with connection.cursor() as cursor:
        cursor.execute("SELECT * FROM insights_pastquery")
        stored = json.dumps([cursor.fetchall(), list(Event.objects.values())], default=str)
    assert "gAAAA" in stored
    assert "Lovelace" not in stored
    assert "patients" not in stored
    assert (PastQuery, "text") in encrypted_columns()


def test_it_is_bounded_for_each_person(team, member, owner, past, monkeypatch):
    monkeypatch.setattr(history, "MAX_QUERIES", 3)
    remember(owner, database := make_database(team))
    for number in (1, 2, 3, 1, 4):
        remember(member, database, limit=number)
    remember(member, database, filter=f"{{a: '{'x' * history.MAX_CHARACTERS}'}}")
    assert [query["limit"] for query in past(database)] == [4, 1, 3]
    assert len(past(database, owner)) == 1


def test_it_says_which_mongodb_database_a_query_ran_in(team, member, api_as):
    database = make_database(team)
    for chosen in (database, database.choosing("billing")):
        remember(member, chosen)
    assert [entry["db"] for entry in api_as(member).get(route(database)).json()["results"]] == ["billing", ""]
    assert history.queries_of(member, database)[0].console_url.endswith("/in/billing/console/")


def test_it_goes_with_the_teammate_and_with_the_database(team, owner, member):
    shop, blog = make_database(team), make_database(team, "blog")
    elsewhere = make_database(teams.create_team(member, "Own"))
    for user, database in ((owner, shop), (owner, blog), (member, shop), (member, elsewhere)):
        remember(user, database)
    teams.remove_member(owner, team, member.pk)
    blog.deleted_at = blog.created_at
    blog.save(update_fields=["deleted_at"])
    remember(owner, blog)
    left = set(PastQuery.objects.values_list("user", "database"))
    assert left == {(owner.pk, shop.pk), (member.pk, elsewhere.pk)}


def test_a_service_account_has_none(team, owner):
    remember(service_accounts.create(owner, team, "CI", "member").token.user, make_database(team))
    assert not PastQuery.objects.exists()


@pytest.mark.real
def test_a_query_is_answered_while_sql_takes_no_writes(ask, orders):
    def refuse_writes(execute, sql, *rest):
        if sql.startswith('INSERT INTO "insights_'):
            raise OperationalError("database or disk is full")
        return execute(sql, *rest)

    with connection.execute_wrapper(refuse_writes):
        assert len(ask().json()["documents"]) == 45
