"""The commands, against members that go on serving."""

import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pymongo
import pytest

from controlplane.home import Home
from provisioning.drivers.isolation import Isolation
from tests.support.database_users import LOGIN_REFUSED, refusal_of_write
from tests.support.databases import Hosted
from tests.support.pings import PingServer
from tests.support.recovery import back_up, stack_on
from tests.support.waiting import until

pytestmark = pytest.mark.real


def write(uri, mark):
    with pymongo.MongoClient(uri) as client:
        client.get_default_database().kept.insert_one({"_id": mark})
        return client.get_default_database().kept.distinct("_id")


def test_a_control_plane_that_lost_all_its_state_finds_its_running_member_again():
    with PingServer() as pings, stack_on("sqlite", **pings.env) as stack:
        database, home = Hosted.create(stack, plan="single"), Home(stack.home)
        uri, (server,) = database.uri, database.servers
        write(uri, "before")
        capsule = Isolation(home, server.folder.name)
        process, cgroup = server.process, capsule.cgroup
        assert "with a new key" in stack.manage("rotate_key")
        assert database.uri == uri
        archive = back_up(stack)
        retired, users = uri, f"databases/{database.id}/users/app"
        uri = stack.api.post(f"{users}/rotate/", json={}).json()["uri"]
        stack.api.post(f"{users}/retire/", json={}).raise_for_status()
        until(lambda: pings.paths)
        stack.stop()
        key = home.backup_key.rename(stack.home / "kept.key")
        shutil.rmtree(home.private)

        said = stack.manage("restore", archive, "--key", key)
        assert "found 1 of its 1 member running" in said
        assert f"into {'PostgreSQL' if stack.env['DATABASE_URL'] else 'SQLite'} (" in said
        assert (server.process, capsule.cgroup) == (process, cgroup)
        stack.start()
        assert stack.api.get("me/").status_code == 401
        assert "Readmitted: admin@localhost" in stack.manage("readmit", "--all")
        stack.api.headers["Authorization"] = f"Bearer {stack.manage('token', 'admin@localhost')}"
        until(lambda: "//app.3:" in database.uri)
        assert [refusal_of_write(each) for each in (retired, database.uri)] == [LOGIN_REFUSED, None]
        server.kill()
        until(lambda: server.role == "standalone")
        assert write(uri, "after") == ["after", "before"]
        assert set(pings.paths) == {pings.path}
        assert pings.secret not in stack.log


@pytest.mark.slow
@pytest.mark.parametrize("vendor", ["sqlite", "postgresql"])
def test_a_backup_that_is_older_than_the_world_harms_nothing(vendor):
    with stack_on(vendor) as stack:
        upgraded = Hosted.create(stack, name="upgraded", members=[{}])
        deleted = Hosted.create(stack, name="deleted", plan="single")
        gone = deleted.servers[0].folder
        write(upgraded.uri, "before")
        change = upgraded.post("change-version", version="8.0.23").json()
        stack.api.post(f"operations/{change['id']}/pause/").raise_for_status()
        until(lambda: upgraded.operations[0]["state"] == "paused")
        archive = back_up(stack)

        stack.api.post(f"operations/{change['id']}/resume/").raise_for_status()
        assert stack.wait(change, 400)["state"] == "succeeded"
        assert upgraded.run("finalize-version")["state"] == "succeeded"
        assert upgraded.run("members")["state"] == "succeeded"
        deleted.delete()
        made = Hosted.create(stack, name="made", plan="single")
        made_uri, (stray,) = made.uri, made.servers
        upgraded.forget_servers()
        first, added = upgraded.servers
        survivors, earlier_starts = [added.process, stray.process], len(first.versions_started)
        assert "already up" in stack.run("restore", archive, "--replace").stderr
        stack.stop()
        first.kill()

        assert "add --replace" in stack.run("restore", archive).stderr
        said = stack.manage("restore", archive, "--replace")
        assert "Cancelled on upgraded: Change" in said
        assert "It runs 8.0.23, and not 7.0.34" in said
        assert f"{added.address} was added after" in said
        assert "No member is left" in said
        assert f"has no record of {stray.folder.name}" in said
        stack.start()
        upgraded.await_healthy()
        assert first.versions_started[earlier_starts:] == ["8.0.23"]
        assert [added.process, stray.process] == survivors
        assert not gone.exists()
        assert write(made_uri, "still") == ["still"]
        restart = upgraded.run("restart")
        assert restart["state"] == "succeeded", restart["reason"]
        assert (upgraded.versions, write(upgraded.uri, "z")) == (["8.0.23"] * 2, ["before", "z"])
        assert deleted.delete()["state"] == "succeeded"

        # The restore itself can be taken back.
        stack.stop()
        (kept,) = Home(stack.home).private.glob("replaced-*/changeover.tar.gz")
        assert "suspended" not in stack.manage("restore", kept, "--replace")
        stack.start()
        assert made.uri == made_uri


@pytest.mark.slow
def test_a_create_that_was_under_way_is_not_repeated_and_its_data_gets_a_last_backup():
    with stack_on("sqlite", CHANGEOVER_LAST_BACKUP_DAYS=1) as stack:
        api, worker = stack.api, stack.part("operations")
        worker.send(signal.SIGSTOP)
        create = api.post("databases/", json={"name": "new", "plan": "single", "version": "7.0.34"}).json()
        archive = back_up(stack)
        worker.send(signal.SIGCONT)
        assert stack.wait(create)["state"] == "succeeded"
        database = Hosted(stack, create["database"], create["deployment"])
        uri, process = database.uri, database.servers[0].process
        write(uri, "before")
        stack.stop()
        assert "It was being created" in stack.manage("restore", archive, "--replace")
        stack.start()
        assert (database.uri, database.servers[0].process) == (uri, process)
        assert write(uri, "z") == ["before", "z"]
        assert "Its final backup is kept" in database.delete()["reason"]


@pytest.mark.slow
@pytest.mark.parametrize("vendor", ["sqlite", "postgresql"])
def test_backups_and_rotations_during_a_change_disturb_nothing_and_all_restore(vendor):
    with stack_on(vendor) as stack, ThreadPoolExecutor(1) as pool:
        database = Hosted.create(stack)
        uri, archives = database.uri, []
        change = pool.submit(database.change, "8.0.23")
        while not change.done():
            stack.manage("rotate_key")
            archives.append(back_up(stack))
        assert change.result()["state"] == "succeeded", change.result()["reason"]
        assert "InvalidToken" not in stack.log
        processes = [server.process for server in database.servers]
        stack.stop()
        for archive in (archives[len(archives) // 2], archives[0]):
            with archive.open("rb") as piped:
                command = [stack.program, "restore", "-", "--replace"]
                subprocess.run(command, stdin=piped, env=stack.env, check=True, timeout=300)
        stack.start()
        assert not (Home(stack.home).private / "encryption.retired").exists()
        assert (database.uri, database.deployment["version"]) == (uri, "8.0.23")
        assert [server.process for server in database.servers] == processes


@pytest.mark.slow
def test_the_heartbeat_stops_with_any_worker_and_goes_on_with_it():
    with PingServer() as pings, stack_on("sqlite", **pings.env) as stack:
        until(lambda: pings.paths)
        sampling = stack.part("sampling")
        sampling.send(signal.SIGSTOP)
        until(lambda: "No heartbeat: the sampling worker" in stack.log)
        before, withheld = len(pings.paths), stack.log.count("No heartbeat")
        until(lambda: stack.log.count("No heartbeat") > withheld + 2)
        assert len(pings.paths) == before
        sampling.send(signal.SIGCONT)
        until(lambda: len(pings.paths) > before)
        report = stack.run("doctor", "--port", stack.port).stdout
        assert "ok       workers" in report
        assert pings.secret not in stack.log + report
