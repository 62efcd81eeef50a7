import random
from dataclasses import replace

import pytest

from controlplane.refusals import Refusal
from provisioning.domain import checks, cluster
from provisioning.domain.observation import MemberRole, Observation
from provisioning.domain.roll import Blocked, Finished, Goal, Restart, Stepdown, next_move, restarts_beside
from provisioning.domain.route import Hop
from provisioning.rolling.rules.forecast import Timings, after_move, forecast
from tests.support.observations import NEW, OLD, VOTER, but, down, healthy


def part(name):
    """Its members are NAME.a, NAME.b and so on."""
    seen = healthy()
    if name == "routers":
        seen = but(healthy(VOTER, VOTER), "ab", role=MemberRole.ROUTER, writable=True, fcv=None)
    return Observation(tuple(replace(m, address=f"{name}.{m.address}") for m in seen.members), part=name)


def whole(shards=2):
    return Observation.of_cluster({name: part(name) for name in cluster.layout(shards, [VOTER])})


def changed(seen, address, change):
    name = address.partition(".")[0]
    return Observation.of_cluster({**seen.parts, name: change(seen.parts[name])})


def lost(seen, address):
    return changed(seen, address, lambda own: down(own, [address]))


def play(seen, goal, most=1000):
    """Yields each move, with the cluster after it."""
    for _ in range(most):
        if not isinstance(move := next_move(seen, goal), Restart | Stepdown):
            return
        seen = after_move(seen, move, goal.spec)
        yield move, seen


def is_supported(seen):
    """No shard is newer than a config server, and no router newer than a shard's member."""
    shards = [m for name, own in seen.parts.items() if cluster.is_shard(name) for m in own.members]
    stages = (seen.parts["config"].members, shards, seen.parts["routers"].members)
    versions = [version for stage in stages for version in sorted((m.version for m in stage), reverse=True)]
    return versions == sorted(versions, reverse=True)


def beside(seen, hosts=lambda address: "one", goal=None):
    goal = goal or Goal(NEW)
    hosts = {member.address: hosts(member.address) for member in seen.members}
    return [restart.address for restart in restarts_beside(seen, goal, next_move(seen, goal), hosts)]


def test_only_shards_restart_side_by_side_and_two_at_most_on_a_host():
    states = [whole(4), *(seen for _, seen in play(whole(4), Goal(NEW)))]
    at_the_shards = states[4]
    assert next_move(at_the_shards, Goal(NEW)) == Restart("shard0.b")
    assert beside(at_the_shards) == ["shard1.b"]
    assert beside(at_the_shards, lambda address: address) == ["shard1.b", "shard2.b", "shard3.b"]
    assert beside(at_the_shards, goal=Goal(NEW, repairing=True)) == []
    assert beside(states[0]) == beside(states[-3]) == []


def test_the_plan_keeps_the_shards_in_step_and_counts_their_time_once():
    steps = [s for s in forecast(whole(), [Hop(NEW.version)], [], Timings(3, 2)) if "shard" in s.member]
    assert [(step.member[5:], step.seconds) for step in steps] == [
        *(("0.b", 3), ("1.b", 0), ("0.c", 3), ("1.c", 0)),
        *(("0.a", 0.5), ("1.a", 0.5)),
        *(("0.a", 3), ("1.a", 0)),
    ]


def test_config_servers_go_first_then_the_shards_by_number_then_the_routers():
    restarted = [move.address for move, _ in play(whole(11), Goal(NEW)) if isinstance(move, Restart)]
    sets = ["config", *(f"shard{number}" for number in range(11))]
    assert restarted == [*(f"{name}.{m}" for name in sets for m in "bca"), "routers.a", "routers.b"]


@pytest.mark.parametrize("seed", range(40))
def test_wherever_it_turns_back_no_part_is_ever_newer_than_the_one_before_it(seed):
    dice = random.Random(seed)
    there = [seen for _, seen in play(whole(dice.randint(1, 4)), Goal(NEW), dice.randint(1, 22))]
    goal = Goal(OLD, repairing=True, descends=True)
    back = [seen for _, seen in play(there[-1], goal)]
    assert all(map(is_supported, there + back))
    assert ({member.version for member in back[-1].members}, next_move(back[-1], goal)) == (
        {OLD.version},
        Finished(),
    )


@pytest.mark.parametrize("address", ["config.b", "shard1.c", "routers.b"])
def test_trouble_in_any_part_fails_the_checks_and_holds_the_roll_and_a_restart_mends_it_first(address):
    seen = lost(whole(), address)
    assert isinstance(next_move(seen, Goal(NEW)), Blocked)
    failure = checks.first_failure(checks.live_checks(seen))
    assert failure.detail.startswith(
        f"In {cluster.title_of(address.partition('.')[0])}: Not every member is healthy: {address}"
    )
    assert next_move(seen, Goal(replace(OLD, generation=1), repairing=True)) == Restart(address)


def test_a_healthy_cluster_passes_every_check_and_has_the_config_servers_compatibility_version():
    assert ({check.result for check in checks.live_checks(whole())}, whole().fcv) == ({"passed"}, "7.0")


def test_a_raise_that_one_shard_has_not_finished_fails_the_check():
    seen = changed(whole(), "shard1.a", lambda own: but(own, ["shard1.a"], fcv_target="8.0"))
    assert checks.compatibility(seen).result == "failed"


def test_the_plan_begins_and_ends_with_the_balancer_and_goes_down_from_the_routers():
    steps = forecast(whole(), [Hop(OLD.version)], [], Timings(1, 11), descends=True)
    assert [step.name for step in (*steps[:2], steps[-1])] == ["check", "balancer", "balancer"]
    assert [(step.member, step.seconds) for step in steps[2:4]] == [("routers.a", 1), ("routers.b", 12)]
    assert steps[-2].member == "config.a"


@pytest.mark.parametrize(
    ("fields", "strategy", "key"),
    [
        ([" customer\n", "address.zip"], "range", [("customer", 1), ("address.zip", 1)]),
        (["\ufeff_id"], " Hash ", [("_id", "hashed")]),
        (["site, day"], "range", [("site", 1), ("day", 1)]),
        (["_id"], "hashed", [("_id", "hashed")]),
    ],
)
def test_a_key_is_taken_as_people_paste_it(fields, strategy, key):
    assert cluster.checked_key(fields, strategy) == key


@pytest.mark.parametrize(
    ("fields", "strategy"),
    [
        *((fields, "range") for fields in ([], [""], ["a", "a"], ["$a"], ["a..b"], ["{a: 1}"], ["a\tb"])),
        (list("abcdefghi"), "range"),
        (["a", "b"], "hash"),
        (["a,b"], "hash"),
        (["a"], "zone"),
    ],
)
def test_a_key_that_is_none_is_refused(fields, strategy):
    with pytest.raises(Refusal):
        cluster.checked_key(fields, strategy)


@pytest.mark.parametrize("name", ["", " ", "a$b", "system.users", "a\tb", "x" * 181, "\ud800"])
def test_a_name_that_no_collection_can_have_is_refused(name):
    with pytest.raises(Refusal):
        cluster.checked_collection(name)
