"""Rows of backups and slices, made again from the real store."""

import json
from datetime import timedelta

import pytest
from django.utils import timezone

from provisioning.backups import capture, descriptions, key, relisting
from provisioning.drivers import store
from provisioning.models import Backup, BackupPolicy, Operation
from tests.support.rows.databases import make_backup, make_database

pytestmark = pytest.mark.usefixtures("own_home")
HOUR = timedelta(hours=1)


@pytest.fixture
def database(team, own_home):
    key.ensure()
    return make_database(team)


def position(hours_ago):
    return int((timezone.now().replace(minute=0, second=0) - hours_ago * HOUR).timestamp()) << 32


def stored_backup(database, hours_ago):
    descriptions.write(backup := make_backup(database, hours_ago * HOUR, position=position(hours_ago)))
    return backup


def test_what_is_newer_than_the_rows_is_listed_and_what_is_gone_is_not(database):
    expired, kept, new = (stored_backup(database, hours) for hours in (9, 6, 2))
    marks = {hours: position(hours) for hours in range(8)}
    for since, until in ((7, 6), (6, 5), (6, 4), (3, 2), (2, 1)):
        store.put(f"{database.pk}/oplog/{marks[since]}-{marks[until]}.bson.zst.age", b"entries")
    gone = {"name": f"{database.pk}/oplog/1-2.bson.zst", "after": 1, "last": 2, "chain": 1, "stored_bytes": 1}
    database.oplog_slices.create(last_at=timezone.now(), **gone)
    BackupPolicy.objects.update(position=marks[6], chain=marks[7])
    store.remove_folder(expired.folder)
    Backup.objects.filter(pk=new.pk).delete(), Operation.objects.filter(pk=new.operation_id).delete()

    assert relisting.relist_all() == [
        "Listed 1 backup and 4 slices of oplog that only the backup store had a record of.",
        "No longer listed, since the backup store lacks them: 1 backup.",
    ]
    assert [(b.pk, b.created_at) for b in database.backups.sound()] == [
        (b.pk, b.created_at) for b in (new, kept)
    ]
    chains = [(chain.after, chain.last) for chain in capture.chains_of(database)]
    assert chains == [(marks[7], marks[4]), (marks[3], marks[1])]
    assert BackupPolicy.objects.values_list("position", "chain").get() == (marks[1], marks[3])
    assert relisting.relist_all() == []


def test_a_backup_of_format_1_is_listed_and_an_unfinished_or_unreadable_one_is_not(database, own_home):
    first, unfinished, altered = (stored_backup(database, hours) for hours in (3, 2, 1))
    Backup.objects.all().delete()
    for backup in (first, unfinished):
        store.remove_folder(backup.folder)
        sums = store.put(f"{backup.folder}/SHA256SUMS", b"sums")
    about = {"database": "shop", "version": "7.0.34", "is_replicated": True, "position": first.position}
    about["consistent_at"] = first.consistent_at.isoformat()
    store.put(f"{first.folder}/backup.json", json.dumps(about).encode())
    (own_home.backups / altered.folder / descriptions.NAME).write_text("rubbish")
    assert altered.folder in relisting.relist_all()[-1]
    assert list(Backup.objects.values_list("pk", "sha256", "position")) == [
        (first.pk, sums.sha256, first.position)
    ]


def test_a_store_that_lacks_everything_is_taken_for_the_wrong_one(database):
    backup = make_backup(database)
    assert "Check CHANGEOVER_BACKUP_BUCKET" in relisting.relist_all()[0]
    assert list(database.backups.all()) == [backup]
