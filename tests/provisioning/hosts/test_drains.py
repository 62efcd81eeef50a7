"""Which moves a drain starts, and their order of work. test_three_hosts.py runs them."""

from datetime import timedelta

import pytest
from django.utils import timezone

from provisioning.domain.checks import first_failure
from provisioning.domain.observation import MemberRole, MemberView, Observation
from provisioning.hosts import drains, edits, reports
from provisioning.membership import plans
from provisioning.membership.rules import checks, reconfig
from provisioning.models import Host, Operation
from tests.support.observations import ARBITER, DELAYED, PREFERRED, VOTER, down, healthy
from tests.support.reconfigs import applied
from tests.support.rows.databases import make_operation
from tests.support.rows.hosts import fall_silent, make_on


def moves():
    drains.advance()
    started = Operation.objects.unfinished().filter(kind="move_member")
    return sorted((move.database.name, move.params["number"]) for move in started)


def standing(host):
    host.refresh_from_db()
    residents = reports.residents(host, list(reports.members_of(host)))
    return {resident.database.name: f"{resident.drain_state}: {resident.detail}" for resident in residents}


def test_two_sets_move_at_once_each_one_member_and_its_primary_last(agents, team, operator):
    Host.objects.update(capacity_mb=None)
    for name in ("a", "b", "c"):
        deployment = make_on(team, [agents[0], agents[0], agents[1]], name).deployment
        deployment.members.filter(number=0).update(role="primary")
    assert moves() == []
    host = edits.drain(operator, agents[0])
    assert moves() == moves() == [("a", 1), ("b", 1)]
    assert reports.progress(host) == reports.Progress(moved=0, moving=2, waiting=4, staying=0)


@pytest.mark.parametrize("is_ended", [False, True])
def test_a_round_heeds_what_has_happened_since_it_looked(agents, team, operator, monkeypatch, is_ended):
    for name in ("a", "b", "c"):
        make_on(team, agents[:2], name)
    host, start = edits.drain(operator, agents[0]), drains._start

    def overtaken(member):
        monkeypatch.setattr(drains, "_start", start)
        edits.undrain(operator, host) if is_ended else drains.advance()
        return start(member)

    monkeypatch.setattr(drains, "_start", overtaken)
    assert len(moves()) == (0 if is_ended else 2)


def test_what_cannot_move_is_listed_with_the_way_out(agents, team, operator):
    make_on(team, agents[:1], "single")
    make_on(team, agents[:1], "shared", is_shared=True)
    make_on(team, agents, "large", memory_mb=4000)
    make_operation(make_on(team, agents, "busy", memory_mb=1), state="running")
    edits.drain(operator, agents[0])
    assert moves() == []
    said = standing(agents[0])
    assert said["single"].startswith(
        "staying: An application would not find a standalone after a move. Convert it"
    )
    assert said["shared"].startswith("staying: Convert it to a replica set while the host is not draining")
    assert said["large"] == "waiting: No other host has room for 4,000 MB."
    assert said["busy"] == "waiting: Waiting for “restart”."


def test_a_silent_hosts_members_move_only_once_it_is_written_off(agents, team, operator):
    make_on(team, agents)
    edits.drain(operator, fall_silent(agents[0]))
    assert moves() == []
    assert "decommission it" in standing(agents[0])["shop"]
    edits.write_off(operator, agents[0])
    assert moves() == [("shop", 0)]


@pytest.mark.parametrize("asked_again", [True, False])
def test_a_failed_move_is_tried_again_after_an_hour_or_on_request(agents, team, operator, asked_again):
    make_on(team, agents)
    Host.objects.filter(pk="agent1").update(draining_since=timezone.now() - timedelta(days=1))
    moves()
    Operation.objects.update(state="rolled_back", finished_at=timezone.now(), reason="The disk is full.")
    assert moves() == []
    assert standing(agents[0])["shop"].startswith("failed: The disk is full.")
    if asked_again:
        edits.drain(operator, agents[0])
    else:
        Operation.objects.update(finished_at=timezone.now() - timedelta(minutes=61))
    assert moves() == [("shop", 0)]


@pytest.mark.parametrize(
    "seen",
    [
        healthy(),
        healthy(VOTER),
        healthy(PREFERRED, VOTER, DELAYED),
        healthy(VOTER, VOTER, ARBITER),
        healthy(*[VOTER] * 7),
    ],
)
@pytest.mark.parametrize("is_dead", [False, True])
def test_any_member_is_replaced_by_one_in_its_seat_and_the_majority_holds_throughout(seen, is_dead):
    for address in [member.address for member in seen.members if not (is_dead and member.leads)]:
        now = down(seen, address) if is_dead else seen
        old = now[address]
        if first_failure(checks.moving(now, address)):
            assert (is_dead, sum(member.conf.votes for member in seen.members)) == (True, 2)
            continue
        tasks = plans.move_plan(0, old, 9, reconfig.may_overlap(now, old))
        role = MemberRole.ARBITER if old.conf.arbiter else MemberRole.SECONDARY
        now, has_synced = Observation((*now.members, MemberView("z", role, is_in_config=False))), False
        for task in tasks:
            has_synced |= task.step.name == "shape_sync"
            if task.step.name == "shape_seat":
                assert has_synced or old.conf.arbiter or task.state.number == 9
                now = seated(now, "z" if task.state.number else address, task.state.conf)
        assert (now[address].is_in_config, now["z"].is_in_config, now["z"].conf) == (False, True, old.conf)


def seated(seen, address, seat):
    for _ in range(6):
        change = reconfig.next_change(seen, address, seat)
        if not isinstance(change, reconfig.Reconfigure | reconfig.Vacate):
            break
        seen = applied(seen, address, change)
    assert change == reconfig.Finished()
    return seen
