"""The control plane's own archives, on rows and the real store."""

import json
from contextlib import nullcontext
from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from alerts import sources
from alerts.rules.catalogue import Kind
from changeover_cli import from_store
from controlplane import backup_key
from controlplane.accounts.events import record_event
from controlplane.accounts.models import Event
from controlplane.processes import record_this_process
from controlplane.refusals import Refusal
from controlplane.state import tables
from provisioning.backups import key
from provisioning.doctor import recovery
from provisioning.doctor.findings import Caution, Fault
from provisioning.drivers import store
from provisioning.models import Authority
from provisioning.recovery import archives, uploads
from tests.support.archives import files_in
from tests.support.doctor import assert_finds, found
from tests.support.rows.databases import make_database, make_operation

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("own_home")]


@pytest.fixture(autouse=True)
def _in_the_tests_transaction(monkeypatch):
    monkeypatch.setattr(tables, "_snapshot", nullcontext)


def count_after_tick():
    uploads.upload_if_due()
    return len(archives.own())


def alerts():
    return [finding for _, _, finding in sources.SOURCES[Kind.ARCHIVE_FAILING](timezone.now())]


def test_an_archive_follows_each_change_that_matters_and_otherwise_the_hour(team, django_assert_num_queries):
    database = make_database(team)
    assert count_after_tick() == 1
    with django_assert_num_queries(1):
        uploads.upload_if_due()
    record_event(make_operation(database, "backup"), "operation.succeeded", "")
    record_event(database, "alert.fired", "")
    assert count_after_tick() == 1
    record_event(database, "database_user.added", "")
    assert count_after_tick() == 2
    record_event(make_operation(database, "add_member"), "operation.succeeded", "")
    assert count_after_tick() == 3
    # As from a transaction that began before the last archive, and has only now committed.
    Event.objects.create(kind="token.revoked", created_at=timezone.now() - timedelta(minutes=1))
    assert [count_after_tick(), count_after_tick()] == [4, 4]
    with time_machine.travel(timezone.now() + timedelta(minutes=61)):
        assert count_after_tick() == 5


def test_the_store_says_what_it_holds_and_nothing_secret_in_the_clear(team, own_home):
    database = make_database(team, "caf\u00e9")
    uploads.upload_if_due()
    (stored,) = archives.own()
    assert "caf\u00e9" in files_in(store.read(stored.name))["provisioning_database.jsonl"].decode()
    (entry,) = json.loads(store.read(f"{stored.folder}/databases-{stored.installation}.json.age"))
    assert (entry["folder"], entry["name"], entry["team"]) == (str(database.pk), "caf\u00e9", team.name)
    clear = [path for path in own_home.backups.rglob("*.*") if not path.read_bytes().startswith(b"age-enc")]
    assert clear == [own_home.backups / "README.txt"]
    assert key.ensure() not in clear[0].read_text()


def test_thinning_spares_other_installations_and_recover_does_not_guess_between_them():
    foreign = (
        f"{archives.folder_of(backup_key.generate())}/changeover-20200101-000000-000000-00000000.tar.gz.age"
    )
    key.ensure(), store.put(foreign, b"")
    uploads.upload_now()
    (lost,) = archives.own()
    # As after `up` on an empty SQL database, in a home that still has the key.
    Authority.objects.all().delete()
    for _ in range(12):
        uploads.upload_now()
    assert len(archives.own()) in (10, 11)
    assert store.exists(foreign)
    with pytest.raises(Refusal, match=f"Choose with --archive: {lost.file} or "):
        from_store._choose(archives.stored(key.ensure()), None)


def test_a_failing_upload_alerts_and_fails_the_doctor_until_one_succeeds(own_home):
    assert_finds(Caution, "is missing", recovery.archive)
    own_home.backups.write_text("not a folder")
    uploads.upload_if_due()
    assert "Cannot store the control plane's archive" in alerts()[0].sentence
    assert_finds(Fault, "Cannot store", recovery.archive)
    own_home.backups.unlink()
    uploads.upload_if_due()
    assert (alerts(), found(recovery.archive)) == ([], [])
    record_this_process(own_home.run / "control-plane.process")
    with time_machine.travel(timezone.now() + timedelta(hours=2)):
        assert_finds(Fault, "newest archive in the backup store is from", recovery.archive)
