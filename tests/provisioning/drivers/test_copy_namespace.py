import itertools
import os
import pickle
import signal
import subprocess
import sys
import time
import tracemalloc
from dataclasses import replace

import bson
import psutil
import pytest
from bson import DatetimeMS, Regex, Timestamp

from controlplane.processes import Process
from controlplane.refusals import Refusal
from provisioning.drivers import definitions, dumps
from provisioning.drivers.copy_namespace import CopyDisturbed, copy, latest_time
from provisioning.drivers.dumps import ToolFailed
from tests.support import specimens
from tests.support.namespaces import Namespace
from tests.support.plain_set import PASSWORD, PlainSet
from tests.support.programs import quietly, shared_mongod, shared_tools
from tests.support.stack import CHECKOUT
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


@pytest.fixture
def run(home_with_tools, source, target):
    """Copies, and calls `meddle` once, when the copy first says that it is doing `at`."""

    def run(at="", meddle=None, is_frozen=False):
        pending = [meddle] if meddle else []

        def say(doing):
            if pending and doing.startswith(at):
                pending.pop()()

        return copy(home_with_tools, source.as_customer, target.as_system, say, is_frozen=is_frozen)

    return run


def ttl_monitor_runs(namespace):
    answer = namespace.servers.client().admin.command({"getParameter": 1, "ttlMonitorEnabled": 1})
    return answer["ttlMonitorEnabled"]


def add_bulk(namespace, megabytes):
    for _ in range(megabytes):
        namespace.database.bulk.insert_many({"filler": bytes(2**16)} for _ in range(16))


def tools_below(pid):
    return [
        child for child in psutil.Process(pid).children() if child.name() in ("mongodump", "mongorestore")
    ]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        pytest.param(*pair, marks=() if pair == (NEWEST, OLDEST) else pytest.mark.slow)
        for pair in itertools.product(SERIES, repeat=2)
    ],
)
def test_everything_arrives_whole(home_with_tools, standalone, old, new):
    source, target = Namespace(standalone(old)), Namespace(standalone(new))
    specimens.fill(source.uri)
    said = copy(home_with_tools, source.as_system, target.as_system, quietly, is_frozen=True)
    assert specimens.describe(target.uri) == specimens.describe(source.uri)
    # From 6.3 on, a time series is born with an index.
    assert said == f"Checked 11 collections, 2 views, {23 if old == OLDEST else 24} indexes, 351 documents."


@pytest.mark.slow
def test_everything_reaches_every_member_of_a_set(home_with_tools):
    with PlainSet(shared_mongod("8.0.23"), auth=True) as servers:
        source, target = Namespace(servers, "st*r"), Namespace(servers, "other*")
        specimens.fill(source.uri)
        copy(home_with_tools, source.as_customer, target.as_system, quietly, is_frozen=False)
        for member in servers.members:
            direct = f"{target.uri.replace(','.join(target.hosts), member.address)}?directConnection=true"
            until(lambda: servers.client(member)[target.name].readings.count_documents({}) == 120)  # noqa: B023
            assert specimens.describe(direct) == specimens.describe(source.uri)


def test_a_second_try_replaces_what_the_first_left_and_no_user_comes_along(run, source, target):
    source.database.command("createUser", "theirs", pwd=PASSWORD, roles=["read"])
    target.database.people.insert_one({"_id": 1, "half": True})
    target.database.leftover.insert_one({})
    said = run()
    assert said == (
        "Checked 1 collection, 2 indexes, 3 documents. The source still held the same documents afterwards."
    )
    assert specimens.describe(target.uri) == specimens.describe(source.uri)
    assert [user["user"] for user in target.database.command("usersInfo")["users"]] == ["app"]


def test_a_database_is_never_copied_onto_itself(home_with_tools, source):
    with pytest.raises(Refusal, match="onto itself"):
        copy(home_with_tools, source.as_customer, source.as_system, quietly, is_frozen=True)
    assert source.database.people.count_documents({}) == 3


def test_expired_documents_are_kept_for_the_check_and_expire_afterwards(run, source, target):
    source.servers.client().admin.command("setParameter", ttlMonitorEnabled=False)
    source.database.sessions.create_index("at", expireAfterSeconds=1)
    source.database.sessions.insert_one({"at": specimens.LONG_AGO})
    # Longer than the target's monitor sleeps.
    assert "4 documents" in run("checking the copy", lambda: time.sleep(1.5), is_frozen=True)
    until(lambda: target.database.sessions.count_documents({}) == 0)


@pytest.mark.slow
def test_a_copy_into_a_sandbox_counts_expired_documents_with_the_ttl_monitor_running(
    home_with_tools, source, target
):
    source.servers.client().admin.command("setParameter", ttlMonitorEnabled=False)
    source.database.sessions.create_index("at", expireAfterSeconds=1)
    source.database.create_collection("readings", timeseries={"timeField": "at"}, expireAfterSeconds=1)
    for name in ("sessions", "readings"):
        source.database[name].insert_one({"at": specimens.LONG_AGO})
    monitored = []

    def say(doing):
        monitored.append(ttl_monitor_runs(target))
        if doing.startswith("checking the copy"):
            time.sleep(1.5)

    places = (source.as_customer, target.as_system)
    assert "5 documents" in copy(home_with_tools, *places, say, is_frozen=True, quota_bytes=2**30)
    assert set(monitored) == {True}
    until(lambda: not (target.database.sessions.find_one() or target.database.readings.find_one()))


def test_a_write_to_a_live_source_is_told(run, source):
    said = run("building", lambda: source.database.people.update_one({"_id": 1}, {"$set": {"late": True}}))
    assert "The source was written to meanwhile (people)" in said


def test_a_write_to_a_source_that_should_be_frozen_fails_it(run, source):
    with pytest.raises(CopyDisturbed, match="documents of people differ"):
        run("building", lambda: source.database.people.delete_one({}), is_frozen=True)


@pytest.mark.parametrize(
    ("at", "change"),
    [
        ("creating", lambda people: people.rename("folk")),
        ("creating", lambda people: people.drop()),
        ("building", lambda people: people.aggregate([{"$out": "people"}])),
    ],
    ids=["rename", "drop", "out"],
)
def test_a_collection_that_is_replaced_meanwhile_fails_the_try(run, source, target, at, change):
    with pytest.raises(CopyDisturbed, match=r"people .* renamed, replaced"):
        run(at, lambda: change(source.database.people))
    assert ttl_monitor_runs(target)


@pytest.mark.parametrize(
    ("damage", "told"),
    [
        (lambda people: people.delete_one({}), "people has 2 documents, not 3"),
        (lambda people: people.update_one({}, {"$set": {"email": "x"}}), "documents of people were altered"),
        (lambda people: people.create_index("stray"), "the index stray_1 of people differs"),
        (lambda people: people.database.command("collMod", "people", validator={"a": 1}), "other options"),
    ],
    ids=["lost", "altered", "index", "options"],
)
def test_damage_that_the_tools_do_not_report_fails_it(run, target, damage, told):
    with pytest.raises(CopyDisturbed, match=told):
        run("building", lambda: damage(target.database.people))


@pytest.mark.parametrize(
    ("at", "twin"), [("copying", {"_id": 1}), ("building", {"email": "1@example.com"})], ids=["id", "unique"]
)
def test_duplicate_keys_fail_it_and_quote_no_document(run, target, at, twin):
    with pytest.raises((ToolFailed, CopyDisturbed), match="duplicate key") as raised:
        run(at, lambda: target.database.people.insert_one(twin))
    assert "{" not in str(raised.value)


def test_what_an_older_series_lacks_is_refused_with_the_cause(run, source, target):
    source.database.people.create_index([("email", 1), ("extra.$**", 1)])
    with pytest.raises(Refusal, match=r"6\.0\.16 does not take the indexes of people: .*wildcard"):
        run()
    assert ttl_monitor_runs(target)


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
def test_unusual_things_arrive_whole_too(home_with_tools, standalone, old, new):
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
    copy(home_with_tools, source.as_customer, target.as_system, quietly, is_frozen=True)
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


@pytest.mark.slow
@pytest.mark.parametrize("version", SERIES)
def test_mongorestore_alone_loads_a_dump_into_its_own_series(home_with_tools, standalone, version):
    source = Namespace(standalone(version))
    specimens.fill(source.uri)
    with dumps.dumped(home_with_tools, source.as_system, quietly) as dump:
        archive = dump.read()
    with PlainSet(shared_mongod(version), None) as elsewhere:
        restore = [
            shared_tools() / "mongorestore",
            elsewhere.uri(),
            "--archive",
            "--bypassDocumentValidation",
        ]
        subprocess.run(restore, input=archive, check=True, timeout=120)
        assert specimens.describe(elsewhere.uri() + source.name) == specimens.describe(source.uri)


def define_with(database, query):
    database.command("create", "middling", viewOn="people", pipeline=[{"$match": query}])
    database.command("create", "checked", validator=query)
    partial = {"key": {"n": 1}, "name": "partial", "partialFilterExpression": query}
    database.command("createIndexes", "checked", indexes=[partial])


def test_a_query_that_names_one_field_twice_arrives_byte_for_byte(run, source, target):
    define_with(source.database, specimens.BETWEEN)
    run()
    assert specimens.times_defined(target.database, specimens.BETWEEN) == 3


@pytest.mark.parametrize(
    ("change", "told"),
    [
        (
            {"collMod": "middling", "viewOn": "people", "pipeline": [{"$match": AT_MOST}]},
            "middling has other",
        ),
        ({"collMod": "checked", "validator": AT_MOST}, "checked has other"),
        ({"dropIndexes": "checked", "index": "partial"}, "the index partial of checked differs"),
    ],
    ids=["view", "validator", "index"],
)
def test_the_check_sees_a_query_that_has_lost_its_first_condition(run, source, target, change, told):
    def damage():
        target.database.command(change)
        if "dropIndexes" in change:
            target.database.checked.create_index("n", name="partial", partialFilterExpression=AT_MOST)

    define_with(source.database, specimens.BETWEEN)
    # So that only the query differs: collMod would add these.
    source.database.command("collMod", "checked", validationLevel="strict", validationAction="error")
    with pytest.raises(CopyDisturbed, match=told):
        run("building the indexes of people", damage)


@pytest.mark.parametrize(
    ("old", "new"), [(NEWEST, OLDEST), *(pytest.param(OLDEST, new, marks=pytest.mark.slow) for new in SERIES)]
)
def test_a_capped_collection_that_is_over_its_limits_arrives_whole(home_with_tools, standalone, old, new):
    source, target = Namespace(standalone(old)), Namespace(standalone(new))
    for name in ("grown", "narrowed"):
        source.database.create_collection(name, capped=True, size=4096)
        source.database[name].insert_many({"_id": n, "text": "x" * 100} for n in range(100))
    source.database.grown.update_many({}, {"$set": {"more": "y" * 200}})
    source.database.command("collMod", "narrowed", cappedMax=5)
    said = copy(home_with_tools, source.as_customer, target.as_system, quietly, is_frozen=False)
    assert "64 documents" in said
    assert specimens.describe(target.uri) == specimens.describe(source.uri)
    target.database.narrowed.insert_one({})
    assert target.database.narrowed.count_documents({}) == 5


@pytest.mark.slow
@pytest.mark.parametrize("at_one_moment", [False, True])
def test_runs_of_the_largest_documents_arrive(home_with_tools, standalone, at_one_moment):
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
        places = (source.as_system, target.as_system)
        moment = latest_time(servers.client()) if at_one_moment else None
        said = copy(home_with_tools, *places, quietly, is_frozen=True, moment=moment)
        assert "28 documents" in said
        assert target.database.b.find_one(2)["filler"] == filler


@pytest.mark.slow
def test_memory_stays_flat(run, source):
    add_bulk(source, 300)
    tracemalloc.start()
    try:
        assert "4,803 documents" in run()
        assert tracemalloc.get_traced_memory()[1] < 120 * 2**20
    finally:
        tracemalloc.stop()


def test_a_failed_dump_raises_in_place_of_its_end_and_tells_no_password(home_with_tools, source):
    place = replace(source.as_customer, login=(("username", "app"), ("password", "hunter2")))
    with (
        pytest.raises(ToolFailed, match=r"mongodump failed: .*auth") as raised,
        dumps.dumped(home_with_tools, place, quietly) as dump,
    ):
        pytest.fail(f"It read {dump.read()}.")
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("name", ["mongodump", "mongorestore"])
def test_a_tool_that_hangs_is_ended(run, source, monkeypatch, name):
    add_bulk(source, 2)

    def hang():
        monkeypatch.setattr(dumps, "SILENCE_SECONDS", 0.5)
        next(tool for tool in tools_below(os.getpid()) if tool.name() == name).suspend()

    with pytest.raises(ToolFailed, match=f"{name} made no progress"):
        run("copying", hang)
    assert tools_below(os.getpid()) == []


HOLD_A_DUMP = """
import pickle, sys, time
from provisioning.drivers import dumps
with dumps.dumped(*pickle.load(sys.stdin.buffer), print) as dump:
    print(len(dump.read(4)), flush=True)
    time.sleep(600)
"""


def test_a_tool_shows_no_password_and_dies_with_its_job(home_with_tools, source):
    add_bulk(source, 2)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD_A_DUMP], cwd=CHECKOUT, **pipes) as job:
        try:
            job.stdin.write(pickle.dumps((home_with_tools, source.as_customer)))
            job.stdin.flush()
            assert job.stdout.readline() == b"4\n"
            [tool] = tools_below(job.pid)
            assert not any("ss:w" in part or "%40ss" in part for part in tool.cmdline())
            # Stopped, it cannot notice the broken pipe.
            tool.suspend()
        finally:
            job.send_signal(signal.SIGKILL)
    until(lambda: not Process.with_pid(tool.pid), timeout=10)
    assert [path for path in home_with_tools.private.iterdir() if path.is_file()] == []
