import random
from dataclasses import replace
from decimal import Decimal

import pytest

from fleet.rules.scaling import Delays, PlanRange, PlanSize, Strain, Streak, is_due, strain_of, target
from tests.support.loads import BUSY, IDLE, MB, MINUTE, START, THRASHING


def rung(memory_mb, price, monthly=None):
    return PlanSize(f"m{memory_mb}", f"{memory_mb} MB", memory_mb, Decimal(price), Decimal(monthly or price))


RUNGS = S, M, L, XL = rung(1024, 100), rung(2560, 500), rung(8192, 900), rung(16384, 2000)


@pytest.mark.parametrize(
    ("loads", "strain"),
    [
        ([IDLE, THRASHING, None], Strain.PRESSED),
        ([replace(IDLE, cache_dirty=50 * MB)], Strain.PRESSED),
        ([replace(IDLE, resident_memory=2400 * MB)], Strain.PRESSED),
        ([replace(IDLE, queued_operations=12)], Strain.PRESSED),
        ([IDLE, IDLE], Strain.EASY),
        ([replace(BUSY, cache_used=100 * MB)], Strain.EASY),
        ([IDLE, BUSY], Strain.NEITHER),
        ([IDLE, None], Strain.NEITHER),
        ([], Strain.NEITHER),
    ],
)
def test_one_member_is_enough_to_grow_and_it_takes_all_to_shrink(loads, strain):
    assert strain_of(loads, PlanRange(RUNGS, M, S, L)) == strain


def test_a_plan_dearer_than_the_bound_or_than_staying_is_passed_over():
    assert PlanRange([S, rung(2000, 950), L], S, S, L).up == L
    assert PlanRange([rung(1024, 100, monthly=625), M], M, S, M).down is None


@pytest.mark.parametrize("seed", range(100))
def test_it_moves_exactly_when_a_strain_has_lasted_and_only_one_step_within_the_bounds(seed):
    chance = random.Random(seed)
    low, high = sorted(chance.sample(range(4), 2))
    grow, shrink, cool = (chance.randint(1, 25) * MINUTE for _ in range(3))
    patience, present = Delays(grow, shrink, cool), chance.randint(low, high)
    streak, now, changed_at, load, seen = Streak(Strain.NEITHER, START, START), START, None, IDLE, []
    for _ in range(400):
        gap = chance.choices([1, 2, 20], [95, 4, 1])[0]
        now += gap * MINUTE
        load = chance.choice([IDLE, BUSY, THRASHING, None]) if chance.random() < 0.06 else load
        ladder = PlanRange(RUNGS, RUNGS[present], RUNGS[low], RUNGS[high])
        streak = streak.continued(strain_of([load], ladder), now)
        moved_to = target(streak, ladder) if is_due(streak, patience, changed_at) else None

        wish = 1 if load is THRASHING else -1 if load is IDLE and present > low else 0
        seen = [*seen, (now, wish)] if seen and seen[-1][1] == wish and gap < 20 else [(now, wish)]
        rested = now - (changed_at or START - cool)
        needed = grow if wish > 0 else shrink
        has_lasted = now - seen[0][0] >= needed and (not changed_at or rested >= max(cool, needed))
        should = wish and has_lasted and low <= present + wish <= high
        assert moved_to == (RUNGS[present + wish] if should else None)
        if moved_to:
            present, changed_at = present + wish, now
