"""Requests to pause and resume, and what leaves a paused database alone."""

from datetime import timedelta

import pytest
from django.utils import timezone

from alerts.models import Alert
from provisioning.backups import policies, retention, schedule
from provisioning.backups import services as backups
from provisioning.drivers.unix_users import UnixUser
from provisioning.hosts import reports
from provisioning.imports.params import MigrateParams
from provisioning.models import BackupPolicy, Database, Deployment, Host, Member, Operation
from provisioning.runtime import placement, processes
from tests.support.engine import later
from tests.support.rows.databases import make_backup, make_database, make_operation
from tests.support.rows.hosts import make_agent
from tests.support.rows.pages import words

DAY = timedelta(days=1)


@pytest.fixture
def database(team):
    return make_database(team)


@pytest.fixture
def post(api_as, member, database):
    def send(action, of="databases", **body):
        pk = database.pk if of == "databases" else database.deployment_id
        return api_as(member).post(f"/api/v1/{of}/{pk}/{action}/", body, format="json").json()

    return send


def mark_paused(database):
    Deployment.objects.filter(pk=database.deployment_id).update(state="paused")
    database.deployment.members.update(should_run=True)
    database.refresh_from_db()


def test_a_repeated_request_is_the_same_operation(post, database):
    assert post("resume")["code"] == "not_paused"
    assert post("pause")["id"] == post("pause")["id"]
    assert post("resume")["code"] == "not_ready"
    Operation.objects.update(state="succeeded")
    mark_paused(database)
    assert post("pause")["code"] == "already_paused"
    assert post("resume")["id"] == post("resume")["id"]


def test_a_dry_run_gives_the_price_and_changes_nothing(post, database):
    Database.objects.update(stored_bytes=2**30)
    assert post("pause", dry_run=True)["cost"]["monthly_change"] == "-75.00"
    mark_paused(database)
    assert post("resume", dry_run=True)["cost"]["monthly_change"] == "75.00"
    assert (Operation.objects.count(), Deployment.objects.get().state) == (0, "paused")


@pytest.mark.parametrize(
    ("hours", "body", "params"), [(24, {}, {}), (0, {}, {"backup": False}), (0, {"backup": True}, {})]
)
def test_it_backs_up_first_if_backups_are_scheduled(hours, body, params, post):
    BackupPolicy.objects.update(every_hours=hours)
    assert post("pause", **body)["params"] == params


def test_the_source_of_a_live_migration_is_not_paused(post, database, team):
    params = MigrateParams(False, ["shop"], has_all=True, users=True, source=database.pk).as_json()
    make_operation(make_database(team, name="target"), "migrate", params=params)
    assert post("pause")["code"] == "operation_in_progress"
    Operation.objects.update(state="succeeded")
    assert post("pause")["state"] == "queued"


def test_it_waits_for_a_backup_but_for_no_other_operation(post, database):
    other = make_operation(database)
    assert post("pause")["code"] == "operation_in_progress"
    Operation.objects.filter(pk=other.pk).update(kind="backup")
    assert post("pause")["state"] == "queued"


def test_nothing_but_a_delete_queues_behind_a_pause(post, database, api_as, owner):
    post("pause")
    for answer in (
        post("backups"),
        post("clone", name="b", plan="single"),
        post("restart", "deployments"),
    ):
        assert "is being paused" in answer["detail"]
    assert api_as(owner).delete(f"/api/v1/databases/{database.pk}/").status_code == 202
    assert Operation.objects.get(kind="pause").state == "cancelled"


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"is_shared": True}, "shared_deployment"),
        ({"managed": False}, "not_managed"),
        ({"state": "creating"}, "not_ready"),
    ],
)
def test_only_a_ready_dedicated_database_is_paused(fields, code, post):
    Deployment.objects.update(**fields)
    assert post("pause")["code"] == code


def test_a_heroku_add_on_neither_pauses_nor_expires(add_ons, api_as, operator):
    add_ons.provisioned()
    route, api = (
        f"/api/v1/databases/{Database.objects.get(heroku_resource__isnull=False).pk}/",
        api_as(operator),
    )
    assert api.post(f"{route}pause/").json()["code"] == "heroku_add_on"
    assert api.patch(route, {"expires_in_minutes": 5}, format="json").json()["code"] == "heroku_add_on"


def test_a_silent_host_keeps_it_from_pausing(post):
    Member.objects.filter(number=2).update(host=(agent := make_agent(1)))
    Host.objects.filter(pk=agent.pk).update(seen_at=timezone.now() - DAY)
    assert post("pause")["code"] == "host_silent"


def test_a_change_is_refused_with_the_way_out(post, database):
    mark_paused(database)
    answers = [post("restart", "deployments"), post("backups"), post("users", name="ann", rights="read")]
    assert all(answer["detail"].endswith("(state: paused). Resume it first.") for answer in answers), answers


def test_it_is_neither_started_nor_backed_up_nor_moved_and_keeps_its_room(database, monkeypatch):
    monkeypatch.setattr("provisioning.runtime.members.member_user", lambda: UnixUser(-1, -1))
    Deployment.objects.update(memory_mb=1024)
    mark_paused(database)
    Host.objects.update(draining_since=timezone.now())
    with later(3 * DAY.total_seconds()):
        schedule.start_due()
    host, members = Host.objects.get(), list(Member.objects.all())
    assert (Operation.objects.count(), processes.start(members[0])) == (0, False)
    assert placement.used_mb([host]) == {host.pk: 3072}
    assert all("paused" in str(resident) for resident in reports.residents(host, members))


def test_its_newest_backup_never_expires(database, owner):
    _, kept, deleted = (make_backup(database, days * DAY) for days in (3, 2, 1))
    policies.replan(database)
    mark_paused(database)
    backups.delete(owner, deleted)
    with later(400 * DAY.total_seconds()):
        retention.prune()
    assert list(database.backups.good()) == [kept]


def test_its_alerts_resolve_and_none_fires(scene):
    scene.fire()
    mark_paused(scene.database)
    scene.run(7200, step=600, sample=False)
    assert Alert.objects.get().resolution == "paused"


def test_a_delayed_member_is_not_behind_by_the_length_of_the_pause(scene):
    late = scene.add_database(
        "late", layout=({}, {}, {"priority": 0, "votes": 0, "secondaryDelaySecs": 3600})
    )
    late.paused_periods.create(since=timezone.now() - DAY, until=timezone.now(), stored_bytes=0)
    scene.set(late.deployment.members.last(), lag=80_000)
    scene.run(3000, step=600)
    assert scene.open == []
    scene.run(720, step=30)
    assert scene.open == [("replication_lag", "critical")]


def test_the_admin_tab_pauses_and_resumes(browse_as, member, viewer, database):
    browser, page = browse_as(member), f"/databases/{database.pk}/"
    assert "While paused it costs $0 a month" in words(browser.get(f"{page}admin/"))
    assert browse_as(viewer).post(f"{page}admin/pause/").status_code == 403
    assert "is not paused" in words(browser.post(f"{page}admin/resume/"))
    browser.post(f"{page}admin/pause/", {"decline_backup": "on"})
    assert Operation.objects.filter(kind="pause", params__backup=False).update(state="succeeded")
    mark_paused(database)
    assert words(browser.post(f"{page}admin/pause/")).count("is already paused") == 1
    assert "Resume database" in words(browser.get(f"{page}admin/"))
    assert "Resume database" not in words(browse_as(viewer).get(f"{page}admin/"))
    browser.post(f"{page}admin/resume/")
    assert Deployment.objects.get().state == "resuming"


@pytest.mark.parametrize(
    "tab",
    [
        "",
        "console/",
        "indexes/",
        "activity/",
        "charts/",
        "alerts/",
        "members/",
        "backups/",
        "users/",
        "security/",
    ],
)
def test_every_tab_says_that_it_is_paused(tab, browse_as, member, database):
    mark_paused(database)
    assert "Paused. It keeps its data" in words(browse_as(member).get(f"/databases/{database.pk}/{tab}"))
