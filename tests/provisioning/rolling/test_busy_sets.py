"""Rolls of sets that are never quiet, and the wait for drivers."""

import itertools
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pymongo
import pytest
from pymongo.errors import PyMongoError

from tests.support.databases import Hosted, timeline
from tests.support.rolls import slow_client, start_change
from tests.support.stack import Stack
from tests.support.waiting import until
from tests.support.writer import Writer

pytestmark = [pytest.mark.real, pytest.mark.slow, pytest.mark.xdist_group("busy-sets")]


@pytest.fixture(scope="module")
def patient():
    """A wait for drivers that a loaded machine cannot use up."""
    with Stack({"CHANGEOVER_DRIVER_DISCOVERY_SECONDS": 600, "CHANGEOVER_DRAIN_SECONDS": 3}) as stack:
        yield stack


@contextmanager
def repeating(action):
    def repeat():
        while not over.is_set():
            with suppress(PyMongoError):
                action(over)

    over = threading.Event()
    with ThreadPoolExecutor() as pool:
        repeats = pool.submit(repeat)
        try:
            yield
        finally:
            over.set()
        repeats.result()


def test_the_stepdown_waits_for_exactly_the_clients_that_have_not_found_the_successor(patient):
    with Hosted.create(patient) as hosted, Writer(hosted.uri) as writer:
        with slow_client(hosted.primary):
            change = start_change(hosted)
            change.until(lambda operation: operation["reason"].endswith(": slow on 127.0.0.1"))
        assert change.end()["state"] == "succeeded"
    assert (writer.lost, writer.errors) == ([], [])


def test_a_voter_that_is_steadily_behind_does_not_hold_the_change(patient):
    def lag():
        members = ahead.admin.command("replSetGetStatus")["members"]
        applied = {member["name"]: member["lastAppliedWallTime"] for member in members}
        return (applied[primary.address] - applied[laggard.address]).total_seconds()

    def throttle(over):
        """A locked member applies nothing. It gets to apply a few entries whenever it is 12 s behind."""
        behind.admin.command("fsync", lock=True)
        try:
            while not over.wait(0.2) and lag() < 12:
                pass
        finally:
            behind.admin.command("fsyncUnlock")
        while lag() > 11.5 and not over.wait(0.005):
            pass

    with Hosted.create(patient) as hosted, Writer(hosted.uri, every=0.01) as writer:
        primary, laggard = hosted.primary, hosted.secondaries[0]
        with primary.client() as ahead, laggard.client(60) as behind:
            behind.admin.command({"setParameter": 1, "replBatchLimitOperations": 1})
            with repeating(throttle):
                until(lambda: lag() > 11)
                change = start_change(hosted)
                change.until(lambda now: re.search(rf"{laggard.address} is \d+ s behind", now["reason"]))
                # It would have been the first, had it caught up.
                assert (change.until_restart(1).address != laggard.address, lag() > 2) == (True, True)
        operation = change.end()
    assert (operation["state"], writer.lost) == ("succeeded", []), timeline(operation)


def test_an_application_that_is_always_building_an_index_does_not_hold_the_change(patient):
    def build(over):
        collection = database[f"report{next(numbers) % 2}{threading.get_ident()}"]
        collection.drop()
        collection.insert_many({"n": n} for n in range(2000))
        collection.create_index("n")

    with Hosted.create(patient) as hosted, pymongo.MongoClient(hosted.uri) as client:
        database, numbers = client.get_default_database(), itertools.count()
        with repeating(build), repeating(build), repeating(build):
            operation = hosted.change("8.0")
        print(timeline(operation))
        assert (operation["state"], hosted.versions) == ("succeeded", ["8.0.23"] * 3)
        assert next(numbers) > 3
