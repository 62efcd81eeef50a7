from datetime import UTC, datetime, timedelta

import pytest

from provisioning.domain.layout import MemberConfig
from provisioning.recovery.rules import thinning
from provisioning.recovery.rules.sources import Remains, Source, source_for, source_for_parts

NOW = datetime(2031, 3, 4, 9, 40, tzinfo=UTC)
PLAIN, ARBITER, DELAYED = map(
    MemberConfig.from_mongo, ({}, {"arbiterOnly": True}, {"secondaryDelaySecs": 60})
)


def test_archives_thin_out_with_age_however_often_they_are_thinned():
    staying = set()
    for step in range(40 * 48, -1, -1):
        now = NOW - timedelta(minutes=30 * step)
        staying = thinning.kept({*staying, now}, now)
    ages = sorted(NOW - at for at in staying)
    assert ages[:10] == [timedelta(minutes=30 * step) for step in range(10)]
    assert len([age for age in ages if timedelta(days=1) <= age < timedelta(days=2)]) == 24
    assert len([age for age in ages if age >= timedelta(days=2)]) in (28, 29)
    assert timedelta(days=29) < ages[-1] <= timedelta(days=30)


def test_the_newest_archives_stay_whatever_their_age():
    old = {NOW - timedelta(days=100 + number) for number in range(12)}
    assert thinning.kept(old, NOW) == set(sorted(old)[2:])


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        ([], Source.BACKUP),
        ([Remains("b", ARBITER, has_files=True)], Source.BACKUP),
        ([Remains("b", PLAIN, keeps_address=False)], Source.BACKUP),
        ([Remains("b", PLAIN, has_files=True)], Source.SURVIVORS),
        ([Remains("b", PLAIN, has_files=True, is_known=False)], "last ran with are unknown"),
        ([Remains("b", DELAYED, has_files=True)], "Only the delayed b"),
        ([Remains("b", PLAIN, has_files=True), Remains("c", PLAIN, keeps_address=False)], "needs c to elect"),
    ],
)
def test_a_backup_is_used_only_if_no_member_has_data(others, expected):
    source = source_for([Remains("a", PLAIN), *others])
    assert source == expected if isinstance(expected, Source) else expected in source


def test_a_clusters_sets_come_back_from_one_source():
    lost, left = [Remains("a", PLAIN)], [Remains("b", PLAIN, has_files=True)]
    assert source_for_parts({"config": lost, "shard0": lost}) == Source.BACKUP
    assert source_for_parts({"config": left, "shard0": left}) == Source.SURVIVORS
    assert "No member of shard0 has files" in source_for_parts({"config": left, "shard0": lost})


@pytest.mark.parametrize(("seconds_behind", "is_used"), [(-10, True), (50, True), (70, False)])
def test_a_survivor_that_is_far_behind_the_store_is_not_used(seconds_behind, is_used):
    stored_until = datetime(2026, 3, 1, tzinfo=UTC)
    survivor = Remains(
        "a:1", MemberConfig(), True, written_at=stored_until - timedelta(seconds=seconds_behind)
    )
    source = source_for([survivor, Remains("b:1", MemberConfig())], stored_until)
    assert source == Source.SURVIVORS if is_used else "the backup store reaches 2026-03-01" in source
