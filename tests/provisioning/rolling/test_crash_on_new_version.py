"""The application does something in the middle of a change that the new version cannot replicate."""

from concurrent.futures import ThreadPoolExecutor

import pymongo
import pytest

from tests.support import history
from tests.support.databases import Hosted, timeline
from tests.support.rolls import leftovers, slow_client, start_change
from tests.support.stack import Stack
from tests.support.writer import Writer

pytestmark = [pytest.mark.real, pytest.mark.slow]


@pytest.fixture(scope="module")
def unhurried():
    """With the default deadlines, and the wait for drivers in which the index arrives."""
    with Stack() as stack:
        yield stack


@pytest.mark.parametrize(("restart", "state"), [(2, "done"), (2, None)], ids=["both", "second in hand"])
def test_a_collation_that_aborts_the_changed_members_rolls_back_at_once(unhurried, restart, state):
    with Hosted.create(unhurried) as hosted, pymongo.MongoClient(hosted.uri) as client:
        people, primary = client.get_default_database().people, hosted.primary
        people.insert_one({"name": "é"})
        with Writer(hosted.uri) as writer, slow_client(primary), ThreadPoolExecutor() as pool:
            change = start_change(hosted)
            change.until_restart(restart, state)
            pool.submit(people.create_index, "name", collation={"locale": "en", "strength": 2})
            operation = change.end()
        print(timeline(operation), f"\nLongest gap: {writer.longest_gap:.1f} s")
        assert (operation["state"], hosted.versions) == ("rolled_back", ["7.0.34"] * 3)
        assert "crashed on 8.0.23, which cannot open a collation" in operation["reason"]
        assert "the only available collator version was 57.1" in operation["reason"]
        assert "oplogEntry" not in operation["reason"]
        assert primary.address not in [stop.address for stop in history.stops(hosted)]
        assert (writer.lost, leftovers(hosted), "name_1" in people.index_information()) == ([], [], True)


def test_a_paused_change_rolls_back_too(unhurried):
    with Hosted.create(unhurried) as hosted, pymongo.MongoClient(hosted.uri, w=1) as client:
        change = start_change(hosted)
        change.until_restart(2)
        change.pause()
        client.get_default_database().people.create_index("name", collation={"locale": "en", "strength": 2})
        assert (change.end()["state"], hosted.versions) == ("rolled_back", ["7.0.34"] * 3)


def test_an_old_primary_that_aborts_on_its_successors_collation_is_brought_forward(unhurried):
    with Hosted.create(unhurried) as hosted, pymongo.MongoClient(hosted.uri) as client:
        people = client.get_default_database().people
        people.insert_many({"name": "é"} for _ in range(5))
        with Writer(hosted.uri) as writer, people.find(batch_size=2) as cursor:
            next(cursor)  # It holds up the old primary's restart.
            change = start_change(hosted)
            change.until_waiting("cursor")
            people.create_index("name", collation={"locale": "en", "strength": 2})
            operation = change.end()
        assert (operation["state"], hosted.versions, writer.lost) == ("succeeded", ["8.0.23"] * 3, [])
