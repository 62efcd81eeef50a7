from collections import Counter
from random import Random

import pytest

from controlplane.refusals import Refusal
from provisioning.domain.host_fields import checked
from provisioning.domain.placement import Placed, Site, place

GB = 1024


def test_three_members_go_to_three_zones_though_one_zone_has_the_emptiest_hosts():
    sites = [Site("a1", "a"), Site("a2", "a"), Site("a3", "a"), Site("b", "b", used_mb=GB)]
    assert place([*sites, Site("c", "c", used_mb=2 * GB)], GB, [True] * 3) == ["a1", "b", "c"]


def test_one_host_without_a_limit_takes_everything():
    assert place([Site("a", used_mb=10**9)], GB, [True] * 3) == ["a"] * 3


def test_a_voter_joins_a_member_without_a_vote_rather_than_another_voter():
    present = [Placed("a"), Placed("b"), Placed("c", votes=False), Placed("c", votes=False)]
    assert place([Site("a"), Site("b"), Site("c")], GB, [True], present) == ["c"]


def test_hosts_fill_up_in_proportion_to_their_capacity():
    sites = [Site("small", "", 4 * GB, 2 * GB), Site("large", "", 64 * GB, 16 * GB)]
    assert place(sites, GB, [True]) == ["large"]


def random_case(seed):
    random = Random(seed)
    sites = [
        Site(
            f"h{n}",
            random.choice("abc"),
            random.choice([None, 0, GB, 3 * GB, 8 * GB]),
            random.randrange(3 * GB),
        )
        for n in range(random.randint(0, 7))
    ]
    return sites, random.choice([256, GB, 2560]), [random.random() < 0.8 for _ in range(random.randint(1, 7))]


def places_on(site, memory_mb):
    return 99 if site.capacity_mb is None else max(0, site.capacity_mb - site.used_mb) // memory_mb


def test_members_are_placed_exactly_when_they_fit_and_never_beyond_a_capacity():
    refused = 0
    for sites, memory_mb, votes in map(random_case, range(1000)):
        room = {site.host: places_on(site, memory_mb) for site in sites}
        chosen = place(sites, memory_mb, votes)
        assert (chosen is not None) == (sum(room.values()) >= len(votes))
        assert all(count <= room[host] for host, count in Counter(chosen).items())
        assert chosen == place(sites[::-1], memory_mb, votes)
        refused += chosen is None
    assert 100 < refused < 900


def test_voters_and_members_use_as_many_hosts_and_zones_as_they_can():
    for sites, memory_mb, votes in map(random_case, range(1000)):
        if not (chosen := place(sites, memory_mb, votes)):
            continue
        zones = {site.host: site.zone for site in sites if places_on(site, memory_mb)}
        for hosts in (chosen, [host for host, vote in zip(chosen, votes, strict=True) if vote]):
            assert len(set(hosts)) == min(len(hosts), len(zones))
            assert len({zones[host] for host in hosts}) == min(len(hosts), len(set(zones.values())))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [(' "10.0.0.5"\n', "10.0.0.5"), ("DB-1.Example.com.", "db-1.example.com"), ("localhost", "127.0.0.1")],
)
def test_a_pasted_address_is_cleaned(typed, meant):
    assert checked({"address": typed}) == {"address": meant}


@pytest.mark.parametrize("typed", ["", "0.0.0.0", "10.0.0.5:27017", "10.0.0", "fd00::1", "a,b", "224.0.0.1"])
def test_what_is_not_one_machines_address_is_refused(typed):
    with pytest.raises(Refusal, match="not one machine's IPv4 address or DNS name"):
        checked({"address": typed})
