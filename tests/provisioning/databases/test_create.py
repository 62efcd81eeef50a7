import os

import psutil
import pymongo
import pytest
from pymongo.errors import OperationFailure

from tests.support.databases import Hosted
from tests.support.rolls import start_change
from tests.support.waiting import until

pytestmark = pytest.mark.real
UNAUTHORIZED = 13


def refused(client, database, command):
    with pytest.raises(OperationFailure) as failure:
        client[database].command(command)
    return failure.value.code == UNAUTHORIZED


def test_a_new_set_takes_the_customers_writes_and_nobody_elses_commands(host, stack):
    hosted = host("7.0", members=[{}, {}, {"arbiterOnly": True}])
    assert [server.role for server in hosted.servers] == ["primary", "secondary", "arbiter"]
    recorded = [(member["role"], member["version"]) for member in hosted.deployment["members"]]
    assert recorded == [("primary", "7.0.34"), ("secondary", "7.0.34"), ("arbiter", "7.0.34")]

    with pymongo.MongoClient(hosted.uri, timeoutMS=30_000) as customer:
        own = customer.get_default_database()
        own.orders.insert_one({"_id": 1})
        assert own.orders.find_one() == {"_id": 1}
        for command in ({"shutdown": 1}, {"replSetStepDown": 20}, {"setFeatureCompatibilityVersion": "6.0"}):
            assert refused(customer, "admin", command)
        assert refused(customer, own.name, {"createUser": "x", "pwd": "x", "roles": []})
        assert refused(customer, "other", {"find": "orders"})
    for server in hosted.servers:
        with pymongo.MongoClient(server.address, directConnection=True, timeoutMS=30_000) as stranger:
            assert refused(stranger, "admin", {"createUser": "x", "pwd": "x", "roles": ["root"]})
            assert refused(stranger, "admin", {"shutdown": 1})
        assert psutil.Process(server.process.pid).uids().effective != 0

    secrets = [(hosted.servers[0].folder / "key").read_text(), hosted.uri.split(":")[2].split("@")[0]]
    argv = [word for server in hosted.servers for word in server.process.arguments]
    told = [stack.log, stack.api.get("events/").text, str(hosted.operations), str(hosted.deployment), *argv]
    assert not [secret for secret in secrets for text in told if secret in text]


def test_delete_in_the_middle_of_a_change_stops_and_removes_everything(host, stack):
    hosted, neighbour = host(), host(plan="single")
    servers, change = hosted.servers, start_change(hosted)
    change.until_restart(2)
    assert hosted.delete()["state"] == "succeeded"
    assert change.now["state"] == "cancelled"
    assert stack.api.get(f"databases/{hosted.id}/").status_code == 404
    assert not [server for server in servers if server.process or server.folder.exists()]
    marks = [hosted.deployment_id, *(server.folder.name for server in servers)]
    commands = [" ".join(process.info["cmdline"] or []) for process in psutil.process_iter(["cmdline"])]
    assert not [command for command in commands if any(mark in command for mark in marks)]
    assert neighbour.primary.role == "standalone"


def test_a_server_that_cannot_start_fails_the_create_with_its_own_words(stack):
    body = {"name": f"broken-{os.getpid()}", "plan": "single", "options": {"net.noSuchOption": 1}}
    operation = stack.wait(stack.api.post("databases/", json=body))
    with Hosted(stack, operation["database"], operation["deployment"]) as hosted:
        assert (operation["state"], hosted.deployment["state"]) == ("failed", "failed")
        assert "Unrecognized option: net.noSuchOption" in operation["reason"]


@pytest.mark.slow
def test_a_create_whose_members_all_die_goes_on_at_the_same_addresses(stack):
    body = {"name": f"interrupted-{os.getpid()}", "plan": "production"}
    operation = stack.api.post("databases/", json=body).json()
    with Hosted(stack, operation["database"], operation["deployment"]) as hosted:
        until(lambda: "Elect a primary" in str(hosted.operations), timeout=120, interval=0.02)
        addresses = [server.address for server in hosted.servers]
        for server in hosted.servers:
            server.kill()
        assert hosted.deployment["state"] == "creating"
        assert stack.wait(operation)["state"] == "succeeded"
        assert [member["host"] for member in hosted.config["members"]] == addresses
        with pymongo.MongoClient(hosted.uri, w="majority", timeoutMS=30_000) as customer:
            customer.get_default_database().orders.insert_one({"_id": 1})
