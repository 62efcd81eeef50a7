"""The operators' Fleet page."""

from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from alerts.models import Alert
from fleet.models import Campaign
from provisioning.models import BackupPolicy, Version
from tests.support.rows.hosts import fall_silent, make_agent, make_on
from tests.support.rows.pages import make_database, make_operation, url, words


@pytest.fixture
def client(browse_as, operator):
    return browse_as(operator)


def ago(**span):
    return timezone.now() - timedelta(**span)


def test_only_operators_see_it_and_a_quiet_fleet_says_so(client, browse_as, owner):
    assert browse_as(owner).get("/fleet/").status_code == 403
    assert browse_as(owner).get("/fleet/?list=operations").status_code == 403
    assert client.get("/fleet/?list=nothing").status_code == 404
    assert words(client.get("/fleet/"), "alerts") == "Open alerts No alert is open."


def test_it_lists_what_failed_lately_or_is_stuck_and_not_what_merely_waits(client, team):
    old = {"progressed_at": ago(hours=2)}
    cases = {
        "failed-today": {"state": "failed", "finished_at": ago(hours=1)},
        "stalled": old,
        "failed-long-ago": {"state": "failed", "finished_at": ago(days=2)},
        "awaits-a-cutover": old | {"asks": "Cut over"},
        "busy": {},
    }
    made = {
        name: make_operation(make_database(team, f"db-{name}"), title=name, **case)
        for name, case in cases.items()
    }
    make_operation(made["busy"].database, "backup", "queued", title="in-line", **old)
    clone = make_operation(make_database(team, "db-clone"), title="awaits-a-backup", **old)
    clone.params = {"after": str(made["busy"].pk)}
    clone.save()
    page = client.get("/fleet/")
    assert "awaits-a-backup" not in words(page, "failures")
    failures, running = (words(page, card).split() for card in ("failures", "operations"))
    names = [*cases, "in-line"]
    assert [word for word in failures if word in names] == ["stalled", "failed-today"]
    assert {word for word in running if word in names} == {"stalled", "awaits-a-cutover", "busy", "in-line"}
    assert url("operation", made["failed-today"]) in page.text


def test_a_backup_is_late_after_an_hour_unless_its_database_is_paused(client, team):
    for name, state, minutes in [("late", "ready", 70), ("due", "ready", 50), ("resting", "paused", 70)]:
        database = make_database(team, name, state=state)
        BackupPolicy.objects.filter(database=database).update(backup_due_at=ago(minutes=minutes))
    assert words(client.get("/fleet/"), "backups").startswith("Late backups 1 late Acme")


def test_the_versions_and_hosts_that_need_work_come_first(client, team):
    roomy, full, silent = (make_agent(n, capacity_mb=mb) for n, mb in [(1, 4096), (2, 1024), (3, None)])
    fall_silent(silent)
    make_on(team, [roomy, full], "old", version="6.0.16")
    make_on(team, [roomy], "new", version="8.0.23")
    Version.objects.filter(version="8.0.23").update(channel="withdrawn")
    page = client.get("/fleet/")
    withdrawn, ended = words(page, "versions").split("MongoDB ")[1:]
    assert (withdrawn.split()[0], withdrawn.split()[-1]) == ("8.0.23", "Withdrawn")
    assert ended.startswith("6.0.16 1 deployment · support ended on 2025-07-31")
    hosts = [line.partition(" ·")[0] for line in words(page, "hosts").split("agent-")[1:]]
    assert hosts == ["3 0 MB used, no limit", "2 0 MB free of 1,024 MB", "1 2,048 MB free of 4,096 MB"]


def test_long_lists_are_capped_and_cost_no_more_queries(client, team):
    def add(number):
        database = make_on(team, [make_agent(number)], f"db-{number}", version=f"7.0.{number}")
        BackupPolicy.objects.update(backup_due_at=ago(days=1))
        make_operation(database)
        make_operation(database, state="failed", finished_at=ago(hours=1))
        about = {"team": team, "database": database, "since": ago(hours=1)}
        Alert.objects.create(key=number, kind="cpu", severity="warning", **about)
        Campaign.objects.create(version="8.0.23", from_versions=[], notice_hours=1)

    def queries():
        with CaptureQueriesContext(connection) as captured:
            client.get("/fleet/")
        return len(captured)

    add(1)
    with_one = queries()
    for number in range(2, 8):
        add(number)
    assert queries() == with_one
    page = client.get("/fleet/")
    assert words(page).count("Show all") == 7
    assert words(page, "backups").endswith("Show all 7")
    assert words(page, "backups").count("db-") == 5
    assert 'href="/fleet/?list=backups"' in page.text
    assert words(client.get("/fleet/?list=backups"), "backups").count("db-") == 7
