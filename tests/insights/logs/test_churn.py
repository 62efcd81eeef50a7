import random
import time
from datetime import timedelta

import pytest
from django.utils import timezone

from insights.churn import reader
from insights.churn.findings import current_churn
from insights.churn.reader import LogReader
from insights.churn.tally import Tally
from insights.logs.maintenance import LogMaintenance
from insights.models import Churn
from provisioning.runtime import members
from tests.support.inside import sandbox_beside
from tests.support.logs import NOON, append, archive, connection, in_order, jobs, line


def found_in(connections, now):
    tally = Tally()
    for text in in_order(connections):
        tally.read(text.encode())
    return tally.findings(now)


def test_a_connection_for_each_job_is_named_and_monitors_are_not_counted():
    monitors = [connection(n, NOON + n / 4, NOON + n / 4 + 0.2, user=None) for n in range(480)]
    (finding,) = found_in(jobs(240, NOON) + monitors, NOON + 120)
    assert finding.subject == "mailer (nodejs)"
    assert finding.sentence.startswith(
        'The application "mailer" at 10.0.0.7, using nodejs 6.3.0, logs in and disconnects 120 times a'
    )


def test_jobs_on_many_machines_are_one_application():
    spread = [connection(n, NOON + n / 2, NOON + n / 2 + 1, address=f"10.0.0.{n % 50}") for n in range(100)]
    (finding,) = found_in(spread, NOON + 60)
    assert "at 10.0.0.0, 10.0.0.1, 10.0.0.2 and 47 other addresses" in finding.sentence


def test_jobs_are_found_beside_the_same_applications_pool():
    pool = [connection(n, NOON, address="10.0.0.9") for n in range(500)]
    assert [finding.addresses for finding in found_in(pool + jobs(70, NOON), NOON + 60)] == [["10.0.0.7"]]


@pytest.mark.parametrize("seed", range(10))
def test_a_pool_that_starts_fails_over_twice_and_stops_is_no_churn(seed):
    chance = random.Random(seed)
    size, moments = chance.randrange(20, 400), [NOON + 50 * n for n in range(4)]
    pool = [
        connection(
            life * size + n, moments[life] + chance.uniform(1, 10), moments[life + 1] + chance.random()
        )
        for life in range(3)
        for n in range(size)
    ]
    assert found_in(pool, NOON + 160) == []


def test_a_release_that_replaces_old_connections_one_by_one_is_no_churn():
    old = [connection(n, NOON - 4000 + n * 10, NOON + n / 2) for n in range(300)]
    new = [connection(1000 + n, NOON + n / 2) for n in range(300)]
    assert found_in(old + new, NOON + 160) == []


@pytest.mark.parametrize(
    "client", [{"user": "__system", "db": "local"}, {"user": "changeover-reader"}, {"app": "changeover"}]
)
def test_the_control_plane_and_the_members_do_not_count(client):
    assert found_in(jobs(200, NOON, **client), NOON + 100) == []


def test_a_few_jobs_are_no_churn_and_it_clears():
    assert found_in(jobs(59, NOON), NOON + 60) == []
    assert found_in(jobs(60, NOON), NOON + 60) != []
    assert found_in(jobs(200, NOON), NOON + 281) == []


def test_what_a_client_says_of_itself_cannot_break_the_count():
    tally = Tally()
    for doc in (None, "text", {"application": 7, "driver": {"name": ["x"]}}):
        tally.read(line(id=51800, doc=doc).encode())
    tally.read(line(id=5286306, user={}, db=1).encode())
    for text in in_order(jobs(60, NOON, app="a\0b\n" + "c" * 500)):
        tally.read(text.encode())
    (finding,) = tally.findings(NOON + 60)
    assert finding.subject == f"ab {'c' * 86} (nodejs)"


def test_each_line_is_read_once_across_a_rotation_and_an_idle_log_is_not_opened(tmp_path, monkeypatch):
    log, lines = tmp_path / "mongod.log", in_order(jobs(90, NOON))
    follower = LogReader(log)
    append(log, *lines[:100])
    assert follower.findings(NOON + 60) == []
    append(log, *lines[100:200])
    log.rename(archive(log))
    append(log, *lines[200:])
    assert follower.findings(NOON + 60)[0].logins_per_minute == 90
    monkeypatch.setattr(reader.files, "opened", None)
    assert follower.findings(NOON + 60)[0].logins_per_minute == 90
    assert follower.findings(NOON + 300) == []


def test_of_a_flood_only_the_end_is_read(tmp_path, monkeypatch):
    log, lines = tmp_path / "mongod.log", in_order(jobs(500, NOON, every=0.1))
    monkeypatch.setattr(reader, "MOST_BYTES", len("".join(lines)) // 5)
    append(log, line("started"))
    follower = LogReader(log)
    follower.findings(NOON)
    append(log, *lines)
    assert 95 <= follower.findings(NOON + 60)[0].logins_per_minute <= 100


def test_churn_is_stored_for_its_own_sandbox_shown_and_removed(
    shop, log, team, other_team, api_as, browse_as, viewer, time_machine
):
    mine, theirs = sandbox_beside(shop, team), sandbox_beside(shop, other_team)
    append(log, *in_order(jobs(80, time.time() - 50, db=mine.namespace, app="<mailer>")))
    maintenance = LogMaintenance()
    maintenance.run()
    assert [(row.database_id, row.logins_per_minute) for row in current_churn()] == [(mine.pk, 80)]
    assert current_churn([shop.pk, theirs.pk]) == []
    (shown,) = api_as(viewer).get(f"/api/v1/databases/{mine.pk}/connection-churn/").json()["results"]
    assert (shown["application"], shown["driver"], shown["addresses"]) == (
        "<mailer>",
        "nodejs 6.3.0",
        ["10.0.0.7"],
    )
    page = browse_as(viewer).get(f"/databases/{mine.pk}/activity/").text
    assert "&lt;mailer&gt;" in page
    assert "Make one <code>MongoClient</code>" in page
    time_machine.move_to(timezone.now() + timedelta(minutes=4))
    maintenance.run()
    assert not Churn.objects.exists()


def test_the_fleets_churn_is_one_query_with_one_row_for_a_subject(shop, django_assert_num_queries):
    for member, count in zip(shop.deployment.members.all(), (70, 90), strict=True):
        append(members.mongod_of(member).log, *in_order(jobs(count, time.time() - 50)))
    LogMaintenance().run()
    with django_assert_num_queries(1):
        assert [row.logins_per_minute for row in current_churn()] == [90]
    Churn.objects.update(measured_at=timezone.now() - timedelta(minutes=6))
    assert current_churn() == []


def test_an_idle_host_costs_one_query(shop, log, django_assert_num_queries):
    append(log, line())
    maintenance = LogMaintenance()
    maintenance.run()
    with django_assert_num_queries(1):
        maintenance.run()


def test_one_members_trouble_does_not_stop_the_others_rotation(shop, log, settings, caplog):
    settings.LOG_MB = 0.05
    log.parent.parent.mkdir()
    log.parent.write_text("not a folder")
    other = members.mongod_of(shop.deployment.members.last())
    append(other.log, line() * 1000)
    (other.folder / "log.offset").write_text(str(other.log_size))
    LogMaintenance().run()
    assert other.log_size == 0
    assert "Could not rotate the log of db1:27017" in caplog.text
