"""Seeded writes, transactions and DDL on the source, while the job and both primaries are killed."""

import random
import time

import pytest

from tests.support.busy_source import BusySource, picture
from tests.support.following import OLD, MigrationJob, Pair, kill_primary, replica_set

pytestmark = [pytest.mark.real, pytest.mark.slow, pytest.mark.xdist_group("seeded_migrations")]

PAIRS = (
    (OLD, "8.3.7"),
    ("6.0.16", "8.0.23"),
    ("7.0.34", "8.0.23"),
    ("8.0.23", "7.0.34"),
    ("8.3.7", "6.0.16"),
)


@pytest.fixture(scope="module", params=PAIRS, ids="-".join)
def sets(request):
    with replica_set(request.param[0], 3) as source, replica_set(request.param[1], 3) as target:
        yield source, target


@pytest.mark.parametrize("seed", range(20))
def test_both_sides_are_equal_after_the_cutover(sets, seed, tmp_path, request):
    pair, dice = Pair(*sets, reads_all=bool(seed % 2)), random.Random(request.node.name)
    busy = BusySource(pair.source_uri, pair.names, request.node.name).fill()
    with MigrationJob(pair, tmp_path) as job:
        with busy:
            kills = [job.restart, lambda: kill_primary(pair.source), lambda: kill_primary(pair.target)]
            time.sleep(0.5)
            for kill in dice.sample(kills, len(kills)):
                time.sleep(dice.uniform(0.1, 1.2))
                kill()
            job.await_ready()
        BusySource.expire(pair.source_uri, pair.names[0])
        # It says nothing more unless the comparison had to mend what the follower missed.
        assert job.cut_over().endswith("documents.")
    assert picture(pair.target_uri, pair.names) == picture(pair.source_uri, pair.names)
    pair.drop()
