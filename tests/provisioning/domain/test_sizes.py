import pytest

from provisioning.domain.options import CACHE, fitted
from provisioning.domain.sizes import next_cache_mb


def test_a_cache_grows_at_once_and_shrinks_only_as_it_empties():
    assert next_cache_mb(256, 250, 768) == 768
    assert next_cache_mb(768, 760, 256) == 768
    sizes = [768]
    while sizes[-1] != 256:
        # WiredTiger's own threads evict down to 80%.
        used = 0.8 * sizes[-1]
        sizes.append(next_cache_mb(sizes[-1], used, 256))
        assert used / 0.95 < sizes[-1] < sizes[-2]


@pytest.mark.parametrize(("given", "taken"), [(0.4, 0.4), (8, 0.5), ("8", 0.5), ("lots", "lots")])
def test_an_operators_cache_gets_at_most_half_of_the_memory(given, taken):
    assert fitted({CACHE: given}, 1024)[CACHE] == taken
