"""The schedule and retention, on rows and the real store."""

import os
from dataclasses import astuple
from datetime import timedelta

import pytest
from django.conf import settings
from django.utils import timezone

from provisioning.backups import capture, policies, repositories, retention, schedule
from provisioning.backups.jobs.capture import Receipt
from provisioning.drivers import store
from provisioning.drivers.repository import Repository
from provisioning.models import BackupPolicy, Host, Operation
from tests.support.backup_bench import use_own_home
from tests.support.rows.databases import make_backup, make_database, make_host, make_operation, make_slice

DAY = timedelta(days=1)


@pytest.fixture
def database(team):
    return make_database(team)


def pruned(database):
    policies.replan(database)
    retention.prune()
    return list(database.backups.all())


def test_old_backups_go_with_their_files_and_the_oplog_that_only_they_needed(database):
    old, kept, newest = (make_backup(database, days * DAY) for days in (10, 8, 1))
    slices = [
        make_slice(database, since * DAY, until * DAY, chain=1) for since, until in ((10, 9), (9, 5), (5, 0))
    ]
    for backup in (old, kept):
        store.put(f"{backup.folder}/download/000000", b"data")
    assert pruned(database) == [newest, kept]
    assert list(database.oplog_slices.order_by("last")) == slices[1:]
    names = (old.folder, slices[0].name, kept.folder, slices[1].name)
    assert [(settings.HOME.backups / name).exists() for name in names] == [False, False, True, True]


def test_the_newest_backup_stays_however_old_and_so_does_one_that_is_being_restored(database, team):
    _, in_use, newest = (make_backup(database, days * DAY) for days in (50, 40, 30))
    make_operation(make_database(team, "copy"), "restore", params={"backup": str(in_use.pk)})
    assert pruned(database) == [newest, in_use]


def test_a_backup_that_was_never_finished_is_removed_once_its_operation_has_ended(database):
    _, running = (make_backup(database, state="taking") for _ in range(2))
    Operation.objects.filter(pk=running.operation_id).update(state="running")
    assert pruned(database) == [running]


def assigned(database, age, member="a:1", **fields):
    repositories.assign(backup := make_backup(database, age, member=member, **fields))
    return backup


def test_a_members_backups_share_a_repository_until_one_is_damaged_and_then_another_is_due(database):
    older, other, newest = (
        assigned(database, DAY / 2),
        assigned(database, DAY / 3, "b:1"),
        assigned(database, DAY / 4),
    )
    assert older.repository == newest.repository != other.repository
    policies.record_restore_test(older, is_sound=False)
    assert ("shop", "backup") in started()
    assert assigned(database, DAY / 5).repository != older.repository


def test_what_a_failed_try_stored_is_removed_when_the_next_reads_another_member(database):
    backup = assigned(database, DAY, state="taking")
    store.put(pack := f"{backup.repository}/data/00/00", b"data")
    repositories.release(backup)
    backup.member, backup.state, backup.repository = "b:1", "good", ""
    backup.save()
    assert (pruned(database), store.exists(pack)) == ([backup], False)


@pytest.mark.real
def test_backups_leave_their_repository_one_by_one_and_what_they_share_is_counted_once(
    database, settings, tmp_path
):
    home, data, backups = use_own_home(settings, tmp_path), os.urandom(2**22), []
    for days in (20, 10):
        backups.append(backup := assigned(database, days * DAY))
        place = Repository(home, backup.repository)
        with place.saving(str(backup.pk), b"head") as intake:
            intake.write(data)
            backup.sha256, backup.stored_bytes = astuple(intake.commit())
        backup.save()
    [kept] = pruned(database)
    assert (place.snapshots, round(kept.stored_bytes / len(data), 1)) == ([backups[1].sha256], 1)
    database.backups.update(state="discarded")
    assert (pruned(database), store.exists(place.folder)) == ([], False)


def started():
    schedule.start_due()
    return sorted(Operation.objects.unfinished().values_list("database__name", "kind"))


def test_what_is_due_starts_once_and_a_failure_is_tried_again_later(database, time_machine):
    time_machine.move_to(timezone.now())
    make_backup(database, DAY / 2)
    BackupPolicy.objects.update(proven_at=timezone.now() - 6 * DAY)
    policies.replan(database)
    assert started() == []
    time_machine.shift(DAY * 0.6)
    assert started() == started() == [("shop", "backup")]
    Operation.objects.unfinished().update(state="failed")
    assert started() == []
    time_machine.shift(DAY * 0.5)
    assert started() == [("shop", "backup"), ("shop", "drill")]


def make_due(team, name, host):
    database = make_database(team, name)
    database.deployment.members.update(host=host)
    BackupPolicy.objects.filter(database=database).update(next_backup_at=timezone.now())
    return database


def names(operations):
    return [name for name, _ in operations]


def test_a_fleet_that_is_due_at_once_is_backed_up_two_at_a_time_on_each_host(team):
    for letter in "ab":
        host = Host.objects.create(pk=letter, name=letter)
        for number in range(4):
            make_due(team, f"{letter}{number}", host)
    assert names(started()) == names(started()) == ["a0", "a1", "b0", "b1"]
    Operation.objects.update(state="running", created_at=timezone.now() - DAY)
    Operation.objects.filter(database__name="b0").update(state="succeeded")
    assert names(started()) == ["a0", "a1", "b1", "b2"]


def test_a_backup_counts_on_the_host_of_the_member_that_was_read_last(team):
    first, second = make_host(), Host.objects.create(pk="b", name="b")
    for number in range(3):
        database = make_due(team, f"db{number}", first)
    source = database.deployment.members.last()
    database.deployment.members.filter(pk=source.pk).update(host=second)
    make_backup(database, DAY, member=source.address)
    assert {("db0", "backup"), ("db1", "backup"), ("db2", "backup")} <= {*started()}


def test_a_backup_that_waits_for_another_operation_holds_up_no_other(team):
    for number in range(3):
        make_due(team, f"db{number}", make_host())
    assert len(started()) == 2
    Operation.objects.update(created_at=timezone.now() - DAY)
    assert len(started()) == 3


@pytest.mark.parametrize("days", [0.6, 20])
def test_a_damaged_backup_is_replaced_at_once_and_ends_no_older_one(database, days):
    sound, damaged = make_backup(database, days * DAY), make_backup(database, DAY / 2)
    policies.record_restore_test(damaged, is_sound=False)
    assert [base.position for base in capture.bases_of(database)] == [sound.position]
    assert (sound in pruned(database), started()) == (True, [("shop", "backup")])


def test_a_slice_that_does_not_follow_on_is_a_hole_whose_backup_no_replanning_puts_off(database):
    backup = make_backup(database, DAY / 2)
    policies.replan(database)
    for after, last in ((0, 10), (5, 20), (30, 40)):
        span = {"after": backup.position + after, "last": backup.position + last}
        stored = {"last_at": timezone.now(), "name": "", "stored_bytes": 1, "sha256": ""}
        capture._record_slice(Receipt(str(database.pk), **span, **stored))
    assert [(c.after - backup.position, c.last - backup.position) for c in capture.chains_of(database)] == [
        (0, 20),
        (30, 40),
    ]
    policies.replan(database)
    assert started() == [("shop", "backup")]


def test_saving_the_policy_does_not_excuse_an_overdue_backup(database):
    make_backup(database, 3 * DAY)
    BackupPolicy.objects.update(backup_due_at=(due_at := timezone.now() - 2 * DAY))
    policies.replan(database)
    assert BackupPolicy.objects.get().backup_due_at == due_at
