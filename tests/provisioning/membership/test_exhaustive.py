"""Changes of shape in every layout, and with things going wrong."""

import os
import shutil
import signal
import threading
import time
from contextlib import contextmanager, suppress

import pymongo
import pytest
from pymongo.errors import PyMongoError

from provisioning.domain.layout import MemberConfig
from tests.fixtures.stack import BRISK
from tests.support.crashes import killed_at
from tests.support.databases import Hosted
from tests.support.membership import (
    ask_to_change,
    ask_to_remove,
    ask_to_resync,
    documents,
    ended,
    member_folders,
    oplog_mb,
    refusal,
    seats,
    step_names,
    warnings,
)
from tests.support.rolls import Following, leftovers
from tests.support.sabotage import sabotaged
from tests.support.stack import Stack
from tests.support.waiting import until
from tests.support.writer import Writer

pytestmark = [pytest.mark.real, pytest.mark.slow]
# The server cuts its oplog only at a checkpoint.
TINY_OPLOG = {"replication.oplogSizeMB": 5, "storage.syncPeriodSecs": 1}


def newcomer(hosted, among):
    until(lambda: len(hosted.deployment["members"]) == among)
    hosted.forget_servers()
    until(lambda: hosted.servers[-1].process, interval=0.01)
    return hosted.servers[-1]


def too_stale(hosted):
    return [member["address"] for member in hosted.deployment["members"] if member["is_too_stale"]]


def oldest_entry(server):
    with server.client() as client:
        return client.local["oplog.rs"].find_one({}, {"ts": 1}, sort=[("$natural", 1)])["ts"]


@contextmanager
def frozen(servers):
    """Again and again, since a handover thaws its successor."""
    over = threading.Event()

    def freeze(server):
        with server.client() as client:
            while not over.wait(0.01):
                with suppress(PyMongoError):
                    client.admin.command("replSetFreeze", 5)

    threads = [threading.Thread(target=freeze, args=[server]) for server in servers]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        over.set()
        for thread in threads:
            thread.join()


def test_a_member_that_fell_off_the_oplog_is_found_and_resynced(host):
    hosted = host("8.0.23", members=[{}, {}, {"priority": 0}], options=TINY_OPLOG)
    primary, current, behind = hosted.primary, hosted.secondaries[0], hosted.servers[2]
    with sabotaged("8.0.23", [behind], "exits"):
        behind.kill()
        left_at = primary.ask("hello")["lastWrite"]["opTime"]["ts"]
        with Writer(hosted.uri, every=0.05, padding=200_000):
            until(lambda: min(oldest_entry(primary), oldest_entry(current)) > left_at, 120, interval=1)
    until(lambda: too_stale(hosted) == [behind.address], timeout=180, interval=1)
    assert refusal(ask_to_remove(hosted, current)) == "check_failed_majority"
    assert "Resync that member" in hosted.post("change-version", version="8.3").json()["detail"]
    ended(hosted, hosted.post("resize-oplog", size_mb=990))

    with Writer(hosted.uri) as writer:
        ended(hosted, ask_to_resync(hosted, behind))
    assert (writer.lost, writer.errors, too_stale(hosted)) == ([], [], [])
    assert (behind.role, seats(hosted)[behind.address], oplog_mb(behind)) == (
        "secondary",
        MemberConfig(0),
        990,
    )
    until(lambda: documents(hosted, behind, writer.collection.name) == len(writer.acknowledged) + 1)


def test_a_failed_add_or_resync_leaves_the_set_as_it_was(host, stack):
    hosted = host(members=[{}, {}])
    config, uri, folders, secondary = hosted.config, hosted.uri, member_folders(stack), hosted.secondaries[0]
    with Writer(uri) as writer, hosted.primary.client() as client:
        adding = hosted.post("members")
        new = newcomer(hosted, 3)
        with sabotaged("7.0.34", [new], "exits"):
            until(lambda: len(client.admin.command("replSetGetStatus")["members"]) == 3, interval=0.01)
            new.kill()
            assert "no_such_setting" in ended(hosted, adding, "rolled_back")["reason"]
        assert (hosted.config, hosted.uri, member_folders(stack)) == (config, uri, folders)

        (secondary.folder / "data" / "mark").touch()
        with sabotaged("7.0.34", [secondary], "exits"):
            resyncing = ask_to_resync(hosted, secondary)
            Following(hosted, resyncing).until(lambda operation: "put_back" in step_names(operation))
        ended(hosted, resyncing, "rolled_back")
        assert (hosted.config, (secondary.folder / "data" / "mark").exists()) == (config, True)
    assert (writer.lost, writer.errors) == ([], [])


def test_with_a_member_dead_only_changes_that_keep_the_majority_go_ahead(host):
    hosted = host("6.0.16")
    living, dead = hosted.secondaries
    with sabotaged("6.0.16", [dead], "exits"):
        dead.kill()
        with Writer(hosted.uri) as writer:
            assert refusal(ask_to_remove(hosted, living)) == "check_failed_majority"
            adding, queued = hosted.post("members", votes=0), ask_to_remove(hosted, living)
            ended(hosted, adding)
            assert "1 of 2 votes would be up" in ended(hosted, queued, "failed")["reason"]
            ended(hosted, ask_to_remove(hosted, dead))
            ended(hosted, ask_to_change(hosted, hosted.servers[-1], votes=1, priority=1))
    assert (writer.lost, writer.errors, dead.folder.exists()) == ([], [], False)
    assert list(seats(hosted).values()) == [MemberConfig()] * 3


def test_delays_priorities_and_the_oplog_change_beside_an_arbiter(host):
    hosted = host("8.3.7", members=[{}, {"arbiterOnly": True}])
    first, arbiter = hosted.servers
    ended(hosted, hosted.post("resize-oplog", size_mb=2000))
    assert (
        "shrinks from 2,000"
        in warnings(ended(hosted, hosted.post("resize-oplog", size_mb=1500)))["oplog_size"]
    )
    assert refusal(hosted.post("resize-oplog", size_mb=10**9)) == "check_failed_disk"
    with Writer(hosted.uri) as writer:
        ended(hosted, hosted.post("members", hidden=True, secondaryDelaySecs=3600))
        new = hosted.servers[2]
        assert (seats(hosted)[new.address].delay, oplog_mb(new), new.address in hosted.uri) == (
            3600,
            1500,
            False,
        )
        ended(hosted, ask_to_change(hosted, new, secondaryDelaySecs=0, hidden=False, votes=1, priority=2))
        assert hosted.primary == new
        ended(hosted, ask_to_remove(hosted, arbiter))
        ended(hosted, hosted.post("members", arbiterOnly=True))
    assert (writer.lost, writer.errors, leftovers(hosted)) == ([], [], [])
    assert [member["number"] for member in hosted.deployment["members"]] == [0, 2, 3]
    ended(hosted, hosted.post("restart"))
    assert (oplog_mb(first), oplog_mb(new)) == (1500, 1500)


def test_members_that_are_added_before_a_change_is_final_can_go_back_with_the_others(host):
    hosted = host(plan="single")
    ended(hosted, hosted.post("change-version", version="8.0.23"))
    ended(hosted, hosted.post("convert", members=[{"arbiterOnly": True}, {}, {}]))
    with Writer(hosted.uri) as writer:
        ended(hosted, hosted.post("change-version", version="7.0.34"))
    assert (writer.lost, hosted.versions) == ([], ["7.0.34"] * 3)


def test_a_servers_refusal_is_shown_with_its_reason(host):
    hosted = host(members=[{}, {}])
    primary, secondary = hosted.primary, hosted.secondaries[0]
    with frozen([secondary]):
        demoting = ask_to_change(hosted, primary, priority=0)
        Following(hosted, demoting).until_waiting("did not step down: No electable secondaries")
        assert hosted.primary == primary
    ended(hosted, demoting)
    assert (hosted.primary, seats(hosted)[primary.address]) == (secondary, MemberConfig(priority=0))

    config = secondary.ask("replSetGetConfig")["config"]
    config["members"][0]["tags"], config["settings"]["getLastErrorModes"] = {"site": "a"}, {"a": {"site": 1}}
    secondary.ask({"replSetReconfig": config | {"version": config["version"] + 1}})
    before = hosted.config
    reason = ended(hosted, ask_to_remove(hosted, primary), "rolled_back")["reason"]
    assert ("MongoDB refused" in reason, "site" in reason, hosted.config) == (True, True, before)


def test_a_server_that_does_not_start_as_a_member_is_a_standalone_again(host):
    hosted = host(plan="single")
    server, uri = hosted.primary, hosted.uri
    with pymongo.MongoClient(uri) as client:
        client.get_default_database().before.insert_one({})
    with sabotaged("7.0.34", [server], "exits"):
        converting = hosted.post("convert")
        Following(hosted, converting).until(lambda operation: step_names(operation).count("restart") == 2)
    assert "no_such_setting" in Following(hosted, converting).end()["reason"]
    assert (hosted.await_healthy().role, hosted.uri, documents(hosted, server, "before")) == (
        "standalone",
        uri,
        1,
    )
    assert hosted.api.get(f"databases/{hosted.id}/").json()["plan"] == "single"


def test_an_add_that_is_cancelled_during_its_sync_leaves_the_set_as_it_was(host, stack):
    hosted = host(members=[{}], options={"setParameter.collectionClonerBatchSize": 2})
    with pymongo.MongoClient(hosted.uri) as client:
        client.get_default_database().many.insert_many({} for _ in range(200_000))
    config, folders, adding = hosted.config, member_folders(stack), hosted.post("members")
    Following(hosted, adding).until_waiting("% of the data")
    Following(hosted, adding).ask("cancel")
    ended(hosted, adding, "cancelled")
    assert (hosted.config, member_folders(stack)) == (config, folders)


def test_a_delete_in_the_middle_of_an_add_leaves_nothing(host, stack):
    folders, hosted = member_folders(stack), host(members=[{}])
    adding = Following(hosted, hosted.post("members"))
    new = newcomer(hosted, 2)
    processes = [server.process for server in hosted.servers]
    new.process.send(signal.SIGSTOP)
    assert (hosted.delete()["state"], adding.end()["state"]) == ("succeeded", "cancelled")
    time.sleep(8)  # The pre-empted step is still waiting for the member's answer.
    assert (all(process.ends_within(0) for process in processes), member_folders(stack)) == (True, folders)


def test_a_sync_that_outlasts_the_allowance_for_a_restart_alerts_nobody():
    def stall(server):
        (process := server.process).send(signal.SIGSTOP)
        time.sleep(35)
        process.send(signal.SIGCONT)

    env = BRISK | {"CHANGEOVER_RESTART_ALLOWANCE_SECONDS": 20, "CHANGEOVER_MEMBER_DEADLINE_SECONDS": 120}
    with Stack(env) as stack, Hosted.create(stack, members=[{}]) as hosted:
        route = f"databases/{hosted.id}/alert-rules/member_down/"
        assert stack.api.patch(route, json={"hold_seconds": 0}).status_code == 200
        adding = hosted.post("members")
        stall(new := newcomer(hosted, 2))
        ended(hosted, adding)
        old, resyncing = new.process, ask_to_resync(hosted, new)
        until(lambda: new.process not in (None, old), interval=0.01)
        stall(new)
        ended(hosted, resyncing)
        kinds = {alert["kind"] for alert in stack.api.get("alerts/").json()["results"]}
        assert kinds & {"member_down", "no_primary", "replication_lag", "monitoring_blind"} == set()


def test_without_room_for_both_copies_a_resync_removes_the_old_one_first_and_an_add_is_refused():
    reserve_mb = shutil.disk_usage("/var/tmp").free // 2**20 - 3000
    env = BRISK | {"CHANGEOVER_MIN_FREE_DISK_MB": reserve_mb}
    with Stack(env) as stack, Hosted.create(stack, members=[{}, {}]) as hosted:
        secondary = hosted.secondaries[0]
        with (secondary.folder / "data" / "ballast").open("wb") as ballast:
            os.posix_fallocate(ballast.fileno(), 0, 5000 * 2**20)
        assert refusal(hosted.post("members")) == "check_failed_disk"
        names = step_names(ended(hosted, ask_to_resync(hosted, secondary)))
        assert names.index("remove") < names.index("sync")
        assert (secondary.role, seats(hosted)[secondary.address]) == ("secondary", MemberConfig())


def test_a_worker_killed_after_every_step_finishes_every_change(crashing):
    with Hosted.create(crashing, "8.0.23", plan="single") as hosted:
        first = hosted.primary
        with killed_at(crashing, ["after"]) as steps:
            with Writer(hosted.uri) as before:
                ended(hosted, hosted.post("convert"))
            with Writer(hosted.uri) as writer:
                ended(hosted, hosted.post("resize-oplog", size_mb=1100))
                ended(hosted, ask_to_resync(hosted, hosted.secondaries[0]))
                ended(hosted, ask_to_remove(hosted, first))
        assert (before.lost, writer.lost, writer.errors, leftovers(hosted)) == ([], [], [], [])
        assert (list(seats(hosted).values()), first.process) == ([MemberConfig()] * 2, None)
        assert member_folders(crashing) == {server.folder for server in hosted.servers}
        assert steps >= {
            "shape_restart",
            "shape_launch",
            "shape_set_aside",
            "shape_handed_over",
            "shape_discard",
        }


def test_a_stale_member_is_resynced_while_the_other_secondary_is_down_and_nothing_is_confirmed(host):
    hosted = host("8.0.23", members=[{}, {"priority": 0}, {"priority": 0}], options=TINY_OPLOG)
    primary, *behind = hosted.servers
    with pymongo.MongoClient(hosted.uri, w=1) as client:
        things = client.get_default_database().things
        with sabotaged("8.0.23", behind[1:], "exits"):
            behind[1].kill()
            left_at = primary.ask("hello")["lastWrite"]["opTime"]["ts"]
            while min(oldest_entry(primary), oldest_entry(behind[0])) <= left_at:
                things.replace_one({}, {"at": time.time(), "bytes": bytes(200_000)}, upsert=True)
                time.sleep(0.05)
        until(lambda: too_stale(hosted) == [behind[1].address], timeout=180, interval=1)
    with sabotaged("8.0.23", behind[:1], "exits"):
        behind[0].kill()
        until(lambda: hosted.deployment["members"][1]["role"] == "down")
        ended(hosted, ask_to_resync(hosted, behind[1]))
        assert (behind[1].role, documents(hosted, behind[1], "things")) == ("secondary", 1)
