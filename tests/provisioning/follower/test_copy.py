import itertools
import os
import time
import tracemalloc

import bson
import pytest
from bson import DatetimeMS, Regex, Timestamp
from pymongo.errors import OperationFailure

from controlplane.refusals import Refusal
from provisioning.drivers import definitions
from provisioning.follower import documents, endings, first_copy
from provisioning.follower.link import Route
from tests.support import specimens
from tests.support.namespaces import Namespace
from tests.support.plain_set import PASSWORD, PlainSet
from tests.support.programs import quietly, shared_mongod
from tests.support.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("copying")]

SERIES = ("6.0.16", "7.0.34", "8.0.23", "8.3.7")
OLDEST, NEWEST = SERIES[0], SERIES[-1]
# All that a dict keeps of specimens.BETWEEN.
AT_MOST = {"total": {"$lte": 5}}


@pytest.fixture
def source(standalone):
    namespace = Namespace(standalone(NEWEST))
    namespace.database.people.create_index("email", unique=True)
    namespace.database.people.insert_many({"_id": n, "email": f"{n}@example.com"} for n in range(3))
    return namespace


@pytest.fixture
def target(standalone):
    return Namespace(standalone(OLDEST))


def copy(source, target, report=quietly, **options):
    route = Route(lambda: source.as_customer, target.as_system, {source.name: target.name})
    return endings.copy(route, report, **options).checked


@pytest.fixture
def run(source, target, monkeypatch):
    """Copies, and calls `meddle` when `people` has been filled: once, or every time."""

    def run(meddle=None, times=1, **options):
        fill, left = first_copy.fill, [meddle] * times if meddle else []

        def fill_and_meddle(collection, *rest):
            filled = fill(collection, *rest)
            if left and collection.name == "people":
                left.pop()()
            return filled

        monkeypatch.setattr(first_copy, "fill", fill_and_meddle)
        return copy(source, target, **options)

    return run


def add_bulk(namespace, megabytes):
    for _ in range(megabytes):
        namespace.database.bulk.insert_many({"filler": bytes(2**16)} for _ in range(16))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        pytest.param(*pair, marks=() if pair == (NEWEST, OLDEST) else pytest.mark.slow)
        for pair in itertools.product(SERIES, repeat=2)
    ],
)
def test_everything_arrives_whole(standalone, old, new):
    source, target = Namespace(standalone(old)), Namespace(standalone(new))
    specimens.fill(source.uri)
    said = copy(source, target)
    assert specimens.describe(target.uri) == specimens.describe(source.uri)
    # From 6.3 on, a time series is born with an index.
    assert said == f"Checked 11 collections, 2 views, {23 if old == OLDEST else 24} indexes, 351 documents."


@pytest.mark.slow
def test_everything_reaches_every_member_of_a_set():
    with PlainSet(shared_mongod("8.0.23"), auth=True) as servers:
        source, target = Namespace(servers, "st*r"), Namespace(servers, "other*")
        specimens.fill(source.uri)
        copy(source, target)
        for member in servers.members:
            direct = f"{target.uri.replace(','.join(target.hosts), member.address)}?directConnection=true"
            until(lambda: servers.client(member)[target.name].readings.count_documents({}) == 120)  # noqa: B023
            assert specimens.describe(direct) == specimens.describe(source.uri)


def test_a_second_try_replaces_what_the_first_left_and_no_user_comes_along(run, source, target):
    source.database.command("createUser", "theirs", pwd=PASSWORD, roles=["read"])
    source.database.create_collection("all", viewOn="people", pipeline=[])
    target.database.people.insert_one({"_id": 1, "half": True})
    target.database.leftover.insert_one({})
    assert run() == "Checked 1 collection, 1 view, 2 indexes, 3 documents."
    assert specimens.describe(target.uri) == specimens.describe(source.uri)
    assert [user["user"] for user in target.database.command("usersInfo")["users"]] == ["app"]


def test_a_database_is_never_copied_onto_itself(source):
    with pytest.raises(Refusal, match="onto itself"):
        copy(source, source)
    assert source.database.people.count_documents({}) == 3


def test_a_view_may_not_read_more_than_a_customer_can(run, source):
    oplog = [{"$lookup": {"from": {"db": "local", "coll": "oplog.rs"}, "pipeline": [], "as": "all"}}]
    try:
        source.database.create_collection("spy", viewOn="people", pipeline=oplog)
    except OperationFailure:
        source.database.create_collection(
            "spy", viewOn="people", pipeline=[{"$collStats": {}}, {"$limit": 1}]
        )
    with pytest.raises(Refusal, match="rejects spy"):
        run()


def test_expired_documents_are_kept_for_the_check_and_expire_afterwards(run, source, target):
    source.servers.client().admin.command("setParameter", ttlMonitorEnabled=False)
    source.database.people.create_index("at", expireAfterSeconds=1)
    source.database.people.insert_one({"at": specimens.LONG_AGO})
    source.database.create_collection("readings", timeseries={"timeField": "at"}, expireAfterSeconds=1)
    source.database.readings.insert_one({"at": specimens.LONG_AGO})
    # Longer than the target's monitor sleeps.
    assert "5 documents" in run(lambda: time.sleep(1.5))
    until(lambda: target.database.people.count_documents({}) == 3 and not target.database.readings.find_one())


def test_a_write_to_a_source_without_a_change_stream_fails_it_unless_accepted(run, source):
    def write():
        source.database.people.update_one({"_id": 1}, {"$inc": {"late": 1}})

    with pytest.raises(Refusal, match=r"written to during the copy \(people\), and it has no change stream"):
        run(write)
    assert "The source was written to meanwhile (people)" in run(write, accepts_changes=True)


@pytest.mark.parametrize(
    "change",
    [
        lambda people: people.rename("folk"),
        lambda people: people.aggregate([{"$limit": 1}, {"$out": "people"}]),
    ],
    ids=["rename", "out"],
)
def test_a_collection_that_is_replaced_meanwhile_is_copied_again(run, source, target, change):
    run(lambda: change(source.database.people))
    assert specimens.describe(target.uri) == specimens.describe(source.uri)


@pytest.mark.parametrize(
    "damage",
    [
        lambda people: people.delete_one({}),
        lambda people: people.update_one({}, {"$set": {"email": "x"}}),
        lambda people: people.create_index("stray"),
        lambda people: people.database.command("collMod", "people", validator={"a": 1}),
    ],
    ids=["lost", "altered", "index", "options"],
)
def test_damage_to_the_copy_is_found_and_mended(run, source, target, damage):
    run(lambda: damage(target.database.people))
    assert specimens.describe(target.uri) == specimens.describe(source.uri)


def test_damage_that_comes_back_fails_it(run, target):
    with pytest.raises(Refusal, match="rejects the documents of people: it alters a document"):
        run(lambda: target.database.people.delete_one({}), times=3)


def test_what_an_older_series_lacks_is_refused_with_the_cause(run, source):
    source.database.people.create_index([("email", 1), ("extra.$**", 1)])
    with pytest.raises(Refusal, match=r"6\.0\.16 rejects the indexes of people: .*wildcard"):
        run()


def test_a_copy_into_a_sandbox_stops_at_its_quota(run, source):
    add_bulk(source, 2)
    with pytest.raises(Refusal, match=r"1\.0 MB"):
        run(quota_bytes=2**20)


def test_a_key_is_cut_out_of_a_document_whatever_its_type():
    for value in (v for k, v in specimens.VALUES.items() if k not in ("array", "regex")):
        assert documents.key_of(bson.encode({"_id": value, "more": 1})) == bson.encode({"_id": value})


def test_a_capped_size_that_the_oldest_series_rounds_is_the_same(run, source):
    source.database.create_collection("log", capped=True, size=5000)
    assert run().startswith("Checked 2 collections")


def test_an_empty_timestamp_is_not_filled_in(run, source, target):
    empty = Timestamp(0, 0)
    source.database.command(
        "insert", "people", documents=[{"_id": 9, "at": empty}], bypassEmptyTsReplacement=True
    )
    assert source.database.people.find_one(9)["at"] == empty
    run()
    assert target.database.people.find_one(9)["at"] == empty


@pytest.mark.slow
@pytest.mark.parametrize(("old", "new"), [(OLDEST, NEWEST), (NEWEST, OLDEST)])
def test_unusual_things_arrive_whole_too(standalone, old, new):
    source, target = Namespace(standalone(old)), Namespace(standalone(new))
    theirs, german = source.database, {"locale": "de"}
    clustered = {"key": {"_id": 1}, "unique": True}
    theirs.create_collection("expiring", clusteredIndex=clustered, expireAfterSeconds=10**9, collation=german)
    theirs.create_collection('"quoted view', viewOn="expiring", pipeline=[], collation=german)
    theirs.create_collection("images", changeStreamPreAndPostImages={"enabled": True})
    theirs.create_collection("warned", validator={"a": Regex("x", "i")}, validationAction="warn")
    theirs.flat.create_index([("p", "2d")], bits=20, min=-10, max=10)
    theirs.command("createIndexes", "flat", indexes=[{"key": {"b": 1.0}, "name": "old", "sparse": 1}])
    theirs["-largest\n.json"].insert_one({"_id": 1, "filler": bytes(16 * 2**20 - 30)})
    theirs.create_collection("trips", timeseries={"timeField": "at"})
    theirs.trips.create_index([("place", "2dsphere")])
    theirs.trips.insert_many({"at": specimens.LONG_AGO.replace(year=year)} for year in (1950, 1950, 2050))
    copy(source, target)
    assert specimens.describe(target.uri) == specimens.describe(source.uri)


@pytest.mark.slow
def test_a_date_beyond_the_year_9999_in_a_definition_arrives(run, source, target):
    before = {"at": {"$lt": DatetimeMS(8_640_000_000_000_000)}}
    source.database.create_collection("checked", validator=before)
    source.database.checked.create_index("n", partialFilterExpression=before)
    run()
    copied = definitions.read(target.database)["checked"]
    assert copied.options["validator"].raw == bson.encode(before)
    assert copied.indexes["n_1"]["partialFilterExpression"].raw == bson.encode(before)


@pytest.mark.slow
def test_a_view_that_mentions_nan_is_the_same_as_itself(run, source):
    source.database.create_collection("odd", viewOn="people", pipeline=[{"$match": {"n": float("nan")}}])
    assert "1 view" in run()


def define_with(database, query):
    database.command("create", "middling", viewOn="people", pipeline=[{"$match": query}])
    database.command("create", "checked", validator=query)
    partial = {"key": {"n": 1}, "name": "partial", "partialFilterExpression": query}
    database.command("createIndexes", "checked", indexes=[partial])


def test_a_query_that_names_one_field_twice_arrives_byte_for_byte(run, source, target):
    define_with(source.database, specimens.BETWEEN)
    run()
    assert specimens.times_defined(target.database, specimens.BETWEEN) == 3


def test_the_check_sees_a_query_that_has_lost_its_first_condition(source, target):
    define_with(source.database, specimens.BETWEEN)
    define_with(target.database, AT_MOST)
    theirs, ours = definitions.read(source.database), definitions.read(target.database)
    assert theirs["middling"].difference_from(ours["middling"]) == "middling has other options"
    assert theirs["checked"].difference_from(ours["checked"]) == "checked has other options"
    assert theirs["checked"].indexes["partial"] != ours["checked"].indexes["partial"]


@pytest.mark.parametrize(
    ("old", "new"), [(NEWEST, OLDEST), *(pytest.param(OLDEST, new, marks=pytest.mark.slow) for new in SERIES)]
)
def test_a_capped_collection_that_is_over_its_limits_arrives_whole(standalone, old, new):
    source, target = Namespace(standalone(old)), Namespace(standalone(new))
    for name in ("grown", "narrowed"):
        source.database.create_collection(name, capped=True, size=4096)
        source.database[name].insert_many({"_id": n, "text": "x" * 100} for n in range(100))
    source.database.grown.update_many({}, {"$set": {"more": "y" * 200}})
    source.database.command("collMod", "narrowed", cappedMax=5)
    said = copy(source, target)
    assert "64 documents" in said
    assert specimens.describe(target.uri) == specimens.describe(source.uri)
    target.database.narrowed.insert_one({})
    assert target.database.narrowed.count_documents({}) == 5


@pytest.mark.slow
def test_runs_of_the_largest_documents_arrive(standalone):
    """The target has the smallest cache, as a backup's scratch server has."""
    with PlainSet(shared_mongod("8.0.23"), [{}], auth=True) as servers:
        servers.client().admin.command("setParameter", wiredTigerEngineRuntimeConfig="cache_size=1G")
        source, target = Namespace(servers), Namespace(standalone("8.0.23"))
        filler = os.urandom(16 * 2**20 - len(bson.encode({"_id": 0, "filler": b""})))
        for name, n in itertools.product("abcd", range(3)):
            source.database[name].insert_many([{"_id": n, "filler": filler}, {"_id": -1 - n}])
        source.database.create_collection("series", timeseries={"timeField": "at"})
        for _ in range(4):
            source.database.series.insert_one({"at": specimens.LONG_AGO, "filler": filler[: 5 * 2**20]})
        said = copy(source, target)
        assert "28 documents" in said
        assert target.database.b.find_one(2)["filler"] == filler


@pytest.mark.slow
def test_memory_stays_flat(run, source):
    add_bulk(source, 300)
    tracemalloc.start()
    try:
        assert "4,803 documents" in run()
        assert tracemalloc.get_traced_memory()[1] < 150 * 2**20
    finally:
        tracemalloc.stop()
