"""The follower between real replica sets, a round at a time."""

import os
import threading
from contextlib import ExitStack, closing, contextmanager
from functools import cache

import bson
import pytest
from bson.raw_bson import RawBSONDocument

from controlplane.refusals import Refusal
from provisioning.follower import endings, errors, first_copy, moment
from provisioning.follower.follower import Follower, follow
from provisioning.follower.link import Link
from provisioning.follower.state import Checkpoint
from provisioning.follower.status import Meter
from tests.support import specimens
from tests.support.busy_source import BusySource, picture
from tests.support.following import OLD, Pair, replica_set
from tests.support.programs import quietly
from tests.support.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("following")]

SERIES = ("6.0.16", "7.0.34", "8.0.23", "8.3.7")
USUAL = ("7.0.34", "8.0.23")


@pytest.fixture(scope="module")
def servers():
    with ExitStack() as running:
        yield cache(lambda version, side: running.enter_context(replica_set(version)))


@pytest.fixture
def versions():
    return USUAL


@pytest.fixture
def pair(servers, versions):
    made = Pair(servers(versions[0], "source"), servers(versions[1], "target"))
    yield made
    made.drop()


@contextmanager
def following(pair, checkpoint=None, has_all=False):
    with closing(Link(pair.route(has_all))) as link:
        follower = Follower(link, checkpoint or Checkpoint(), Meter(quietly))
        follower.begin()
        endings.await_ready(follower)
        yield follower


def cut_over(pair, follower, repaired=0):
    assert endings.drain(follower, 10) == []
    follower.mirror.activate()
    assert picture(pair.target_uri, pair.names) == picture(pair.source_uri, pair.names)
    assert follower.state.repaired == repaired


def test_every_kind_of_value_arrives_through_the_stream_too(pair):
    uri = pair.source_uri.replace("/?", f"/{pair.names[0]}?")
    name = "every type/\xe9 100%*"
    pair.theirs.create_collection(name)
    with following(pair) as follower:
        specimens.fill(uri)
        for value in (
            v for k, v in specimens.VALUES.items() if k not in ("array", "regex", "object", "int", "long")
        ):
            pair.theirs[name].insert_one({"_id": value, "at": 1})
        pair.theirs[name].update_many({"at": 1}, {"$set": {"at": bson.Timestamp(0, 0)}})
        pair.theirs[name].insert_one(RawBSONDocument(bson.encode({"_id": "big", "$x.y": bytes(15 * 2**20)})))
        cut_over(pair, follower)


def test_a_document_waits_until_its_unique_key_is_free(pair):
    seats = pair.theirs.seats
    seats.create_index("seat", unique=True)
    seats.insert_many([{"_id": "ann", "seat": 1}, {"_id": "bob", "seat": 2}])
    with following(pair) as follower:
        seats.update_one({"_id": "ann"}, {"$set": {"seen": True}})
        then = follower.now()
        seats.delete_one({"_id": "bob"})
        seats.update_one({"_id": "ann"}, {"$set": {"seat": 2}})
        until(lambda: follower.apply_next(0.01, until=then) or follower.position == then)
        assert follower.holds_documents
        cut_over(pair, follower)


def test_a_unique_index_is_built_though_every_read_of_its_collection_has_a_key_twice(pair, monkeypatch):
    pair.theirs.people.insert_many({"_id": n, "serial": n} for n in range(2500))
    pair.theirs.people.create_index("serial", unique=True)
    fill = first_copy.fill

    def pass_keys_on(copy, batches, *rest):
        def torn():
            whole = next(iter(batches))
            yield whole[:-1]
            serial = pair.theirs.people.find_one_and_update({"_id": 0}, {"$inc": {"serial": -1}})["serial"]
            pair.theirs.people.update_one({"_id": 2499}, {"$set": {"serial": serial}})
            yield [bson.encode(pair.theirs.people.find_one(2499))]

        return fill(copy, torn(), *rest)

    monkeypatch.setattr(first_copy, "fill", pass_keys_on)
    with following(pair) as follower:
        cut_over(pair, follower)


def test_the_comparison_finds_and_mends_what_no_change_explains(pair):
    pair.theirs.orders.insert_many({"_id": n} for n in range(50))
    with following(pair) as follower:
        pair.ours.orders.delete_one({"_id": 1})
        pair.ours.orders.update_one({"_id": 2}, {"$set": {"stray": 1}})
        pair.ours.orders.insert_many([{"_id": -1}, {"_id": -2}])
        cut_over(pair, follower, repaired=4)


def test_a_cutover_names_what_is_still_written_to(pair):
    pair.theirs.orders.insert_one({})
    stop = threading.Event()

    def write():
        while not stop.wait(0.1):
            pair.theirs.orders.insert_one({})

    with following(pair) as follower:
        (writer := threading.Thread(target=write)).start()
        try:
            assert endings.drain(follower, 0, still_seconds=1) == [f"{pair.names[0]}.orders"]
        finally:
            stop.set()
            writer.join()
        cut_over(pair, follower)


@pytest.mark.slow
def test_a_collection_that_is_replaced_all_the_time_holds_up_only_the_end(pair, monkeypatch):
    monkeypatch.setattr(endings, "MOMENT_SECONDS", 0)
    pair.theirs.orders.insert_one({})
    fill = first_copy.fill

    def fill_and_replace(copy, *rest):
        filled = fill(copy, *rest)
        pair.theirs.orders.aggregate([{"$out": "orders"}])
        return filled

    monkeypatch.setattr(first_copy, "fill", fill_and_replace)
    with pytest.raises(Refusal, match=r"written to during the copy \(.*orders\)"):
        endings.copy(pair.route(), quietly)


def test_no_cause_quotes_a_document():
    said = 'point not in interval of [ -180, 180 ] :: caused by :: { _id: 1, secret: "s3" }'
    assert errors.cause_of({"errmsg": said}) == "point not in interval of [ -180, 180 ]"


def test_another_process_goes_on_without_copying_again(pair, tmp_path):
    pair.theirs.orders.insert_many({"_id": n} for n in range(10))
    with following(pair, Checkpoint(tmp_path / "kept")) as follower:
        follower.checkpoint.save()
    before = next(pair.ours.list_collections())["info"]["uuid"]
    pair.theirs.orders.delete_one({})
    with following(pair, Checkpoint(tmp_path / "kept")) as follower:
        cut_over(pair, follower)
    assert next(pair.ours.list_collections())["info"]["uuid"] == before


def test_a_database_that_is_made_later_comes_too(pair):
    pair.theirs.orders.insert_one({})
    with following(pair, has_all=True) as follower:
        pair.source.client()[pair.names[1]].people.insert_one({})
        assert endings.drain(follower, 10) == []
        pair.source.client()[pair.names[1]].people.insert_one({})
        cut_over(pair, follower)


def test_keys_that_only_the_target_takes_for_equal_fail_it_and_quote_no_document(pair):
    pair.theirs.people.insert_one({"email": "a"})
    with following(pair) as follower:
        # As a collation would that differs between the builds.
        pair.ours.people.create_index("email", unique=True)
        follower.mirror.reconcile = lambda position: []
        pair.theirs.people.insert_one({"email": "a"})
        with pytest.raises(Refusal, match=r"rejects the documents of .*people: .*duplicate key") as raised:
            until(lambda: follower.advance() and False)
    assert "{" not in str(raised.value)


@pytest.mark.parametrize("wire_version", [None, pytest.param(9, id="as on 4.4", marks=pytest.mark.slow)])
def test_a_copy_under_writes_is_of_one_moment(pair, wire_version, monkeypatch):
    """Each transaction moves money between two accounts, and counts itself in a third collection."""
    if wire_version:
        monkeypatch.setattr(moment, "WIRE_5", 99)
    bank, stop = specimens.connect(pair.source_uri)[pair.names[0]], threading.Event()
    for name in ("left", "right"):
        bank[name].insert_many({"_id": n, "money": 0} for n in range(3000))
    bank.create_collection("moves")

    def move():
        for n in range(10**9):
            with bank.client.start_session() as session, session.start_transaction():
                bank.left.update_one({"_id": n * 7 % 3000}, {"$inc": {"money": -1}}, session=session)
                bank.right.update_one({"_id": n % 5}, {"$inc": {"money": 1}}, session=session)
                bank.moves.insert_one({"_id": n}, session=session)
            if stop.is_set():
                return

    (mover := threading.Thread(target=move)).start()
    try:
        until(lambda: bank.moves.find_one(20))
        endings.copy(pair.route(), quietly)
    finally:
        stop.set()
        mover.join()
        bank.client.close()
    left, right = (sum(each["money"] for each in pair.ours[name].find()) for name in ("left", "right"))
    assert 20 < -left == right == pair.ours.moves.count_documents({})


@pytest.mark.slow
def test_a_copy_starts_afresh_if_the_oplog_has_dropped_its_position(pair):
    pair.theirs.orders.insert_one({"_id": 1})
    with following(pair, checkpoint := Checkpoint()):
        pair.theirs.orders.insert_one({"_id": 2})
    junk, oplog = pair.source.client().junk.junk, pair.source.client().local["oplog.rs"]

    def overflow():
        junk.replace_one({"_id": 1}, {"pad": os.urandom(2**22)}, upsert=True)
        junk.database.client.admin.command("fsync")
        return oplog.find_one()["ts"].time > checkpoint.state.position >> 32

    until(overflow, 120)
    follow(pair.route(), checkpoint, quietly, lambda follower: cut_over(pair, follower))
    assert checkpoint.state.restarts == 1


@pytest.mark.parametrize(
    "versions",
    [
        pytest.param((old, new), marks=() if (old, new) == USUAL else pytest.mark.slow, id=f"{old}-{new}")
        for old in (OLD, *SERIES)
        for new in SERIES
    ],
)
def test_a_busy_source_arrives_whole_from_every_series_on_every_series(pair, versions):
    stop = threading.Event()

    def work(follower):
        while not stop.is_set():
            follower.advance()
        cut_over(pair, follower)

    def write():
        with busy:
            until(lambda: busy.done > 600, 120)
        BusySource.expire(pair.source_uri, pair.names[0])
        stop.set()

    busy = BusySource(pair.source_uri, pair.names, seed=str(versions), ddl_share=0.08).fill()
    (writer := threading.Thread(target=write)).start()
    try:
        follow(pair.route(), Checkpoint(), quietly, work)
    finally:
        writer.join()
