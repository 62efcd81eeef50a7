"""Random changes to random sets, whose members fail at random. The servers' rules are restated here."""

from collections import Counter
from dataclasses import replace
from random import Random

from controlplane.refusals import Refusal
from provisioning.domain.checks import first_failure
from provisioning.domain.layout import MemberConfig, layout_fault
from provisioning.domain.observation import Footprint, MemberRole, MemberView
from provisioning.domain.roll import Finished
from provisioning.membership.rules import checks
from provisioning.membership.rules.reconfig import (
    SYNCING_CONFIG,
    Reconfigure,
    Vacate,
    must_resync_in_place,
    next_change,
)
from tests.support.observations import (
    ARBITER,
    DELAYED,
    NON_VOTER,
    PASSIVE,
    PREFERRED,
    VOTER,
    but,
    down,
    healthy,
)
from tests.support.reconfigs import applied, confirms_majority_writes, has_majority

DATA_SEATS = [
    VOTER,
    VOTER,
    VOTER,
    PREFERRED,
    PASSIVE,
    NON_VOTER,
    DELAYED,
    MemberConfig(priority=0, hidden=True),
]
DISK = checks.Disk(Footprint(1, 10_000), 0)
ROUNDS = 1000


def random_set(random):
    seats = [
        random.choice([VOTER, PREFERRED]),
        *random.choices([*DATA_SEATS, ARBITER], k=random.randint(0, 6)),
    ]
    if layout_fault(seats):
        return random_set(random)
    seen = healthy(*seats)
    for member in seen.members[1:]:
        seen = troubled(seen, member, random) if random.random() < 0.25 else seen
    return seen


def troubled(seen, member, random):
    if member.conf.arbiter or random.random() < 0.6:
        return down(seen, member.address)
    return but(seen, member.address, role=MemberRole.RECOVERING)


def random_request(seen, random):
    """The set with any new member started, the member, its wanted seat, and the checks."""
    member, kind = random.choice(seen.members), random.choice(["add", "change", "remove", "resync"])
    if kind == "add":
        seat = random.choice([*DATA_SEATS, ARBITER])
        role = MemberRole.ARBITER if seat.arbiter else MemberRole.SECONDARY
        started = replace(seen, members=(*seen.members, MemberView("z", role, seat, is_in_config=False)))
        return started, "z", seat, checks.adding(seen, seat, DISK)
    if kind == "resync":
        found, in_place = checks.resyncing(seen, member.address), must_resync_in_place(seen, member)
        if in_place and not first_failure(found):
            assert has_majority(emptied := but(seen, member.address, role=MemberRole.STARTING))
            assert confirms_majority_writes(emptied) or not confirms_majority_writes(seen)
        return seen, member.address, member.conf if in_place else SYNCING_CONFIG, found
    if kind == "remove" or member.conf.arbiter:
        return seen, member.address, None, checks.removing(seen, member.address)
    seat = random.choice(DATA_SEATS)
    return seen, member.address, seat, checks.changing(seen, member.address, seat)


def play(seed, mishaps):
    random = Random(seed)
    try:
        seen, address, wanted, found = random_request(random_set(random), random)
    except Refusal:
        return "impossible"
    if first_failure(found):
        return "refused"
    for _ in range(6):
        if mishaps and not (victim := random.choice(seen.members)).leads:
            seen = troubled(seen, victim, random)
        change = next_change(seen, address, wanted)
        if not isinstance(change, Reconfigure | Vacate):
            return "finished" if change == Finished() else "held"
        seen = applied(seen, address, change)
    return "held"


def test_every_accepted_change_finishes_and_keeps_the_majority_throughout():
    endings = Counter(play(seed, mishaps=False) for seed in range(ROUNDS))
    assert endings.keys() == {"finished", "refused", "impossible"}
    assert endings["finished"] > ROUNDS / 2


def test_members_that_fail_midway_hold_a_change_up_but_never_make_it_lose_the_majority():
    endings = Counter(play(seed, mishaps=True) for seed in range(ROUNDS))
    assert min(endings["held"], endings["finished"]) > ROUNDS / 20
