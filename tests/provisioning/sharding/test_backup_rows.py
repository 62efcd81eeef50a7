"""A cluster's backups as rows: its parts' capture, retention, places and charges."""

import shutil
from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from controlplane.accounts.models import Event
from provisioning.backups import (
    capture,
    descriptions,
    key,
    parts,
    policies,
    recovery,
    relisting,
    replays,
    retention,
    services,
)
from provisioning.backups.jobs.capture import Receipt
from provisioning.models import Backup, BackupPolicy, Database, Operation
from provisioning.restores import clusters
from tests.support.rows.clusters import make_cluster
from tests.support.rows.databases import make_backup, make_host, make_operation
from tests.support.rows.hosts import make_agent

PARTS = ("config", "shard0", "shard1")
NOW = timezone.now().replace(microsecond=0)


def at(seconds_ago):
    return NOW - timedelta(seconds=seconds_ago)


def position(seconds_ago):
    return int(at(seconds_ago).timestamp()) << 32


@pytest.fixture
def big(owner, team):
    make_host()
    return make_cluster(owner, team)


def backed_up(database, seconds_ago, members=("", "", "")):
    age, reached = timezone.now() - at(seconds_ago), position(seconds_ago)
    whole = make_backup(database, age, position=reached, shard_keys={})
    for name, member in zip(PARTS, members, strict=True):
        own = {"part": name, "whole": whole.pk, "member": member, "oplog": [["own", "", reached + 1]]}
        make_backup(database, age, position=reached, **own)
    policies.replan(database)
    return whole


def captured(database, part, since, until):
    receipt = Receipt(str(database.pk), position(since), position(until), at(until), "name", 1, "", part)
    capture._record_slice(receipt)


def test_a_cluster_is_captured_as_far_as_its_slowest_part(big):
    whole = backed_up(big, 600)
    assert {name.partition(".")[2]: len(args.addresses) for name, args in capture._sets().items()} == (
        dict.fromkeys(PARTS, 3)
    )
    for part, until in zip(PARTS, (100, 300, 100), strict=True):
        captured(big, part, 600, until)
    assert BackupPolicy.objects.get().captured_at == at(300)
    assert [each.position for each in capture._sets().values()] == [position(n) for n in (100, 300, 100)]
    [stretch] = services.window_of(big).restorable
    assert at(302) < stretch.end == replays.last_moment(whole, NOW) < at(301)


def test_a_gap_in_one_part_is_a_hole_and_makes_a_backup_due(big):
    backed_up(big, 600)
    for part, since, until in (*((part, 600, 400) for part in PARTS), ("shard1", 300, 100)):
        captured(big, part, since, until)
    for part in PARTS[:2]:
        captured(big, part, 400, 100)
    policies.replan(big)
    assert [hole.end for hole in services.window_of(big).holes] == [None]
    assert BackupPolicy.objects.get().next_backup_at <= timezone.now()
    assert Event.objects.filter(kind="backup.hole").count() == 1


def test_a_fault_in_a_parts_own_oplog_damages_the_backup_and_a_later_one_only_that_slice(big):
    whole = backed_up(big, 600)
    for part in PARTS:
        captured(big, part, 600, 100)
    policies.mark_unreplayable(whole.parts[2], position(200))
    assert [piece.part for piece in big.oplog_slices.filter(is_damaged=True)] == ["shard1"]
    assert list(big.backups.sound()) == [whole]
    policies.mark_unreplayable(whole.parts[2], position(600))
    assert list(big.backups.sound()) == []


def test_parts_are_never_listed_and_go_only_with_their_whole(big, owner, api_as):
    _, deleted, newest = (backed_up(big, days * 86_400) for days in (30, 20, 1))
    services.delete(owner, deleted)
    BackupPolicy.objects.update(keep_days=0)
    policies.replan(big)
    retention.prune()
    assert set(Backup.objects.all()) == {newest, *newest.parts}
    api = api_as(owner)
    assert [each["id"] for each in api.get("/api/v1/backups/").json()["results"]] == [str(newest.pk)]
    assert api.delete(f"/api/v1/backups/{newest.parts[1].pk}/").status_code == 404


def test_without_a_bucket_the_parts_are_copied_on_one_host_and_scattered_ones_are_not_merged(owner, team):
    agents = [make_agent(number) for number in (1, 2, 3)]
    big = make_cluster(owner, team)
    left = big.deployment.members.exclude(address__in=parts.off_common_host(big.deployment))
    assert {(m.part, m.host) for m in left.exclude(part="routers")} == {(part, agents[0]) for part in PARTS}
    assert not recovery.why_scattered(backed_up(big, 60, ["10.0.0.1:1"] * 3))
    scattered = backed_up(big, 30, [f"{agent.address}:1" for agent in agents])
    assert "local disks of several hosts" in recovery.why_scattered(scattered).reason


def test_a_copys_shards_beyond_its_plan_are_charged_like_added_ones(time_machine, owner, team, api_as):
    time_machine.move_to(datetime(2027, 6, 1, tzinfo=UTC), tick=False)
    make_host()
    make_operation(make_cluster(owner, team), "restore", params={"extra_shards": 2})
    Operation.objects.update(state="succeeded")
    assert api_as(owner).get(f"/api/v1/teams/{team.pk}/usage/").json()["expected_cost"] == "600.00"


def test_a_backup_whose_shard_is_not_described_is_not_listed_again(big):
    key.ensure()
    whole = backed_up(big, 600)
    for backup in (whole, *whole.parts[:-1]):
        descriptions.write(backup)
    Backup.objects.all().delete()
    relisting.relist(big)
    assert not Backup.objects.exists()


def test_a_host_needs_room_for_all_of_its_parts_together(big, settings):
    settings.MIN_FREE_DISK_MB = 0
    whole, host = backed_up(big, 600), make_host()
    big.deployment.members.update(host=host)
    for share, code in ((12, None), (6, "disk_full")):
        Backup.objects.update(file_bytes=shutil.disk_usage(settings.HOME.members).free // share)
        assert getattr(clusters.lack_of_room(big.deployment, whole, host), "code", None) == code


def test_a_deleted_cluster_counts_each_backup_once(big, owner, client):
    backed_up(big, 600)
    Database.objects.update(deleted_at=NOW)
    client.force_login(owner)
    assert [row.count for row in client.get("/databases/deleted/").context["page"]] == [1]
