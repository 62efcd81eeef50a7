import pytest

from provisioning.backups.rules.cut import Edge, cut_between
from provisioning.backups.rules.window import TICK, Stretch, may_yet_reach, periods, shared, window
from tests.provisioning.backups.test_window import at, bases, chains


@pytest.mark.parametrize(
    ("edges", "cut"),
    [
        ([], 10),
        # The other part's later write stays out, and its idle stretch holds nothing back.
        ([(20, 31, 90), (30, 40, 90)], 30),
        ([(20, None, 90), (30, None, 90)], 30),
        # One part's clock has ticked further within the second. A later write is never taken.
        ([(20, 25, 90), (30, 40, 90)], 24),
        # Nothing is known of a part beyond what was read.
        ([(20, None, 27), (30, 40, 90)], 26),
        ([(5, 7, 90), (30, 40, 90)], 10),
    ],
)
def test_the_cut_keeps_earlier_writes_unless_that_takes_a_later_one(edges, cut):
    assert cut_between([Edge(*edge) for edge in edges], earliest=10) == cut


def combined(backups, joins, *parts):
    """Each backup has the parts whose capture began by then."""
    found = []
    for first, period in periods(backups, [at(join) for join in joins]):
        own = [chains(*spans) for spans in parts if first and spans[0][0] <= first.position]
        found += shared(period, own)
    return found


def test_a_cluster_reaches_as_far_as_its_slowest_part_and_has_each_parts_holes():
    backups = bases(10, 60)
    found = window(backups, combined(backups, [], [(9, 90)], [(10, 30), (40, 80)]))
    assert found.restorable == [Stretch(at(10), at(29) - TICK), Stretch(at(60), at(79) - TICK)]
    assert found.holes == [Stretch(at(29), at(60))]


def test_a_new_shard_makes_a_hole_until_the_next_backup():
    waiting = combined(bases(10), [40], [(10, 90)])
    assert window(bases(10), waiting).holes == [Stretch(at(39), None)]
    assert not may_yet_reach(bases(10)[0], waiting)
    found = window(backups := bases(10, 60), combined(backups, [40], [(10, 90)], [(59, 90)]))
    assert found.restorable == [
        Stretch(at(10), at(39) - TICK),
        Stretch(at(60), at(89) - TICK),
    ]
    assert found.holes == [Stretch(at(39), at(60))]


def test_a_shard_that_joined_before_the_oldest_backup_makes_no_hole():
    assert window(bases(60), combined(bases(60), [40], [(59, 90)], [(60, 90)])).holes == []
