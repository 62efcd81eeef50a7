"""Users, as far as SQL alone decides. No member answers here, so every change stays unconfirmed."""

import pytest
from django.urls import reverse
from pymongo.uri_parser import parse_uri

from controlplane.accounts.models import Event
from provisioning.models import DatabaseUser, Deployment
from provisioning.models.logins import RotationState
from provisioning.runtime import jobs
from provisioning.users import sync
from provisioning.users.services import MAX_USERS
from tests.support.rows.databases import make_database

NEW = {"name": "new", "rights": "read"}
# The route, the body, whether a viewer may, and what a member gets.
ROUTES = [
    ("get", "users/", None, True, 200),
    ("get", "users/app/", None, True, 200),
    ("get", "users/app/connection/", None, False, 200),
    ("get", "snippets/", None, False, 200),
    ("post", "users/", NEW, False, 202),
    ("post", "users/app/rotate/", {}, False, 202),
    ("post", "users/reports/retire/", {}, False, 202),
    ("delete", "users/reports/", None, False, 202),
]
ACTIONS = [("rotate_password", "app"), ("retire_password", "reports"), ("remove_user", "reports")]


@pytest.fixture
def database(team):
    database = make_database(team)
    database.users.create(
        username="reports", password="old-secret", rights="read", standing=RotationState.OLD
    )
    database.users.create(username="reports.2", password="new-secret", rights="read")
    return database


@pytest.fixture
def ask(api_as, member, database):
    def ask(method, route, body=None, user=member):
        return getattr(api_as(user), method)(f"/api/v1/databases/{database.pk}/{route}", body)

    return ask


def stored():
    return list(DatabaseUser.objects.values())


@pytest.mark.parametrize(("method", "route", "body", "is_open", "status"), ROUTES)
def test_viewers_neither_change_users_nor_see_passwords(
    ask, viewer, outsider, method, route, body, is_open, status
):
    before = stored()
    answers = [ask(method, route, body, user) for user in (None, outsider, viewer)]
    assert [answer.status_code for answer in answers] == [401, 404, 200 if is_open else 403]
    assert not any(secret in answers[-1].text for secret in ("the-password", "-secret"))
    assert stored() == before
    assert ask(method, route, body).status_code == status


@pytest.mark.parametrize(("route", "name"), [*ACTIONS, ("users", None)])
def test_only_a_members_post_changes_users_from_the_page(
    browse_as, database, member, viewer, outsider, route, name
):
    url, before = reverse(f"provisioning:{route}", args=filter(None, [database.pk, name])), stored()
    assert [browse_as(user).post(url, NEW).status_code for user in (outsider, viewer)] == [404, 403]
    browse_as(member).get(url, NEW)
    assert stored() == before
    assert "MongoDB has not confirmed that yet" in browse_as(member).post(url, NEW, follow=True).text
    assert stored() != before


def test_the_page_masks_passwords_and_gives_viewers_none(browse_as, database, member, viewer):
    url = reverse("provisioning:users", args=[database.pk])
    page = browse_as(member).get(url, {"user": "reports", "read_preference": "nearest"})
    shown = [part.partition("</code>")[0] for part in page.text.split("<code>")[1:]]
    assert len(shown) == 5
    assert all("reports.2:••••••••@" in code and "readPreference=nearest" in code for code in shown)
    assert "no-store" in page["Cache-Control"]
    assert "mongodb://" not in browse_as(member).get(url, {"user": "<b>gone"}).text
    seen = browse_as(viewer).get(url, {"user": "reports"}).text
    assert "reports.2" in seen
    assert "mongodb://" not in seen


def test_a_password_is_given_out_only_once_it_works(ask):
    before = ask("get", "connection/").json()
    added, rotated = ask("post", "users/", NEW).json(), ask("post", "users/app/rotate/").json()
    assert (added["state"], rotated["state"], "uri" in added | rotated) == ("creating", "rotating", False)
    assert ask("get", "users/new/connection/").json()["code"] == "user_not_ready"
    assert ask("post", "users/app/retire/").json()["code"] == "user_not_ready"
    assert ask("get", "connection/").json() == ask("get", "users/app/connection/").json() == before


def test_the_databases_own_login_is_always_one_that_works_and_writes(ask, database):
    ask("post", "users/", {"name": "pending", "rights": "read_write"})
    assert ask("delete", "users/app/").json()["code"] == "last_writer"
    database.users.create(username="worker", password="third")
    assert ask("delete", "users/app/").json()["state"] == "removing"
    assert parse_uri(ask("get", "connection/").json()["uri"])["username"] == "worker"
    assert jobs.access_to(database).customer["username"] == "worker"


@pytest.mark.parametrize(
    ("method", "route", "body", "status", "code"),
    [
        ("post", "users/", NEW | {"name": " APP "}, 409, "name_taken"),
        ("post", "users/", NEW | {"name": "changeover-writer"}, 400, "reserved_name"),
        ("post", "users/", NEW | {"rights": "root"}, 400, "invalid_choice"),
        ("post", "users/", NEW | {"password": "mine"}, 400, "unknown_field"),
        ("post", "users/", NEW | {"name": "app", "dry_run": True}, 409, "name_taken"),
        ("post", "users/", NEW | {"databases": ["a b"], "dry_run": True}, 400, "invalid_database"),
        ("post", "users/reports/rotate/", {}, 409, "rotation_in_progress"),
        ("post", "users/app/rotate/", {"retire_after_minutes": 10**9}, 400, "max_value"),
        ("post", "users/app/retire/", {}, 409, "no_old_password"),
        ("post", "users/reports/retire/", {"username": "reports.2"}, 409, "rotated_since"),
        ("delete", "users/nobody/", None, 404, "unknown_user"),
        ("delete", "users/reports/?dry_run=true", None, 400, "unknown_field"),
        ("get", "snippets/?read_preference=any", None, 400, "unknown_read_preference"),
    ],
)
def test_what_cannot_work_is_refused_and_changes_nothing(ask, method, route, body, status, code):
    before, answer = stored(), ask(method, route, body)
    assert (answer.status_code, answer.json()["code"]) == (status, code)
    assert stored() == before


def test_a_dry_run_adds_no_user(ask):
    before = stored()
    assert (ask("post", "users/", NEW | {"dry_run": True}).status_code, stored()) == (204, before)


def test_the_limit_counts_users_and_not_their_passwords(ask, database, django_assert_max_num_queries):
    for number in range(MAX_USERS - 3):
        database.users.create(username=f"user-{number}", password="x")
    assert ask("post", "users/", NEW).status_code == 202
    assert f"at most {MAX_USERS} users" in ask("post", "users/", NEW | {"name": "more"}).json()["detail"]
    assert ask("post", "users/app/rotate/").status_code == 202
    with django_assert_max_num_queries(9):
        assert len(ask("get", "users/").json()["results"]) == MAX_USERS


@pytest.mark.parametrize(
    ("fields", "code"), [({"state": "creating"}, "not_ready"), ({"managed": False}, "not_managed")]
)
def test_only_a_ready_database_has_its_users_changed(ask, browse_as, member, database, fields, code):
    Deployment.objects.update(**fields)
    refusal = ask("post", "users/", NEW).json()
    assert refusal["code"] == ask("get", "snippets/").json()["code"] == code
    page = browse_as(member).get(reverse("provisioning:users", args=[database.pk]))
    assert str(page.context["closed"]) == refusal["detail"]


def test_reading_only_from_secondaries_needs_one(ask, database):
    assert "readPreference=secondary" in ask("get", "snippets/?read_preference=secondary").json()["uri"]
    database.deployment.members.exclude(number=0).update(config={"hidden": True, "priority": 0})
    assert ask("get", "snippets/?read_preference=secondary").json()["code"] == "no_secondary"


def test_every_change_is_an_event_without_a_password(ask, database, member):
    for method, route, body, *_ in ROUTES:
        ask(method, route, body)
    events = Event.objects.filter(database_id=database.pk, actor=member).order_by("pk")
    assert [event.kind.split(".")[1] for event in events] == ["added", "rotated", "retired", "removed"]
    assert not any(user.password in str(list(events.values())) for user in database.users.all())


def test_with_nothing_due_the_periodic_pass_costs_two_queries(database, django_assert_num_queries):
    with django_assert_num_queries(2):
        sync.reconcile()
