import time
from concurrent.futures import ThreadPoolExecutor

import pymongo
import pytest

from tests.support import history
from tests.support.rolls import leftovers
from tests.support.writer import Writer

pytestmark = pytest.mark.real


def test_secondaries_go_one_by_one_then_the_stepdown_then_the_old_primary(host):
    hosted = host()
    old_primary, config, began = hosted.primary.address, hosted.config, time.time()
    with Writer(hosted.uri) as writer:
        operation = hosted.change("8.0")
    assert (operation["state"], writer.lost, writer.errors) == ("succeeded", [], [])

    first, second, last = stops = history.stops(hosted)
    [(elected_at, successor)] = history.elections_won(hosted, began)
    assert [stop.role for stop in stops] == ["SECONDARY"] * 3
    assert first.back_at < second.at < second.back_at < elected_at < last.at
    assert (successor, last.address) == (first.address, old_primary)
    assert [server.versions_started for server in hosted.servers] == [["7.0.34", "8.0.23"]] * 3
    assert [server.fcv for server in hosted.servers] == ["7.0"] * 3
    assert (hosted.config, leftovers(hosted)) == (config, [])

    deployment, impact = hosted.deployment, operation["impact"]
    assert (deployment["version"], deployment["fcv"]) == ("8.0.23", "7.0")
    assert [member["role"] for member in deployment["members"]] == [s.role for s in hosted.servers]
    assert (impact["elections"], impact["errors"], impact["uncovered_seconds"]) == (1, 0, 0)
    assert impact["writes"] > 0 < impact["longest_write_gap_seconds"]
    assert [member["address"] for member in impact["members"]] == [stop.address for stop in stops]
    with pymongo.MongoClient(hosted.uri) as customer:
        assert customer.get_default_database().list_collection_names() == [writer.collection.name]


def test_a_standalone_goes_there_and_back_until_it_is_finalized(host):
    hosted = host(plan="single")
    [server] = hosted.servers
    with Writer(hosted.uri) as writer:
        forward = hosted.change("8.0.23")
        assert hosted.change("7.0.34")["state"] == hosted.change("8.0.23")["state"] == "succeeded"
    assert (server.versions_started, writer.lost) == (["7.0.34", "8.0.23"] * 2, [])
    # The canary's figure is measured: it cannot be shorter than the time for which the server was away.
    stop = history.stops(hosted)[0]
    assert forward["impact"]["longest_write_gap_seconds"] > stop.back_at - stop.at - 0.05

    skipping = hosted.post("change-version", version="8.3")
    assert (skipping.status_code, skipping.json()["code"]) == (400, "irreversible_not_accepted")
    assert hosted.post("step-down").json()["code"] == "no_successor"

    assert hosted.run("finalize-version")["state"] == "succeeded"
    assert (server.fcv, hosted.deployment["fcv"]) == ("8.0", "8.0")
    back = hosted.post("change-version", version="7.0.34")
    assert (back.status_code, back.json()["code"]) == (400, "no_way_back")
    assert hosted.post("finalize-version").json()["code"] == "already_final"
    assert (len(server.versions_started), leftovers(hosted)) == (4, [])


@pytest.mark.slow
def test_patch_changes_go_both_ways(host):
    hosted = host("6.0.12", members=[{}])
    assert [hosted.change(version)["state"] for version in ("6.0.16", "6.0.12")] == ["succeeded"] * 2
    assert hosted.servers[0].versions_started == ["6.0.12", "6.0.16", "6.0.12"]


@pytest.mark.slow
def test_three_hops_in_one_request_raise_the_compatibility_version_between_them(host):
    hosted = host("6.0.16")
    with Writer(hosted.uri) as writer:
        operation = hosted.change("8.3", accept_irreversible=True)
    assert (operation["state"], writer.lost, writer.errors) == ("succeeded", [], [])
    for server in hosted.servers:
        assert (server.versions_started, server.fcv) == (["6.0.16", "7.0.34", "8.0.23", "8.3.7"], "8.0")
    assert history.overlaps(history.stops(hosted)) == []
    assert (operation["impact"]["elections"], leftovers(hosted)) == (3, [])


def test_the_compatibility_version_is_read_from_the_servers_and_not_from_the_record(host):
    hosted = host(plan="single")
    hosted.change("8.0")
    hosted.primary.ask({"setFeatureCompatibilityVersion": "8.0", "confirm": True}, 60)
    assert hosted.post("change-version", version="7.0").json()["code"] == "no_way_back"


def test_of_simultaneous_requests_one_is_accepted(host, stack):
    hosted = host(plan="single")
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda _: hosted.post("change-version", version="8.0"), range(6)))
    accepted, *refused = sorted(answers, key=lambda answer: answer.status_code)
    assert [answer.status_code for answer in (accepted, *refused)] == [202] + [409] * 5
    assert all(accepted.json()["id"] in answer.json()["detail"] for answer in refused)
    stack.wait(accepted)
    assert hosted.servers[0].versions_started == ["7.0.34", "8.0.23"]


@pytest.mark.slow
def test_a_step_down_restarts_nobody_and_a_restart_queued_behind_it_everybody(host, stack):
    hosted = host("8.0")
    before, began = hosted.primary.address, time.time()
    with Writer(hosted.uri) as writer:
        requests = [hosted.post("step-down"), hosted.post("restart")]
        step_down, restart = map(stack.wait, requests)
    assert (step_down["state"], restart["state"], writer.lost, writer.errors) == (*["succeeded"] * 2, [], [])
    (first_at, first), _ = history.elections_won(hosted, began)
    stops = history.stops(hosted)
    assert (first != before, first_at < stops[0].at, history.overlaps(stops)) == (True, True, [])
    assert [server.versions_started for server in hosted.servers] == [["8.0.23"] * 2] * 3
