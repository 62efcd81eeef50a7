"""What the API makes of a request before any server is involved."""

import pytest
from django.db import connection

from controlplane.accounts.models import Event
from provisioning.models import Database, Deployment, Operation
from tests.support.rows.databases import make_database, make_host, make_operation


@pytest.fixture
def post(api_as, owner):
    make_host()
    api = api_as(owner)
    return lambda route, body=None, **headers: api.post(f"/api/v1/{route}", body, format="json", **headers)


@pytest.fixture
def database(team):
    return make_database(team)


@pytest.fixture
def change(post, database):
    """Queued behind another operation, so that no server is asked."""
    make_operation(database, state="running")
    return lambda **body: post(f"deployments/{database.deployment_id}/change-version/", body)


def refusal(response):
    return response.status_code, response.json()["code"]


@pytest.mark.parametrize("typed", ["8.0", "v8.0.23", " 8.0.23 ", "8.0.23\n", "MongoDB 8.0", "８.０"])  # noqa: RUF001
def test_a_version_as_people_type_it_means_the_catalogues(change, typed):
    assert change(version=typed).json()["params"]["version"] == "8.0.23"


def test_a_version_that_does_not_exist_lists_those_that_do(change):
    response = change(version="8.0.99")
    assert refusal(response) == (400, "unknown_version")
    assert "6.0.12, 6.0.16, 7.0.34, 8.0.23, 8.3.7" in response.json()["detail"]


@pytest.mark.parametrize(
    "body", [{}, {"version": ""}, {"version": "\u200b"}, {"version": "8.0", "dryrun": True}]
)
def test_a_missing_version_or_a_misspelt_field_starts_nothing(change, body):
    assert change(**body).status_code == 400
    assert not Operation.objects.filter(kind="change_version").exists()


@pytest.mark.parametrize(
    ("version", "code"),
    [("7.0.34", "same_version"), ("6.0.16", "no_way_back"), ("8.3.7", "irreversible_not_accepted")],
)
def test_a_path_that_cannot_work_is_refused_even_behind_another_operation(change, version, code):
    assert refusal(change(version=version)) == (400, code)


def test_a_second_change_is_a_conflict_that_names_the_first(change, post, database):
    first = change(version="8.0").json()["id"]
    for second in (change(version="8.0"), post(f"deployments/{database.deployment_id}/finalize-version/")):
        assert refusal(second) == (409, "change_in_progress")
        assert first in second.json()["detail"]


def test_a_set_whose_members_do_not_answer_is_not_changed(post, database):
    response = post(f"deployments/{database.deployment_id}/change-version/", {"version": "8.0"})
    assert refusal(response) == (409, "check_failed_health")
    assert not Operation.objects.exists()


@pytest.mark.parametrize("state", ["creating", "failed", "deleting"])
def test_a_database_that_is_not_ready_has_no_connection_string_and_takes_no_roll(
    post, api_as, owner, team, state
):
    database = make_database(team, state=state)
    assert refusal(post(f"deployments/{database.deployment_id}/restart/")) == (409, "not_ready")
    assert refusal(api_as(owner).get(f"/api/v1/databases/{database.pk}/connection/")) == (409, "not_ready")


def test_the_same_idempotency_key_gives_the_same_operation_and_only_for_the_same_request(post):
    body, key = {"name": "shop", "plan": "production"}, {"HTTP_IDEMPOTENCY_KEY": "abc"}
    first, again = post("databases/", body, **key), post("databases/", body, **key)
    assert (first.status_code, again.status_code, again.json()["id"]) == (202, 202, first.json()["id"])
    assert refusal(post("databases/", body | {"name": "other"}, **key)) == (409, "idempotency_key_reused")
    assert Database.objects.count() == 1


def test_a_repeated_delete_with_its_key_still_answers_once_the_database_is_gone(api_as, owner, database):
    def delete():
        return api_as(owner).delete(f"/api/v1/databases/{database.pk}/", HTTP_IDEMPOTENCY_KEY="abc")

    first = delete().json()["id"]
    Database.objects.update(deleted_at=database.created_at)
    assert delete().json()["id"] == first


@pytest.mark.parametrize(
    ("changes", "status", "code"),
    [
        ({"name": " shop\n"}, 409, "name_taken"),
        ({"name": "x" * 65}, 400, "invalid_name"),
        ({"name": "\u200b"}, 400, "invalid_name"),
        ({"plan": "huge"}, 400, "unknown_plan"),
        ({"version": "9"}, 400, "unknown_version"),
        ({"plan": "single", "members": [{}]}, 400, "invalid_layout"),
        ({"members": [{"priority": 0}]}, 400, "invalid_layout"),
        ({"members": [{"slaveDelay": 5}]}, 400, "unknown_field"),
        ({"members": [{"priority": "NaN"}]}, 400, "invalid"),
        ({"members": [{}] * 5000}, 400, "max_length"),
    ],
)
def test_a_database_that_cannot_be_made_leaves_nothing_behind(post, database, changes, status, code):
    assert refusal(post("databases/", {"name": "new", "plan": "production"} | changes)) == (status, code)
    assert Deployment.objects.count() == 1


def test_a_new_database_gets_the_default_version_and_the_feed_says_who_asked(post, owner):
    operation = post("databases/", {"name": "shop", "plan": " Production "}).json()
    assert Deployment.objects.get().version == "8.0.23"
    assert Event.objects.get(operation_id=operation["id"]).actor == owner


def test_secrets_are_encrypted_in_sql(database):
    with connection.cursor() as cursor:
        cursor.execute("SELECT password FROM provisioning_databaseuser")
        assert "the-password" not in cursor.fetchone()[0]
    assert database.users.get().password == "the-password"


def test_delete_ends_whatever_else_was_going_on(api_as, owner, database):
    running, queued = make_operation(database, state="running"), make_operation(database)
    answers = [api_as(owner).delete(f"/api/v1/databases/{database.pk}/").json()["id"] for _ in range(2)]
    assert answers[0] == answers[1]
    assert {Operation.objects.get(pk=other.pk).state for other in (running, queued)} == {"cancelled"}


def test_an_operation_that_has_not_started_is_cancelled_at_once(post, database):
    assert post(f"operations/{make_operation(database).pk}/cancel/").json()["state"] == "cancelled"


@pytest.mark.parametrize(
    ("fields", "verb", "cause"),
    [
        ({"state": "succeeded"}, "cancel", "it has ended"),
        ({"state": "running"}, "resume", "it is not paused"),
        ({"state": "running", "cancel_requested": True}, "pause", "already rolling back"),
        ({"state": "running", "kind": "create"}, "pause", "delete that database instead"),
    ],
)
def test_steering_that_cannot_work_says_why(post, database, fields, verb, cause):
    response = post(f"operations/{make_operation(database, **fields).pk}/{verb}/")
    assert refusal(response) == (409, f"cannot_{verb}")
    assert cause in response.json()["detail"]


@pytest.mark.parametrize("route", ["databases/x/", "deployments/1/", "operations/%00/"])
def test_an_id_that_is_none_is_not_found(api_as, owner, route):
    assert api_as(owner).get(f"/api/v1/{route}").status_code == 404
