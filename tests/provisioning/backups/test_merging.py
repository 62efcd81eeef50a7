"""Merging the oplog's small slices, on rows and the real store."""

from datetime import timedelta

import pytest
import zstandard
from django.utils import timezone

from provisioning.backups import capture, key, merging, turns
from provisioning.backups.jobs.capture import Receipt, store_slice
from provisioning.drivers import store
from provisioning.drivers.oplog import Excerpt
from provisioning.models import BackupPolicy
from tests.support.rows.databases import make_backup, make_database, make_operation

HOUR = timedelta(hours=1)


@pytest.fixture
def database(team):
    key.ensure()
    return make_database(team)


def capture_for(database, start, count, entries=lambda n: b"%d;" % n):
    """Slices of 10 s each, in one chain."""
    positions = [int(start.timestamp()) + 10 * n << 32 for n in range(count + 1)]
    for n in range(count):
        span = {
            "after": positions[n],
            "last": positions[n + 1],
            "last_at": start + timedelta(seconds=10 * n + 10),
        }
        name, stored = store_slice(f"{database.pk}/oplog", Excerpt(**span, entries=entries(n)))
        database.oplog_slices.create(
            **span, chain=positions[0], name=name, sha256=stored.sha256, stored_bytes=stored.size
        )


def earlier(hours, minute=0):
    return timezone.now().replace(minute=minute, second=0, microsecond=0) - hours * HOUR


def held(database):
    """Each slice's entries. The store must hold those slices and no others."""
    slices = database.oplog_slices.order_by("last")
    assert store.names_in(f"{database.pk}/oplog") == [piece.name.rpartition("/")[2] for piece in slices]
    return [zstandard.decompress(store.get(piece.name, piece.sha256)) for piece in slices]


def test_each_past_hour_becomes_one_slice_and_nothing_is_lost_or_bridged(database):
    capture_for(database, earlier(3, 59), 12)
    capture_for(database, earlier(2, 30), 3)
    capture_for(database, timezone.now(), 2)
    chains = capture.chains_of(database)
    for _ in range(2):
        merging.merge(database)
        assert held(database) == [b"0;1;2;3;4;", b"5;6;7;8;9;10;11;", b"0;1;2;", b"0;", b"1;"]
        assert capture.chains_of(database) == chains


def test_a_damaged_slice_stays_apart_and_a_merged_one_stays_small(database):
    capture_for(database, earlier(2), 9, lambda n: bytes(store.PART_BYTES // 3 + 1))
    database.oplog_slices.filter(pk=database.oplog_slices.order_by("last")[2].pk).update(is_damaged=True)
    merging.merge(database)
    assert [len(entries) // (store.PART_BYTES // 3) for entries in held(database)] == [2, 1, 3, 3]


def test_nothing_is_merged_under_a_restore(database, team):
    capture_for(database, earlier(2), 3)
    make_operation(make_database(team, "copy"), "restore", params={"backup": str(make_backup(database).pk)})
    merging.merge(database)
    assert len(held(database)) == 3


def test_what_an_interrupted_merge_left_is_removed_by_the_next(database, monkeypatch):
    capture_for(database, earlier(2), 3)
    with monkeypatch.context() as patch:
        patch.setattr(merging, "_remove_covered", lambda database: None)
        merging.merge(database)
    merging.merge(database)
    assert held(database) == [b"0;1;2;"]


def test_an_hour_that_cannot_be_read_holds_up_no_other(database):
    capture_for(database, earlier(3), 2)
    store.put(database.oplog_slices.first().name, b"other")
    capture_for(database, earlier(2), 3)
    merging.merge(database)
    assert database.oplog_slices.count() == 3


def test_a_late_receipt_for_what_has_been_merged_makes_no_row(database):
    capture_for(database, earlier(2), 3)
    late = database.oplog_slices.order_by("last")[1]
    merging.merge(database)
    capture._record_slice(
        Receipt(str(database.pk), late.after, late.last, late.last_at, late.name, 1, late.sha256)
    )
    assert held(database) == [b"0;1;2;"]


def test_every_database_has_one_turn_an_hour_however_seldom_that_is_asked(team, time_machine):
    ids, had = sorted(make_database(team, f"db{n}").pk for n in range(8)), []
    time_machine.move_to(earlier(-5, 20), tick=False)
    turns.due("test", BackupPolicy.objects.all())
    for minutes in (1, 0, 25, 1, 30, 3):
        time_machine.shift(timedelta(minutes=minutes))
        had += turns.due("test", BackupPolicy.objects.all())
    assert sorted(had) == ids
