from concurrent.futures import ThreadPoolExecutor

import pymongo
import pytest

from provisioning.drivers.client_cache import ClientCache
from tests.support.plain_set import eventually


def unconnected():
    return pymongo.MongoClient(connect=False)


def borrow(cache, key="a"):
    return cache.reuse(key) or cache.acquire(key, unconnected)


def test_threads_that_all_missed_share_one_new_client():
    cache = ClientCache(60)
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: cache.acquire("a", unconnected), range(8)))) == 1
    assert cache.reuse("another login") is None


def test_an_exclusive_client_is_lent_again_only_after_its_release():
    cache = ClientCache(60, exclusive=True)
    first = borrow(cache)
    assert borrow(cache) is not first
    cache.release(first)
    assert cache.acquire("a", unconnected) is not first
    assert borrow(cache) is first


def test_a_discarded_client_closes_after_its_last_borrower_and_spares_its_replacement():
    cache = ClientCache(60)
    broken = borrow(cache)
    cache.release(borrow(cache), discard=True)
    replacement = borrow(cache)
    assert replacement is not broken
    assert not broken.client._closed
    cache.release(broken)
    eventually(lambda: broken.client._closed)
    assert borrow(cache) is replacement


@pytest.mark.parametrize("limit", [{"idle_seconds": 0.05}, {"idle_seconds": 60, "max_idle": 0}])
def test_limits_close_idle_clients_and_spare_busy_ones(limit):
    cache = ClientCache(**limit)
    busy, first, second = (borrow(cache, key) for key in "abc")
    cache.release(borrow(cache, "a"))
    cache.release(first)
    cache.release(second)
    eventually(lambda: first.client._closed and second.client._closed)
    assert not busy.client._closed
    cache.release(busy)
    eventually(lambda: busy.client._closed)
