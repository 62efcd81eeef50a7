import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pymongo
import pytest

from provisioning.domain.checks import TITLES
from tests.fixtures.stack import BRISK
from tests.support import downloads, history
from tests.support.databases import Hosted
from tests.support.rolls import start_change
from tests.support.stack import Stack
from tests.support.waiting import until
from tests.support.writer import Writer

pytestmark = pytest.mark.real


def failed_checks(hosted, version="8.0"):
    plan = hosted.post("change-version", version=version, dry_run=True).json()
    failed = {check["name"]: check["detail"] for check in plan["checks"] if check["result"] == "failed"}
    assert plan["ok"] == all(check["result"] in ("passed", "warning") for check in plan["checks"])
    return failed


def test_a_dry_run_shows_the_whole_plan_and_changes_nothing(host):
    hosted = host()
    before = (hosted.operations, hosted.primary.ask("replSetGetConfig")["config"])
    response = hosted.post("change-version", version="8.3", dry_run=True, accept_irreversible=True)
    plan = response.json()
    assert response.status_code == 200
    results = {check["name"]: check["result"] for check in plan["checks"]}
    assert results == dict.fromkeys(TITLES, "passed") | {"path": "warning"}
    hop = ["restart", "restart", "step_down", "restart"]
    assert [step["name"] for step in plan["steps"]] == ["check", "backup", *hop, "raise_fcv", *hop]
    assert (plan["no_return_to"], plan["fcv_after"], plan["expected_seconds"] > 0) == (["7.0"], "8.0", True)
    assert (hosted.operations, hosted.primary.ask("replSetGetConfig")["config"]) == before
    assert history.stops(hosted) == []
    assert not list(hosted.stack.home.glob("members/trial-*"))


def test_an_option_that_the_new_version_dropped_is_caught_before_any_member_stops(host):
    hosted = host("6.0.16", plan="single", options={"storage.journal.enabled": True})
    assert "storage.journal.enabled" in failed_checks(hosted, "7.0")["trial_start"]
    operation = hosted.change("7.0")
    assert (operation["state"], history.stops(hosted)) == ("failed", [])
    assert "storage.journal.enabled" in operation["reason"]

    assert hosted.run("restart", options={})["state"] == "succeeded"
    assert hosted.change("7.0")["state"] == "succeeded"


def test_a_program_that_does_not_run_here_is_caught_before_any_member_stops(host, stack):
    hosted, folder = host(plan="single"), stack.home / "odd-build"
    folder.mkdir(mode=0o755)
    (folder / "mongod").write_text("#!/bin/sh\necho 'db version v8.0.1'\n")
    (folder / "mongod").chmod(0o755)
    added = stack.api.post("versions/", json={"version": "8.0.1", "source": "folder", "folder": str(folder)})
    assert added.status_code == 201, added.text
    try:
        (folder / "mongod").write_text("#!/bin/sh\nkill -ILL $$\n")
        operation = hosted.change("8.0.1")
    finally:
        stack.api.delete("versions/8.0.1/")
    assert (operation["state"], history.stops(hosted)) == ("failed", [])
    assert "the processor lacks instructions" in operation["reason"]


@pytest.mark.slow
def test_a_dry_run_is_not_ok_during_an_installation_and_reports_its_failure(host, stack):
    hosted = host(plan="single")

    def dry_run():
        return hosted.post("change-version", version="8.0.2", dry_run=True).json()

    with downloads.serving(b"not an archive") as download:
        download.flowing.clear()
        source = {"source": "tarball", "url": download.url, "sha256": download.release("8.0.2").sha256}
        stack.api.post("versions/", json={"version": "8.0.2", **source}).raise_for_status()
        try:
            waiting = dry_run()
            assert (waiting["ok"], waiting["is_pending"]) == (False, True)
            download.flowing.set()
            plan = until(lambda: not (plan := dry_run())["is_pending"] and plan, interval=1)
        finally:
            stack.api.delete("versions/8.0.2/")
    assert (plan["ok"], download.requests) == (False, 1)
    assert "not a complete tar archive" in next(c["detail"] for c in plan["checks"] if c["name"] == "binary")


@pytest.mark.slow
def test_the_majority_is_counted_in_votes(host):
    hosted = host(members=[{}, {}, {}, {"votes": 0}, {"votes": 0}])
    hosted.servers[2].process.send(signal.SIGSTOP)
    assert failed_checks(hosted).keys() == {"health", "majority"}
    refused = hosted.post("change-version", version="8.0")
    assert (refused.status_code, history.stops(hosted)) == (409, [])
    assert f"{hosted.servers[2].address} does not answer" in refused.json()["detail"]


@pytest.mark.slow
def test_a_member_that_falls_behind_holds_the_next_restart_until_it_has_caught_up(host):
    hosted = host()
    change = start_change(hosted)
    first = change.until_restart(1)
    change.pause()
    restarted = len(history.stops(hosted))
    # A locked secondary answers, calls itself a secondary, and applies nothing.
    first.ask({"fsync": 1, "lock": True}, 60)
    with pymongo.MongoClient(hosted.uri) as customer:
        began = customer.admin.command("hello")["localTime"]
        until(lambda: (customer.admin.command("hello")["localTime"] - began).seconds >= 4)
        customer.get_default_database().orders.insert_one({})
    change.ask("resume")
    change.until_waiting(" s behind")
    assert first.address in change.now["reason"]
    assert len(history.stops(hosted)) == restarted
    first.ask("fsyncUnlock")
    assert change.end()["state"] == "succeeded"


@pytest.mark.slow
def test_an_index_build_is_warned_of_and_holds_a_change_that_has_begun(host):
    hosted = host()
    with index_build(hosted, "a"):
        assert "orders" in index_build_warning(hosted)

    change = start_change(hosted)
    change.until_restart(1)
    change.pause()
    restarted = len(history.stops(hosted))
    with index_build(hosted, "b"):
        change.ask("resume")
        change.until_waiting("an index is being built")
        assert len(history.stops(hosted)) == restarted
    assert change.end()["state"] == "succeeded"


@pytest.mark.slow
def test_a_restart_cures_the_hung_member_whose_vote_an_index_build_waits_for(host):
    hosted = host()
    with pymongo.MongoClient(hosted.uri) as customer, ThreadPoolExecutor() as pool:
        orders = customer.get_default_database().orders
        orders.insert_one({"a": 1})
        hosted.secondaries[0].process.send(signal.SIGSTOP)
        build = pool.submit(orders.create_index, "a")
        until(lambda: index_build_warning(hosted))
        assert (hosted.run("restart")["state"], build.result()) == ("succeeded", "a_1")


def index_build_warning(hosted):
    checks = hosted.post("change-version", version="8.0", dry_run=True).json()["checks"]
    return next(
        (c["detail"] for c in checks if (c["name"], c["result"]) == ("index_builds", "warning")), None
    )


@contextmanager
def index_build(hosted, field):
    """A real build, which cannot get under way while a transaction has written to its collection."""
    with pymongo.MongoClient(hosted.uri) as customer, ThreadPoolExecutor() as pool:
        orders = customer.get_default_database().orders
        orders.insert_one({field: 1})
        with customer.start_session() as session, session.start_transaction():
            orders.insert_one({field: 2}, session=session)
            build = pool.submit(orders.create_index, field)
            until(lambda: hosted.primary.ask({"currentOp": 1, "command.createIndexes": "orders"})["inprog"])
            yield
        assert build.result() == f"{field}_1"


@pytest.mark.slow
def test_an_oplog_that_turns_over_too_fast_fails_until_the_writes_ease(host):
    hosted = host(members=[{}, {}], options={"replication.oplogSizeMB": 20})
    with Writer(hosted.uri, every=0, padding=200_000):
        assert "enlarge the oplog" in until(lambda: failed_checks(hosted).get("oplog_window"))
    assert hosted.change("8.0")["state"] == "succeeded"


@pytest.mark.slow
def test_too_little_disk_refuses_a_change():
    with Stack(BRISK) as stack:
        hosted = Hosted.create(stack, plan="single")
        stack.stop()
        stack.env["CHANGEOVER_MIN_FREE_DISK_MB"] = str(10**12)
        stack.start()
        assert "make room" in failed_checks(hosted)["disk"]
        assert (hosted.change("8.0")["state"], history.stops(hosted)) == ("failed", [])


@pytest.mark.parametrize(
    "fields", [{"plan": "single"}, pytest.param({"members": [{}]}, marks=pytest.mark.slow)]
)
def test_a_collation_that_the_target_build_cannot_open_is_caught_before_any_member_stops(host, fields):
    hosted, french = host(**fields), {"locale": "fr"}
    with pymongo.MongoClient(hosted.uri) as client:
        data = client.get_default_database()
        data.plain.insert_one({})
        data.indexed.create_index("word", collation=french)
        data.create_collection("collated", collation=french)
        data.create_collection("viewed", viewOn="plain", pipeline=[], collation=french)
    operation = hosted.change("8.0.23")
    assert (operation["state"], hosted.primary.versions_started) == ("failed", ["7.0.34"])
    assert "cannot open collated, indexed and viewed." in operation["reason"]


@pytest.mark.slow
def test_a_collation_is_no_obstacle_between_builds_with_the_same_library(host):
    hosted = host("8.0.23", plan="single")
    with pymongo.MongoClient(hosted.uri) as client:
        client.get_default_database().indexed.create_index("word", collation={"locale": "fr"})
    assert hosted.change("8.3.7")["state"] == "succeeded"
