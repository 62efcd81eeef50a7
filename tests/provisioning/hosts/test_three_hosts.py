"""An installation that grows from one host on loopback to three, and what then befalls them."""

import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from controlplane.home import Home
from tests.support.backups import ask_for, back_up, data_of, moment, succeeded
from tests.support.databases import timeline
from tests.support.history import overlaps, stops
from tests.support.membership import seats
from tests.support.processes import processes_in
from tests.support.quotas import takes_inserts
from tests.support.rolls import leftovers, start_change
from tests.support.sizes import sizes_of
from tests.support.three_hosts import Spread, three_hosts
from tests.support.waiting import until
from tests.support.writer import Writer

pytestmark = [pytest.mark.real, pytest.mark.slow, pytest.mark.xdist_group("three_hosts")]


@pytest.fixture(scope="module")
def grown():
    """`grown.first` is a database from before the agents joined. Backups are kept in the homes."""
    with three_hosts() as cluster:
        cluster.control.up()
        cluster.first = Spread.create(cluster.control, plan="single")
        with cluster.control.cable.inside(), data_of(cluster.first) as data:
            data.orders.insert_many({"_id": number} for number in range(100))
        for agent, zone in zip(cluster.agents, "bc", strict=True):
            cluster.join(agent, zone)
        cluster.control.stop()
        cluster.control.up("--address", cluster.control.address, "--zone", "a", "--capacity-mb", "16384")
        yield cluster


@pytest.fixture(scope="module")
def cluster(grown):
    """With the backups moved to a bucket, among them `cluster.uploaded`, which an agent had."""
    with Spread.create(grown.control, plan="single") as hosted:
        assert hosted.machines[0] in grown.agents
        with data_of(hosted) as data:
            data.orders.insert_one({"_id": "kept"})
        assert "final backup is kept" in hosted.delete(backup=True)["reason"]
    grown.uploaded = grown.api.get("backups/", params={"database": hosted.id}).json()["results"][0]
    for machine in grown.machines:
        machine.stop()
        machine.env |= grown.bucket.env
        machine.manage("upload_backups")
        (backups := Home(machine.home).backups).mkdir(exist_ok=True)
        backups.rename(backups.with_name("uploaded"))
    grown.control.up()
    for agent in grown.agents:
        agent.agent()
    return grown


@pytest.fixture(autouse=True)
def logs(grown):
    earlier = [len(machine.log) for machine in grown.machines]
    yield
    for machine, length in zip(grown.machines, earlier, strict=True):
        print(f"{machine.name} logged:\n{machine.log[length:]}")


@contextmanager
def made_by(source, action, **body):
    operation = source.stack.wait(ask_for(source, action, **body), timeout=600)
    with Spread(source.stack, operation["database"], operation["deployment"]) as made:
        assert operation["state"] == "succeeded", timeline(operation)
        yield made


@contextmanager
def drained(cluster, machine, action="drain"):
    cluster.ask(machine, action)
    try:
        yield
    finally:
        cluster.api.post(f"hosts/{machine.id}/undrain/")


def await_move(hosted):
    def move():
        return next(
            (operation for operation in hosted.operations if operation["kind"] == "move_member"), None
        )

    operation = hosted.stack.wait(until(move, timeout=120, interval=1), timeout=600)
    print(timeline(operation))
    assert operation["state"] == "succeeded"
    return operation


def test_an_agent_runs_two_workers_shows_no_key_and_says_what_does_not_span_hosts(grown):
    agent = grown.agents[0]
    keys = grown.control.manage("keys").split(":")[1:]
    commands = [" ".join(process.cmdline()) for process in agent.control_plane()[1:]]
    queues = sorted(command.partition("--queues=")[2].split()[0] for command in commands)
    assert queues == [f"host.{agent.id}", f"sampling.{agent.id}"]
    assert not any(key in text for key in keys for text in (agent.log, *commands))
    for said in (agent.log, grown.events("host.joined")[-1]):
        assert "ash listens only on 127.0.0.1" in said
        assert "Listening only on 127.0.0.1: 1 deployment" in said
        assert "Backups are kept on local disk on ash and birch" in said
    assert "Listening only on 127.0.0.1: 1 deployment" in grown.control.browser().get("/hosts/").text


def test_a_database_on_loopback_is_cloned_onto_three_hosts(grown):
    with made_by(grown.first, "clone", plan="production") as clone:
        assert set(clone.machines) == set(grown.machines)
        assert [server.tls_mode for server in clone.servers] == ["requireTLS"] * 3
        assert grown.first.servers[0].tls_mode is None
        for server in clone.servers:
            with server.client() as client, data_of(clone) as data:
                assert client[data.name].orders.count_documents({}) == 100
        preview = clone.post("change-version", version="8.0.23", dry_run=True).json()
        assert {c["result"] for c in preview["checks"] if c["name"] in ("binary", "trial_start")} == {
            "passed"
        }


def test_a_backup_in_an_agents_home_is_drilled_restored_and_removed_there(grown):
    with Spread.create(grown.control, plan="single") as hosted:
        (keeper,) = hosted.machines
        assert keeper in grown.agents
        with data_of(hosted) as data:
            data.orders.insert_one({"_id": 1})
        backup = back_up(hosted)
        succeeded(grown.control, grown.api.post(f"backups/{backup['id']}/drill/"))
        with made_by(hosted, "restore", backup=backup["id"]) as restored, data_of(restored) as data:
            assert (restored.machines, data.orders.count_documents({})) == ([keeper], 1)
        (folder,) = Home(keeper.home).backups.glob(f"*/backups/{backup['id']}")
        assert grown.api.delete(f"backups/{backup['id']}/").status_code == 204
        until(lambda: not folder.exists())


def test_a_set_is_paused_on_every_host_and_resumed_without_a_silent_one(grown):
    with Spread.create(grown.control) as hosted:
        with data_of(hosted) as data:
            data.orders.insert_one({"_id": "kept"})
        servers, route = hosted.servers, f"databases/{hosted.id}"
        absent = next(
            server for server in hosted.secondaries if hosted.machine_of(server.address) in grown.agents
        )
        agent = hosted.machine_of(absent.address)
        succeeded(grown.control, hosted.api.post(f"{route}/pause/"))
        assert not any(server.process for server in servers)
        agent.stop()
        grown.await_state(agent, "silent")
        assert "has been silent" in succeeded(grown.control, hosted.api.post(f"{route}/resume/"))["reason"]
        with data_of(hosted) as data:
            assert data.orders.distinct("_id") == ["kept"]
        agent.agent()
        until(lambda: absent.role == "secondary", timeout=120)


def test_a_backup_that_was_uploaded_from_an_agent_is_downloaded_from_the_control_plane(cluster):
    route = f"backups/{cluster.uploaded['id']}"
    succeeded(cluster.control, cluster.api.post(f"{route}/prepare-download/"))
    assert cluster.api.get(f"{route}/download/").content.startswith(b"\x1f\x8b")
    assert not any("Backups" in limit for limit in cluster.api.get("hosts/limits/").json()["limits"])


def test_a_drain_moves_the_primary_under_a_writer_and_the_oplog_stays_restorable(cluster):
    with Spread.create(cluster.control) as hosted:
        back_up(hosted)
        old, before = hosted.primary, seats(hosted)
        leaving = hosted.machine_of(old.address)
        assert leaving in cluster.agents
        with Writer(hosted.uri) as writer, drained(cluster, leaving):
            await_move(hosted)
            progress = cluster.host(leaving)["drain"]
        assert (writer.lost, writer.errors) == ([], [])
        assert progress == {"moved": 1, "moving": 0, "waiting": 0, "staying": 0}
        assert leaving not in hosted.machines
        assert list(seats(hosted).values()) == list(before.values())
        assert (old.process, old.folder.exists()) == (None, False)
        assert old.address not in hosted.uri
        assert f"from {old.address} to {hosted.servers[-1].address}" in cluster.events("member.moved")[0]
        with made_by(hosted, "restore", at=moment()) as restored, data_of(restored) as data:
            assert data[writer.collection.name].count_documents({}) == len(writer.acknowledged) + 1


def test_an_arbiter_is_moved_under_a_writer(cluster):
    with Spread.create(cluster.control, members=[{}, {}, {"arbiterOnly": True}]) as hosted:
        leaving = hosted.machines[2]
        with Writer(hosted.uri) as writer, drained(cluster, leaving):
            await_move(hosted)
        assert (writer.lost, writer.errors) == ([], [])
        assert leaving not in hosted.machines
        assert [seat.arbiter for seat in seats(hosted).values()] == [False, False, True]


def test_a_standalone_stays_until_it_is_converted_and_a_sandbox_opens_elsewhere(cluster):
    with Spread.create(cluster.control, plan="single") as hosted:
        (leaving,) = hosted.machines
        with data_of(hosted) as data:
            data.orders.insert_one({"_id": 1})
        with drained(cluster, leaving):
            assert cluster.host(leaving)["drain"]["staying"] == 1
            succeeded(cluster.control, hosted.post("convert", members=[{}]))
            await_move(hosted)
            with Spread.create(cluster.control, plan="sandbox") as sandbox, data_of(sandbox) as data:
                data.orders.insert_one({"_id": 1})
                back_up(sandbox)
                assert cluster.host(leaving)["members"] == 0
            succeeded(cluster.control, cluster.api.delete(f"databases/{shared_database(cluster)}/"))
        with data_of(hosted) as data:
            assert data.orders.count_documents({}) == 1


def test_a_set_on_three_hosts_is_resized_as_it_runs(cluster):
    with Spread.create(cluster.control) as hosted:
        assert set(hosted.machines) == set(cluster.machines)
        processes = [server.process for server in hosted.servers]
        with Writer(hosted.uri) as writer:
            for plan, size in (("large", (2048, 10240)), ("production", (512, 4096))):
                route = f"databases/{hosted.id}/change-plan/"
                succeeded(cluster.control, cluster.api.post(route, json={"plan": plan}))
                assert sizes_of(hosted) == {size}
        assert (writer.lost, writer.errors) == ([], [])
        assert [server.process for server in hosted.servers] == processes


def test_a_sandbox_on_an_agent_is_held_to_its_quota_cloned_and_deleted(cluster):
    terms = {"name": "Tiny", "topology": "standalone", "memory_mb": 1024, "storage_gb": 0.001, "price": 0}
    assert cluster.api.post("plans/", json=terms | {"slug": "tiny", "sandboxes": 20}).status_code == 201
    with Spread.create(cluster.control, plan="tiny") as sandbox, data_of(sandbox) as data:
        assert sandbox.machines[0] in cluster.agents
        data.blobs.insert_many({"filler": bytes(2**16)} for _ in range(24))
        until(lambda: not takes_inserts(data), timeout=180, interval=0.5)
        with made_by(sandbox, "clone", plan="single") as clone, data_of(clone) as copied:
            assert clone.machines != sandbox.machines
            assert copied.blobs.count_documents({}) == 24
        data.blobs.delete_many({})
        until(lambda: takes_inserts(data), interval=0.5)
        (server,) = sandbox.servers
    assert data.name not in str(server.ask("listDatabases"))
    succeeded(cluster.control, cluster.api.delete(f"databases/{shared_database(cluster)}/?backup=false"))


def shared_database(cluster):
    members = [cluster.api.get(f"hosts/{m.id}/members/").json()["results"] for m in cluster.machines]
    return next(m["database"] for here in members for m in here if not m["name"].startswith("test-"))


@pytest.mark.parametrize("victim", ["the member being restarted", "the primary"])
def test_a_partition_in_the_middle_of_a_roll_loses_nothing(cluster, victim):
    with Spread.create(cluster.control) as hosted:
        began, primary = time.time(), hosted.primary
        with Writer(hosted.uri) as writer:
            change = start_change(hosted, backup=False)

            def restarting(operation):
                begun = [step["member"] for step in operation["steps"] if step["name"] == "restart"]
                return next((a for a in begun if hosted.machine_of(a) in cluster.agents), None)

            address = change.until(restarting)
            machine = hosted.machine_of(primary.address if victim == "the primary" else address)
            assert machine in cluster.agents
            with machine.cable.cut():
                change.until_waiting(f"the host at {machine.address} has been silent")
                written = len(writer.acknowledged)
                with Spread.create(cluster.control, plan="single") as other:
                    assert other.machines != [machine]
                until(lambda: len(writer.acknowledged) > written, timeout=120)
                until(lambda: cluster.messages_for(machine) == 0)
                time.sleep(7)  # Two rounds of the sweeper.
                assert cluster.messages_for(machine) == 0
            operation = change.end()
        print(timeline(operation))
        version = {"succeeded": "8.0.23", "rolled_back": "7.0.34"}[operation["state"]]
        assert writer.lost == []
        assert len(stops(hosted, began)) >= 2
        assert overlaps(stops(hosted, began)) == []
        assert (hosted.deployment["version"], hosted.versions) == (version, [version] * 3)
        until(lambda: [m["role"] for m in hosted.deployment["members"]] == [s.role for s in hosted.servers])
        until(lambda: not leftovers(hosted))
        cluster.await_state(machine, "active")


def test_a_dead_hosts_member_is_replaced_and_is_stopped_when_the_host_returns(cluster):
    with Spread.create(cluster.control) as hosted:
        old = hosted.primary
        dead = hosted.machine_of(old.address)
        assert dead in cluster.agents
        with dead.cable.cut():
            cluster.await_state(dead, "silent")
            cluster.ask(dead, "write-off")
            await_move(hosted)
            assert dead not in hosted.machines
            assert [seat.votes for seat in seats(hosted).values()] == [1, 1, 1]
        cluster.await_state(dead, "draining")
        until(lambda: not old.process, timeout=120)
        assert (old.folder / "data" / "WiredTiger").exists()
        assert old.folder.name in cluster.events("host.returned")[0]
        cluster.ask(dead, "undrain")


def test_down_stops_an_agents_members_and_a_removed_agent_stops(cluster):
    with Spread.create(cluster.control, plan="single") as hosted:
        (machine,), (server,) = hosted.machines, hosted.servers
        assert "Stopped the agent." in machine.down()
        assert processes_in(Path(machine.home)) == []
        assert cluster.host(machine)["state"] == "silent"
        assert "is an agent's home" in machine.run("up").stderr
        machine.agent()
        until(lambda: server.role == "standalone")
    assert cluster.api.delete(f"hosts/{machine.id}/").status_code == 204
    assert machine.process.wait(60) == 0
    assert "An operator has removed this host" in machine.log
    assert "has removed this host" in machine.run("agent", "--address", machine.address).stderr
    cluster.join(machine, "b")
