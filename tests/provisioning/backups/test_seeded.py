"""Backups with no lock under random writes, DDL and kills, each restored and compared with a model.

- On each series it backs up a standalone, a primary and a secondary nine times each. The cache is 24 MB, so
  pages reach the files all the time, and the files are read up to 2 s late.
- A try that meets a kill of the member or of restic may be given up. One that meets an fsync, a validate, a
  compact or an index build must succeed.
- Each writer's database must equal its model after some change between the backup's request and its first
  read, in every byte and index. After a kill, so must the member itself.
"""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial

import psutil
import pytest
from pymongo.errors import OperationFailure, PyMongoError

from provisioning.drivers import repository
from provisioning.drivers.connections import connected
from provisioning.drivers.job_context import Disturbed
from tests.support.backup_bench import LAYOUTS, Bench, use_own_home
from tests.support.random_writes import RandomWriter, held_by

pytestmark = [pytest.mark.real, pytest.mark.slow]
VERSIONS = ("8.3.7", "8.0.23", "7.0.34", "6.0.16")
# With 4 series and 3 layouts, 108 in all.
BACKUPS = 9
# How much of each writer's work is DDL.
DDL_SHARES = (0.001, 0.01, 0.2)


@pytest.fixture
def home(settings, tmp_path, monkeypatch):
    # Or the writers, which never rest, would leave restic no CPU.
    monkeypatch.setattr(repository, "NICENESS", 0)
    return use_own_home(settings, tmp_path)


def kill_restic():
    [restic] = [child for child in psutil.Process().children() if child.name() == "restic"]
    restic.kill()


def on_a_collection(bench, command, **arguments):
    """Runs a command on the member that is read. A writer may drop the collection at any time."""
    with suppress(OperationFailure), connected(bench.endpoint(bench.source), 120) as client:
        for name in client.db0.list_collection_names()[:1]:
            client.db0.command(command, name, **arguments)


def build_an_index(bench):
    """Under writes, which leave the build's temporary files with changes to drop."""
    busy = bench.client.other[f"busy{time.time_ns()}"]
    busy.insert_many({"n": n} for n in range(5000))
    with ThreadPoolExecutor(1) as pool:
        build = pool.submit(busy.create_index, "n")
        while not build.done():
            busy.insert_one({"n": 0})
    build.result()


def attempt(bench, writers, fault, seconds):
    """Backs up while they write. Returns the result, and each one's bounds on the changes that it holds."""
    bounds, faults = [], [fault]

    def on_stage(name):
        if name == "flush":
            bounds.append([writer.acknowledged for writer in writers])
            return
        bounds[1:] = [[len(writer.begun) for writer in writers]]
        # The files are read only after many more writes, some of them after the fault.
        time.sleep(seconds / 2)
        if faults:
            faults.pop()()
        time.sleep(seconds / 2)

    with ExitStack() as writing:
        for writer in writers:
            writing.enter_context(writer)
        try:
            return bench.back_up(on_stage), bounds
        except (Disturbed, OSError, PyMongoError) as error:
            return error, bounds


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("version", VERSIONS)
def test_every_backup_is_the_data_of_one_moment(home, version, layout):
    chance, outcomes = random.Random(f"{version} {layout}"), Counter()
    with Bench(home, version, layout) as bench:
        writers = [
            RandomWriter(bench.client[f"db{n}"], chance.random(), share, bool(bench.set_name))
            for n, share in enumerate(DDL_SHARES)
        ]
        faults = {
            "none": lambda: None,
            "crash": bench.kill_source,
            "restic": kill_restic,
            "checkpoint": lambda: bench.ask_source({"fsync": 1}),
            "validate": partial(on_a_collection, bench, "validate", full=True),
            "compact": partial(on_a_collection, bench, "compact", force=True),
            "index": partial(build_an_index, bench),
        }
        while outcomes["restored"] < BACKUPS:
            [fault] = chance.choices(list(faults), (8, 2, 1, 1, 1, 1, 2))
            result, bounds = attempt(bench, writers, faults[fault], chance.uniform(0.3, 2))
            if fault == "crash":
                bench.start_source()
                for writer, durable in zip(writers, bounds[0], strict=True):
                    writer.settle(durable)
            assert [writer.error for writer in writers] == [None] * len(writers)
            assert bench.ask_source({"getParameter": 1, "syncdelay": 1})["syncdelay"]
            if isinstance(result, Exception):
                assert fault in ("crash", "restic"), repr(result)
                outcomes[f"given up: {fault}"] += 1
                continue
            with bench.restored(result) as client:
                for writer, least, most in zip(writers, *bounds, strict=True):
                    assert writer.count_of(held_by(client[writer.database.name]), least, most) is not None
            outcomes.update(["restored", f"kept: {fault}"])
    print(dict(outcomes), f"{sum(writer.acknowledged for writer in writers):,} changes")


@pytest.mark.parametrize(
    ("version", "options"),
    [
        ("6.0.16", {"storage.journal.enabled": False}),
        (
            "8.0.23",
            {"storage.directoryPerDB": True, "storage.wiredTiger.engineConfig.directoryForIndexes": True},
        ),
    ],
)
def test_storage_options_do_no_harm(home, version, options):
    with Bench(home, version, "standalone", options) as bench:
        writer = RandomWriter(bench.client.db0, 1, 0, has_transactions=False)
        with writer:
            time.sleep(1)
        result, bounds = attempt(bench, [writer], lambda: None, 1)
        with bench.restored(result) as client:
            assert writer.count_of(held_by(client.db0), bounds[0][0], bounds[1][0])
