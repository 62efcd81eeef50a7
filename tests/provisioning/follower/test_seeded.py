"""Seeded writes, transactions and DDL on the source, while the job and both primaries are killed."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import pytest

from tests.support.busy_source import BusySource, picture
from tests.support.following import OLD, MigrationJob, Pair, kill_primary, replica_set
from tests.support.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.slow, pytest.mark.xdist_group("seeded_migrations")]

SIDE_BY_SIDE = 5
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


@pytest.mark.parametrize("turn", range(4))
def test_both_sides_are_equal_after_the_cutover(sets, turn, tmp_path, request):
    """Five migrations, each with its own seed and job, share each election."""
    dice = random.Random(request.node.name)
    pairs = [Pair(*sets, reads_all=bool(number % 2)) for number in range(SIDE_BY_SIDE)]
    sources = [BusySource(pair.source_uri, pair.names, dice.random(), threads=1).fill() for pair in pairs]
    with ExitStack() as running:
        jobs = [running.enter_context(MigrationJob(pair, tmp_path / pair.names[0])) for pair in pairs]
        kills = [*(job.restart for job in jobs), *(partial(kill_primary, servers) for servers in sets)]
        with ExitStack() as writing:
            for source in sources:
                writing.enter_context(source)
            until(lambda: any(job.figures for job in jobs), 120)
            for kill in dice.sample(kills, len(kills)):
                time.sleep(dice.uniform(0, 1))
                kill()
            until(lambda: all(job.figures for job in jobs), 120)
            time.sleep(2)
        for job in jobs:
            job.await_ready()
        for pair in pairs:
            BusySource.expire(pair.source_uri, pair.names[0])
        with ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
            summaries = list(pool.map(MigrationJob.cut_over, jobs))
    for pair, summary in zip(pairs, summaries, strict=True):
        # It says nothing more unless the comparison had to mend what the follower missed.
        assert summary.endswith("documents.")
        assert picture(pair.target_uri, pair.names) == picture(pair.source_uri, pair.names)
        pair.drop()
