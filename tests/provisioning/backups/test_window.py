from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from provisioning.backups.rules.window import (
    TICK,
    Base,
    Chain,
    Stretch,
    base_for,
    chain_to,
    may_yet_reach,
    window,
)


def at(position):
    return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=position)


def bases(*positions):
    return [Base(position, at(position)) for position in positions]


def chains(*spans):
    return [Chain(after, last, at(last)) for after, last in spans]


def stretches(*spans):
    return [Stretch(at(start), end and at(end)) for start, end in spans]


@pytest.mark.parametrize(
    ("backups", "captured", "restorable", "holes"),
    [
        ([10], [], [], []),
        ([10, 50], [(10, 90)], [(10, 90)], []),
        ([10], [(10, 30), (50, 90)], [(10, 30)], [(30, None)]),
        ([10, 70], [(10, 30), (50, 90)], [(10, 30), (70, 90)], [(30, 70)]),
        ([10, 95], [(10, 30), (50, 90)], [(10, 30)], [(30, 95)]),
        ([10, 80], [(10, 30), (40, 50), (60, 90)], [(10, 30), (80, 90)], [(30, 80)]),
        ([10], [(50, 90)], [], [(10, None)]),
    ],
)
def test_a_hole_lasts_from_the_last_captured_entry_until_the_next_backup(
    backups, captured, restorable, holes
):
    found = window(bases(*backups), chains(*captured))
    assert [Stretch(each.start, each.end + TICK) for each in found.restorable] == stretches(*restorable)
    assert found.holes == stretches(*holes)
    for moment in (end for each in found.restorable for end in (each.start, each.end)):
        assert chain_to(moment, base_for(moment, bases(*backups)), chains(*captured))


@seed(5)
@given(st.sets(st.integers(1, 60), max_size=5), st.sets(st.integers(1, 60), max_size=8), st.integers(1, 60))
def test_a_time_is_restorable_just_if_every_entry_since_a_backup_was_captured(backups, edges, wanted):
    spans = list(pairwise(sorted(edges)))[::2]
    captured = {entry for after, last in spans for entry in range(after + 1, last + 1)}
    possible = any({*range(start + 1, wanted + 2)} <= captured for start in backups if start <= wanted)

    taken, moment = bases(*sorted(backups)), at(wanted + 0.5)
    base, shown = base_for(moment, taken), window(taken, chains(*spans))
    assert bool(base and chain_to(moment, base, chains(*spans))) == possible
    assert any(stretch.start <= moment <= stretch.end for stretch in shown.restorable) == possible
    assert not (possible and any(hole.start < moment < (hole.end or at(99)) for hole in shown.holes))


def test_waiting_for_the_capture_helps_only_a_backup_since_the_last_hole():
    assert [may_yet_reach(base, chains((10, 30), (50, 60))) for base in bases(10, 55, 70)] == [
        False,
        True,
        True,
    ]
