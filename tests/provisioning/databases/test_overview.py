"""The Overview says whether a database is well, from stored rows alone."""

import re
import time
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from alerts.models import Alert
from provisioning.models import BackupPolicy, Database, Member
from tests.support import past_samples
from tests.support.rows.clusters import make_cluster
from tests.support.rows.databases import make_backup
from tests.support.rows.pages import make_database, make_operation, url, words
from tests.support.rows.sandboxes import make_sandbox


@pytest.fixture
def overview(browse_as, viewer):
    client = browse_as(viewer)
    return lambda database: client.get(url("database", database))


def verdict(response):
    return re.search(r'<article id="health" class="(\w+)"><p>(.*?)</p>', response.text).groups()


def open_alert(database, kind, severity, **fields):
    about = {"team": database.team, "database": database, "since": timezone.now()}
    return Alert.objects.create(key=kind, kind=kind, severity=severity, **about | fields)


def test_health_is_one_sentence_on_the_members(overview, team):
    cases = {
        "primary secondary secondary": ("good", "Healthy. All 3 members are up, and one is primary."),
        "standalone": ("good", "Healthy. Its server is up."),
        "primary secondary down": ("warning", "It has a primary, but 1 of 3 members is down."),
        "primary secondary recovering": (
            "busy",
            "It has a primary, and 1 of 3 members is starting or catching up.",
        ),
        "secondary down down": ("bad", "It has no primary, so writes fail."),
        "down": ("bad", "Its server is down, so reads and writes fail."),
    }
    found = {roles: verdict(overview(make_database(team, roles, tuple(roles.split())))) for roles in cases}
    assert found == cases


def test_a_planned_restart_is_no_fault(overview, database):
    Member.objects.filter(number=1).update(role="down", planned_restart_at=timezone.now())
    assert verdict(overview(database)) == (
        "busy",
        "It has a primary, but 1 of 3 members is restarting as planned.",
    )


def test_a_cluster_names_the_shard_without_a_primary_and_adds_up_the_others(overview, owner, team, host_row):
    cluster, now = make_cluster(owner, team), int(time.time())
    Member.objects.update(role="secondary", version="7.0.34")
    Member.objects.filter(part="routers").update(role="router")
    rates = dict.fromkeys(("queries", "inserts", "updates", "deletes", "getmores", "commands"), 10)
    for part in ("config", "shard0", "shard1"):
        past_samples.live_through(Member.objects.filter(part=part).first(), [now], **rates)
    assert "Operations 120 /s" in words(overview(cluster))
    Member.objects.filter(part="shard1").update(role="secondary")
    assert verdict(overview(cluster)) == ("bad", "There is no primary in shard1, so some operations fail.")


def test_it_is_not_called_healthy_on_old_data_or_beside_an_alert_that_the_reader_may_see(overview, database):
    open_alert(database, "cpu", "critical", audience="operators")
    assert verdict(overview(database))[0] == "good"
    alert = open_alert(database, "backup_overdue", "warning")
    page = overview(database)
    assert verdict(page) == ("warning", "All 3 members are up, and one is primary, but it has 1 open alert.")
    assert words(page, "open-alerts") == "Open alerts 1 Warning: Backup overdue"
    assert alert.get_absolute_url() in page.text
    alert.delete()
    for member in Member.objects.all():
        past_samples.live_through(member, [int(time.time()) - 600], member.role, connections=7)
    page = overview(database)
    assert verdict(page) == (
        "warning",
        "There is no current monitoring data, so this page may be out of date.",
    )
    assert "Connections No recent data Peak in 30 min: 7" in words(page)
    for member in Member.objects.all():
        past_samples.live_through(
            member, [int(time.time())], "down", trouble="login_refused", error="Refused."
        )
    assert verdict(overview(database)) == verdict(page)


def test_charts_and_storage_come_from_samples_and_more_members_cost_no_query(overview, team, database):
    now = int(time.time())
    primary, secondary, _ = database.deployment.members.all()
    # Nothing was sampled for ten minutes.
    moments = [*range(now - 1200, now - 900, 10), *range(now - 300, now + 1, 10)]
    past_samples.live_through(primary, moments, connections=lambda at: 90 if at < now - 600 else 30)
    past_samples.live_through(secondary, moments, "secondary", connections=5, lag=2.5)
    past_samples.measure(database, [now], lambda _: 2**30)
    alone = make_database(team, "alone", ("standalone",))
    with CaptureQueriesContext(connection) as of_one:
        overview(alone)
    count = len(of_one)
    with CaptureQueriesContext(connection) as of_three:
        page = overview(database)
    assert len(of_three) == count
    assert "Connections 30 Peak in 30 min: 90 Replication lag 2.5 s" in words(page)
    assert [path.count("M") for path in re.findall(r'<path d="(M[\d.]+,[^"]*)"', page.text)] == [2, 2]
    assert words(page, "storage") == "Storage 1.00 GB of the plan's 4.00 GB"


def test_a_sandbox_is_shown_nothing_of_its_neighbours(overview, team):
    sandbox, now = make_sandbox(team), int(time.time())
    for member in sandbox.deployment.members.all():
        past_samples.live_through(member, [now], member.role, connections=777)
    past_samples.measure(sandbox, [now], lambda _: 2**30)
    Database.objects.filter(pk=sandbox.pk).update(stored_bytes=2**20)
    page = overview(sandbox)
    assert verdict(page) == ("good", "Healthy. Its shared server is up.")
    assert words(page, "storage") == "Storage 1.0 MB of its quota of 512.0 MB"
    assert "Connections" not in words(page)


def test_the_last_backup_is_the_newest_that_is_not_damaged(overview, team, database):
    assert words(overview(database), "last-backup").startswith("Last backup None yet Next:")
    make_backup(database, timedelta(days=2))
    make_backup(database, is_damaged=True)
    BackupPolicy.objects.update(backup_due_at=timezone.now() - timedelta(days=1))
    assert words(overview(database), "last-backup").startswith("Last backup 2 days ago Late")
    watched = make_database(team, "watched", managed=False)
    assert "does not back up a watched database" in words(overview(watched), "last-backup")


def test_a_database_that_does_not_run_is_neither_healthy_nor_late(overview, team):
    paused, failed = (make_database(team, state, ("down",), state=state) for state in ("paused", "failed"))
    BackupPolicy.objects.update(backup_due_at=timezone.now() - timedelta(days=1))
    shown = words(overview(paused))
    assert "Paused. It keeps its data" in shown
    assert "No backups while it is paused" in shown
    assert "Healthy" not in shown
    assert verdict(overview(failed)) == ("bad", "It could not be created, and takes no connections.")
    assert "Last backup" not in words(overview(failed))


def test_only_a_migration_that_still_runs_promises_a_cutover(overview, database):
    Database.objects.update(restriction="migration")
    migration = make_operation(database, "migrate")
    assert "Read-only until the cutover" in words(overview(database))
    migration.state = "cancelled"
    migration.save()
    for state in ("ready", "deleting", "failed"):
        database.deployment.state = state
        database.deployment.save()
        shown = words(overview(database))
        assert not re.search("until the cutover|at the cutover|Migrating", shown)
        assert ("The copy may be incomplete" in shown) == (state == "ready")
