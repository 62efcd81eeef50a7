"""The roll's decision, played on random layouts while random things go wrong."""

from collections import Counter
from random import Random

import pytest

from provisioning.domain.layout import MemberConfig, checked_layout
from provisioning.domain.observation import MemberRole
from provisioning.domain.roll import Finished, Goal, Restart, Stepdown, next_move
from provisioning.rolling.rules.forecast import after_move
from tests.support.observations import (
    ARBITER,
    DELAYED,
    NEW,
    NON_VOTER,
    OLD,
    PASSIVE,
    VOTER,
    but,
    down,
    healthy,
    upgraded,
)

SEEDS = range(8)
SETS_PER_SEED = 250


def any_set(random):
    kinds = [
        VOTER,
        VOTER,
        VOTER,
        MemberConfig(priority=2),
        MemberConfig(priority=3),
        PASSIVE,
        NON_VOTER,
        DELAYED,
    ]
    seats = [VOTER, *random.choices(kinds, k=random.randint(0, 5)), *[ARBITER] * random.randint(0, 1)]
    random.shuffle(seats)
    checked_layout([seat.to_mongo() for seat in seats])
    best = max(seat.priority for seat in seats)
    leaders = [name for name, seat in zip("abcdefg", seats, strict=False) if seat.priority == best]
    return healthy(*seats, primary=random.choice(leaders))


def disturbed(random, seen):
    """What the set may look like in one cycle."""
    for member in seen.members:
        if random.random() < 0.12:
            seen = random.choice(
                [
                    down(seen, member.address),
                    down(seen, member.address, role_seen_by_set=MemberRole.SECONDARY),
                    but(seen, member.address, role=MemberRole.RECOVERING, writable=False),
                    but(seen, member.address, role=MemberRole.STARTING, writable=False),
                    but(seen, member.address, lag=0 if member.leads else 600, writable=False),
                ]
            )
    return seen


def failed_over(random, seen):
    successor = random.choice([member for member in seen.members if member.conf.electable])
    return after_move(seen, Stepdown(seen.primary.address, successor.address), NEW)


def is_up(member):
    in_role = member.role in (MemberRole.PRIMARY, MemberRole.SECONDARY, MemberRole.ARBITER)
    return in_role or member.role_seen_by_set == MemberRole.SECONDARY


def assert_safe(seen, goal, move):
    if isinstance(move, Stepdown):
        assert all(map(is_up, seen.members))
        assert seen[move.primary].role == MemberRole.PRIMARY
        successor = seen[move.successor]
        assert (successor.role, successor.lag, successor.stamp) == (MemberRole.SECONDARY, 0, goal.spec.stamp)
        assert successor.conf.priority > 0
    if isinstance(move, Restart) and seen[move.address].role != MemberRole.DOWN:
        member = seen[move.address]
        others = [other for other in seen.members if other is not member]
        assert all(map(is_up, others)), "a second member would be stopped"
        votes = sum(m.conf.votes for m in seen.members)
        if 2 * (votes - member.conf.votes) > votes:
            assert 2 * sum(other.conf.votes for other in others if is_up(other)) > votes
        if member.role == MemberRole.PRIMARY:
            assert not any(other.conf.priority for other in others), "it could have stepped down"
    elif isinstance(move, Restart):
        assert goal.repairing
        assert not is_up(seen[move.address]), "it still serves the set"


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("goal", [Goal(NEW), Goal(OLD, repairing=True)], ids=["forward", "back"])
def test_it_never_stops_a_second_member_or_breaks_the_majority_and_always_ends(seed, goal):
    random, kinds = Random(seed), Counter()
    for _ in range(SETS_PER_SEED):
        actual = any_set(random)
        if goal.repairing:
            actual = upgraded(actual, random.sample("abcdefg", 4))
        restarts = Counter()
        for cycle in range(200):
            if cycle < 30 and random.random() < 0.1:
                actual = failed_over(random, actual)
            seen = disturbed(random, actual) if cycle < 30 else actual
            move = next_move(seen, goal)
            kinds[type(move)] += 1
            assert_safe(seen, goal, move)
            if move == Finished():
                break
            if isinstance(move, Restart | Stepdown):
                restarts[getattr(move, "address", None)] += isinstance(move, Restart)
                actual = after_move(actual, move, goal.spec)
        assert move == Finished()
        assert {member.stamp for member in actual.members} == {goal.spec.stamp}
        assert max(restarts.values(), default=0) <= 1
    assert len(kinds) == 4


@pytest.mark.parametrize("seed", SEEDS)
def test_an_undisturbed_roll_ends_on_the_highest_priority_with_the_fewest_elections(seed):
    random = Random(seed)
    for _ in range(SETS_PER_SEED):
        seen, elections = any_set(random), 0
        priorities = sorted((m.conf.priority for m in seen.members if m.conf.electable), reverse=True)
        while (move := next_move(seen, Goal(NEW))) != Finished():
            elections += isinstance(move, Stepdown)
            seen = after_move(seen, move, NEW)
        assert seen.primary.conf.priority == priorities[0]
        assert elections == (0 if len(priorities) == 1 else 1 if priorities[0] == priorities[1] else 2)
