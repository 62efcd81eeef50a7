import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import transaction
from django.utils import timezone

from controlplane.refusals import Conflict
from provisioning.domain.layout import MemberConfig
from provisioning.membership import place
from provisioning.models import Host, Member
from provisioning.runtime import placement
from tests.support.rows.hosts import fall_silent, make_agent, make_control, make_on
from tests.support.stack import Stack


def create(api, name="shop", plan="production"):
    response = api.post("/api/v1/databases/", {"name": name, "plan": plan}, format="json")
    if response.status_code != 202:
        return response.json()["code"]
    return sorted(
        Member.objects.filter(deployment=response.json()["deployment"]).values_list("host", flat=True)
    )


def test_a_new_set_is_spread_over_the_hosts_that_have_an_address(agents, api_as, owner):
    assert create(api_as(owner)) == ["agent1", "agent2", "agent3"]


def test_silent_and_draining_hosts_get_nothing_and_a_full_fleet_refuses(agents, api_as, owner):
    fall_silent(agents[0])
    Host.objects.update(capacity_mb=4 * 2048)
    Host.objects.filter(pk="agent2").update(draining_since=timezone.now())
    assert create(api_as(owner)) == ["agent3"] * 3
    assert create(api_as(owner), "second") == "no_capacity"
    assert Member.objects.count() == 3


def test_a_lone_host_takes_databases_without_a_limit_even_if_its_report_is_late(api_as, owner):
    host = fall_silent(make_control(seen_at=timezone.now()))
    make_on(owner.memberships.get().team, [host], "huge", memory_mb=10**7)
    assert create(api_as(owner)) == [host.pk] * 3


def test_a_set_on_loopback_grows_on_loopback_after_its_host_got_an_address(agents, team):
    deployment = make_on(team, [make_control()] * 3).deployment
    control = make_control(address="10.0.0.9")
    assert placement.hosts_for_added_members(deployment, [MemberConfig()]) == [control]
    assert place.free_address(deployment, control).startswith("127.0.0.1:")


def test_a_replacement_goes_to_the_zone_that_its_predecessor_leaves(agents, team):
    deployment = make_on(team, agents).deployment
    Host.objects.filter(pk="agent3").update(draining_since=timezone.now())
    make_agent(4, zone="a", capacity_mb=64000)
    same_zone = make_agent(5, zone="c", capacity_mb=1024)
    assert placement.hosts_for_added_members(deployment, [MemberConfig()], leaving=2) == [same_zone]


def test_growing_counts_every_member_on_a_host_and_shrinking_always_fits(agents, team):
    deployment = make_on(team, [agents[0], agents[0], agents[1]]).deployment
    with transaction.atomic():
        placement.require_room_to_grow(deployment, 2048)
        with pytest.raises(Conflict, match=r"10\.0\.0\.1 lacks 1,024 MB"):
            placement.require_room_to_grow(deployment, 2560)
        Host.objects.update(capacity_mb=0)
        placement.require_room_to_grow(deployment, 512)


@pytest.mark.real
@pytest.mark.slow
def test_requests_at_one_moment_do_not_overbook_a_host():
    with Stack() as stack, ThreadPoolExecutor(8) as pool:
        (host,) = stack.api.get("hosts/").json()["results"]
        stack.api.patch(f"hosts/{host['id']}/", json={"capacity_mb": 4096})
        # Each in a team of its own, so that no lock on a team puts them in line.
        clients, start = [stack.api_as(f"user{n}@example.com") for n in range(6)], threading.Barrier(6)

        def ask(client):
            start.wait()
            return client.post("databases/", json={"name": "shop", "plan": "single"}).status_code

        codes = sorted(pool.map(ask, clients))
        fitting = 4096 // stack.api.get("plans/single/").json()["memory_mb"]
        assert codes == [202] * fitting + [409] * (6 - fitting)
