"""What a sandbox's team, its neighbours and operators get from the API."""

import pytest
from django.utils import timezone

from provisioning.models import Database, Deployment, Operation, Version
from tests.support.rows.databases import make_backup
from tests.support.rows.sandboxes import make_sandbox

COPY = {"name": "copy", "plan": "single"}


@pytest.fixture
def sandbox(team, other_team):
    make_sandbox(other_team, "their-secret-project")
    return make_sandbox(team, stored_bytes=2**20)


@pytest.fixture
def ask(api_as):
    def send(user, method, route, body=None):
        return getattr(api_as(user), method)(f"/api/v1/{route}", body, format="json")

    return send


def refusal(response):
    return response.status_code, response.json().get("code")


def test_a_sandbox_shows_its_use_against_its_quota(ask, sandbox, viewer):
    shown = ask(viewer, "get", f"databases/{sandbox.pk}/").json()
    assert (shown["stored_bytes"], shown["quota_bytes"], shown["over_quota_since"]) == (2**20, 2**29, None)


def test_one_that_is_being_made_has_no_connection_string_and_no_backups_yet(ask, team, member):
    sandbox = make_sandbox(team, sandbox_state="creating")
    assert ask(member, "get", f"databases/{sandbox.pk}/").json()["state"] == "creating"
    assert refusal(ask(member, "get", f"databases/{sandbox.pk}/connection/")) == (409, "not_ready")
    assert refusal(ask(member, "post", f"databases/{sandbox.pk}/backups/")) == (409, "not_ready")


def test_its_team_reads_nothing_of_neighbours_or_operators(ask, sandbox, viewer, operator):
    shared, route = sandbox.deployment, f"deployments/{sandbox.deployment_id}/"
    Deployment.objects.update(options={"net.maxIncomingConnections": 777})
    assert ask(viewer, "get", route).json()["version"] == "8.0.23"
    assert "maxIncomingConnections" in ask(operator, "get", route).text
    routes = [route, "deployments/", "databases/", f"operations/?deployment={shared.pk}", "events/"]
    answers = [ask(viewer, "get", each) for each in routes]
    assert [answer.status_code for answer in answers] == [200] * len(routes)
    said = " ".join(answer.text for answer in answers)
    for other in Database.objects.exclude(pk=sandbox.pk):
        assert not [word for word in (other.name, str(other.pk), str(other.team_id)) if word in said]
    assert "maxIncomingConnections" not in said


def test_the_shared_deployment_is_hidden_from_a_team_with_no_sandbox_on_it(ask, sandbox, owner):
    Database.objects.filter(pk=sandbox.pk).update(deleted_at=timezone.now())
    assert ask(owner, "get", f"deployments/{sandbox.deployment_id}/").status_code == 404
    assert ask(owner, "post", f"deployments/{sandbox.deployment_id}/restart/").status_code == 404


def test_its_team_is_told_why_it_cannot_change_the_server(ask, sandbox, owner):
    requests = {
        "change-version": {"version": "8.3.7", "dry_run": True},
        "rehearse": {"version": "8.3.7"},
        "resize-oplog": {"size_mb": 2000},
    } | dict.fromkeys(("finalize-version", "restart", "step-down", "convert", "members", "members/0/resync"))
    for action, body in requests.items():
        response = ask(owner, "post", f"deployments/{sandbox.deployment_id}/{action}/", body)
        assert refusal(response) == (409, "shared_deployment"), action
        assert "clone the sandbox" in response.json()["detail"]
    assert not Operation.objects.unfinished().exists()


def test_not_even_an_operator_deletes_copies_or_downloads_a_shared_deployment(ask, sandbox, operator):
    own = sandbox.deployment.database
    backup = make_backup(own)
    assert refusal(ask(operator, "delete", f"databases/{own.pk}/")) == (409, "holds_sandboxes")
    for route, body in [
        (f"databases/{own.pk}/clone/", COPY),
        (f"databases/{own.pk}/restore/", COPY | {"backup": backup.pk}),
        (f"backups/{backup.pk}/prepare-download/", None),
    ]:
        assert refusal(ask(operator, "post", route, body)) == (409, "shared_deployment")
    Database.objects.sandboxes().update(deleted_at=timezone.now())
    assert ask(operator, "delete", f"databases/{own.pk}/").status_code == 202


@pytest.mark.parametrize(
    ("extra", "code"),
    [
        ({"members": [{}]}, "invalid_layout"),
        ({"options": {"net.maxIncomingConnections": 5}}, "invalid_options"),
    ],
)
def test_a_sandbox_has_no_layout_or_options(ask, operator, extra, code):
    assert refusal(ask(operator, "post", "databases/", {"name": "a", "plan": "sandbox"} | extra)) == (
        400,
        code,
    )


def test_no_copy_opens_a_shared_deployment_on_a_withdrawn_version(ask, team, member):
    sandbox = make_sandbox(team, version="7.0.34")
    Version.objects.filter(version="7.0.34").update(channel="withdrawn")
    clone = ask(member, "post", f"databases/{sandbox.pk}/clone/", {"name": "a", "plan": "sandbox"})
    assert refusal(clone) == (400, "version_withdrawn")
    body = {"name": "b", "backup": make_backup(sandbox).pk}
    restored = Database.objects.get(
        pk=ask(member, "post", f"databases/{sandbox.pk}/restore/", body).json()["database"]
    )
    assert (restored.is_sandbox, restored.deployment.version) == (True, "8.0.23")
    assert restored.namespace != sandbox.namespace


def test_a_sandbox_is_backed_up_on_a_schedule_only_if_asked_and_at_most_daily(ask, sandbox, member):
    route = f"databases/{sandbox.pk}/backup-policy/"
    assert ask(member, "get", route).json()["next_backup_at"] is None
    assert refusal(ask(member, "patch", route, {"every_hours": 1})) == (400, "too_often")
    assert refusal(ask(member, "patch", route, {"point_in_time": True})) == (400, "no_oplog")
    assert ask(member, "patch", route, {"every_hours": 24}).json()["next_backup_at"]


def test_operators_alone_see_what_a_shared_deployment_holds(
    ask, sandbox, team, owner, operator, django_assert_max_num_queries
):
    route = f"shared-deployments/{sandbox.deployment_id}/"
    for method, each in [("get", "shared-deployments/"), ("get", route), ("post", f"{route}recover/")]:
        assert ask(owner, method, each).status_code == 403
    shown = ask(operator, "get", route).json()
    assert (shown["sandboxes"], shown["places"], shown["stored_bytes"]) == (2, 200, 2**20)
    assert shown["database"] == str(sandbox.deployment.database.pk)
    for number, version in enumerate(["7.0.34", "8.3.7", "6.0.16", *[None] * 6]):
        make_sandbox(team, f"toy-{number}", version)
    for each, count in [("shared-deployments/", 4), (f"{route}sandboxes/", 8)]:
        with django_assert_max_num_queries(7):
            assert len(ask(operator, "get", each).json()["results"]) == count


def test_a_recovery_needs_its_backup_named_and_runs_once(ask, sandbox, operator):
    route = f"shared-deployments/{sandbox.deployment_id}/recover/"
    backup = make_backup(sandbox.deployment.database)
    assert refusal(ask(operator, "post", route)) == (400, "required")
    assert refusal(ask(operator, "post", route, {"backup": make_backup(sandbox).pk})) == (
        400,
        "unknown_backup",
    )
    assert ask(operator, "post", route, {"backup": backup.pk}).status_code == 202
    assert refusal(ask(operator, "post", route, {"backup": backup.pk})) == (409, "already_requested")


def test_the_schema_allows_null_for_what_a_sandboxs_team_does_not_see(ask, owner, sandbox):
    schemas = ask(owner, "get", "schema/?format=json").json()["components"]["schemas"]
    seen = ask(owner, "get", f"deployments/{sandbox.deployment_id}/").json()
    for name, fields in (("Deployment", seen), ("Member", seen["members"][0])):
        nullable = {field for field, about in schemas[name]["properties"].items() if about.get("nullable")}
        assert set() < {field for field, value in fields.items() if value is None} <= nullable
