"""Server options in a real stack, judged by what the servers do."""

import signal
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
from pymongo.errors import OperationFailure

from provisioning.domain.allowed_options import shown
from provisioning.drivers import live_options
from provisioning.drivers.connections import Endpoint
from provisioning.models.options import AllowedOption
from tests.support.backups import back_up, data_of, made_by, moment, succeeded
from tests.support.databases import Hosted
from tests.support.plain_set import PlainSet, eventually
from tests.support.programs import VERSIONS, shared_mongod
from tests.support.rolls import Following
from tests.support.waiting import until
from tests.support.writer import Writer

pytestmark = pytest.mark.real
SCANS, SCRIPTS = "setParameter.notablescan", "security.javascriptEnabled"
SLOW = "operationProfiling.slowOpThresholdMs"
ARBITRATED = [{}, {}, {"arbiterOnly": True}]


def ask(hosted, options):
    return hosted.api.patch(f"databases/{hosted.id}/options/", json={"options": options})


def choose(hosted, options):
    return succeeded(hosted.stack, ask(hosted, options))


def chosen(hosted):
    options = hosted.api.get(f"databases/{hosted.id}/options/").json()["options"]
    return {option["name"]: option["value"] for option in options if option["value"] is not None}


def in_force(server):
    scans = server.ask({"getParameter": 1, "notablescan": 1})["notablescan"]
    return scans, server.ask({"profile": -1})["slowms"]


def pids(hosted):
    return [server.process.pid for server in hosted.servers]


def refuses(hosted, query):
    with data_of(hosted) as data:
        data.things.insert_one({})
        try:
            data.things.find_one(query)
        except OperationFailure as error:
            return str(error)
    return ""


@contextmanager
def allowed(stack, name, **fields):
    entry = {"name": name, "title": name, "versions": ["8.0"], "kind": "integer"} | fields
    assert stack.api.post("allowed-options/", json=entry).status_code == 201
    try:
        yield
    finally:
        stack.api.delete(f"allowed-options/{name}/")


def test_options_are_set_live_or_by_a_restart_and_leave_the_operators_alone(host):
    own = {"net.maxIncomingConnections": 500}
    hosted = host("8.0.23", "single", options=own)
    (server,), before = hosted.servers, pids(hosted)
    assert choose(hosted, {SCANS: True, SLOW: 250})["kind"] == "set_options"
    assert (in_force(server), pids(hosted)) == ((True, 250), before)
    assert "notablescan" in refuses(hosted, {"colour": "red"})

    assert choose(hosted, {SCRIPTS: False, SCANS: None})["kind"] == "restart"
    assert "$where" in refuses(hosted, {"$where": "true"})
    assert (in_force(server), hosted.deployment["options"]) == ((False, 250), own)
    assert server.ask("getCmdLineOpts")["parsed"]["net"]["maxIncomingConnections"] == 500


@pytest.mark.slow
def test_a_live_change_lasts_and_misleads_no_later_operation(host):
    hosted = host("8.0.23", members=ARBITRATED)
    before = pids(hosted)
    with Writer(hosted.uri) as writer:
        choose(hosted, {SCANS: True, SLOW: 250})
    assert (writer.errors, writer.lost) == ([], [])
    assert [*map(in_force, hosted.servers)] == [(True, 250)] * 3
    # A stepdown is refused if the members seem to differ, and restarts any that seems out of date.
    succeeded(hosted.stack, hosted.post("step-down"))
    assert pids(hosted) == before

    hosted.secondaries[0].kill()
    hosted.await_healthy()
    assert [*map(in_force, hosted.servers)] == [(True, 250)] * 3
    choose(hosted, {SLOW: None})
    assert [*map(in_force, hosted.servers)] == [(True, 100)] * 3
    succeeded(hosted.stack, hosted.post("restart", options={"net.maxIncomingConnections": 500}))
    assert ([*map(in_force, hosted.servers)], chosen(hosted)) == ([(True, 100)] * 3, {SCANS: True})


@pytest.mark.slow
def test_a_roll_that_is_cancelled_takes_back_every_option_that_it_carried(host):
    hosted = host("8.0.23")
    choose(hosted, {SLOW: 250})
    with Writer(hosted.uri) as writer:
        roll = Following(hosted, ask(hosted, {SCRIPTS: False, SLOW: 500}))
        first = roll.until_restart(1)
        roll.pause()
        assert in_force(first) == (False, 500)
        roll.ask("cancel")
        assert roll.end()["state"] == "cancelled"
    assert (writer.errors, writer.lost) == ([], [])
    assert ([*map(in_force, hosted.servers)], chosen(hosted)) == ([(False, 250)] * 3, {SLOW: 250})
    for server in hosted.servers:
        assert "javascriptEnabled" not in server.ask("getCmdLineOpts")["parsed"]["security"]


@pytest.mark.slow
def test_a_sandbox_has_users_of_its_own_and_no_options(stack):
    api = stack.api_as("settings@example.com")
    with Hosted.create(stack, "8.0.23", "sandbox", api) as sandbox:
        users, old = f"databases/{sandbox.id}/users/", sandbox.uri
        assert api.post(f"{users}app/rotate/").json()["uri"] == sandbox.uri != old
        assert api.post(f"{users}app/retire/").status_code == 200
        assert refuses(sandbox, {"colour": "red"}) == ""
        assert ask(sandbox, {SCANS: True}).json()["code"] == "shared_server"


@pytest.mark.slow
def test_the_control_plane_needs_neither_table_scans_nor_javascript(host):
    hosted = host("7.0.34", members=[{}], options={"setParameter.ttlMonitorSleepSecs": 1})
    choose(hosted, {SCANS: True, SCRIPTS: False})
    with data_of(hosted) as data:
        data.kept.insert_many({"n": n} for n in range(10))
        data.brief.create_index("at", expireAfterSeconds=0)
        data.brief.insert_one({"at": datetime.now(UTC)})
        until(lambda: not data.brief.find_one())

    impact = succeeded(hosted.stack, hosted.post("change-version", version="8.0.23"))["impact"]
    assert impact["writes"] > 0
    assert not any("notablescan" in sample for sample in impact["error_samples"])
    assert "notablescan" in refuses(hosted, {"colour": "red"})
    seen_at = hosted.deployment["members"][0]["seen_at"]
    until(lambda: hosted.deployment["members"][0]["seen_at"] != seen_at)

    assert hosted.api.post(f"databases/{hosted.id}/users/app/rotate/").status_code == 200
    back_up(hosted)
    with data_of(hosted) as data:
        data.kept.insert_one({"n": 10})
    with made_by(hosted, "restore", at=moment(), plan="single") as restored, data_of(restored) as data:
        assert (len(list(data.kept.find())), chosen(restored)) == (11, {SCANS: True, SCRIPTS: False})
        assert "notablescan" in refuses(restored, {"colour": "red"})
        assert [
            user["user"] for user in restored.primary.ask({"usersInfo": {"forAllDBs": True}})["users"]
        ] == ["app"]
    with made_by(hosted, "clone", plan="single", version="8.3.7") as clone, data_of(clone) as data:
        assert (len(list(data.kept.find())), chosen(clone)) == (11, {})


@pytest.mark.slow
def test_a_wrong_entry_in_the_operators_list_is_caught_before_any_member_gets_it(host, stack):
    hosted = host("8.0.23", "single")
    before = pids(hosted)
    entries = [
        (
            "setParameter.indexMaxNumGeneratedKeysPerDocument",
            True,
            500,
            "does not accept this option while it runs",
        ),
        ("setParameter.noSuchParameter", True, 500, "does not accept this option while it runs"),
        ("setParameter.maxNumActiveUserIndexBuilds", True, -1, "does not start with these options"),
        ("net.noSuchOption", False, 500, "does not start with this deployment's options"),
    ]
    for name, is_live, value, cause in entries:
        with allowed(stack, name, is_live=is_live, minimum=-1, maximum=500):
            operation = stack.wait(ask(hosted, {name: value}))
        assert (operation["state"], cause in operation["reason"]) == ("failed", True), operation["reason"]
    assert (pids(hosted), chosen(hosted)) == (before, {})


@pytest.mark.slow
def test_a_member_that_hangs_turns_a_live_change_back(host, stack):
    hosted = host("8.0.23")
    hung = hosted.secondaries[-1]
    hung.process.send(signal.SIGSTOP)
    try:
        answer = ask(hosted, {SLOW: 250})
        until(lambda: hosted.operations[0]["steps"] and chosen(hosted), timeout=120)
        stack.kill_worker()
        until(lambda: "Put the earlier" in hosted.operations[0]["steps"][-1]["title"], timeout=240)
    finally:
        hung.process.send(signal.SIGCONT)
    operation = stack.wait(answer)
    assert (operation["state"], hung.address in operation["reason"]) == ("rolled_back", True)
    assert ([*map(in_force, hosted.servers)], chosen(hosted)) == ([(False, 100)] * 3, {})


@pytest.mark.slow
@pytest.mark.parametrize("version", VERSIONS)
def test_every_shipped_live_option_has_its_default_and_takes_its_extremes(db, version):
    options = [option for option in AllowedOption.objects.on(version) if option.is_live]
    assert len(options) >= 6
    with PlainSet(shared_mongod(version), None, options=["--noscripting"]) as servers:
        server = Endpoint(servers.members[0].address)
        parsed = eventually(lambda: servers.client().admin.command("getCmdLineOpts"))["parsed"]
        assert parsed["security"] == {SCRIPTS.partition(".")[2]: False}
        for option in options:
            default = option.default.removesuffix(" of the plan's memory")
            assert shown(live_options.read(server, [option.name])[option.name]) == default
            extremes = [option.minimum, option.maximum] if option.kind == "integer" else [True, False]
            for value in option.words or extremes:
                live_options.write(server, {option.name: value})
                assert live_options.read(server, [option.name]) == {option.name: value}
