"""One home, stopped, killed and started again. Each test leaves it up, with its database serving."""

import os
import signal
import stat
from contextlib import contextmanager
from pathlib import Path

import httpx
import pymongo
import pytest

from controlplane.home import Home
from provisioning.drivers.isolation import isolations_in
from provisioning.recovery import kept_key
from tests.fixtures.stack import BRISK
from tests.support.databases import Hosted
from tests.support.processes import free_port, is_alive, processes_in
from tests.support.stack import Stack
from tests.support.waiting import until
from tests.support.writer import Writer

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("up_and_down")]

# Longer than a Unix socket's path may be, and with what a URL, a shell or a config file could misread.
AWKWARD_NAME = "changeover é #1 %41?'" + "x" * 110


@pytest.fixture(scope="module")
def own():
    with Stack(BRISK, name=AWKWARD_NAME) as running:
        yield running


@pytest.fixture(scope="module")
def database(own):
    return Hosted.create(own, "8.0.23")


def members_of(database):
    return [server.process for server in database.servers]


def cgroups_of(stack):
    cgroups = filter(None, (capsule.cgroup for capsule in isolations_in(Home(stack.home))))
    return [cgroup for cgroup in cgroups if any(Path(at).exists() for at in cgroup.folders.values())]


def assert_does_work(database):
    """A member that dies comes back only through beat, Redis, a worker and SQL."""
    database.await_healthy()
    server = until(lambda: database.secondaries)[0]
    server.kill()
    until(lambda: server.role == "secondary", timeout=120)


@contextmanager
def frozen(stack, part):
    process = stack.part(part)
    process.send(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send(signal.SIGCONT)


def test_the_first_run_prints_the_address_and_a_login_that_works(own):
    email, password = own.login
    assert own.log.splitlines()[:8] == [
        f"Starting Changeover in {own.home}",
        "",
        "Log in as the first operator. Keep the password: later runs do not show it.",
        f"  Email:    {email}",
        f"  Password: {password}",
        "",
        f"Backups are encrypted, and cannot be read without the backup key. {kept_key.ADVICE}",
        f"Changeover is ready at {own.url}",
    ]
    assert own.browser().get("/versions/").status_code == 200


def test_state_keys_and_redis_are_private(own):
    assert stat.S_IMODE(Home(own.home).private.stat().st_mode) == 0o700
    assert Home(own.home).redis_socket.is_socket()
    listeners = [link for part in own.control_plane() for link in part.net_connections()]
    assert {link.laddr for link in listeners if link.status == "LISTEN"} == {("127.0.0.1", own.port)}


def test_a_second_up_in_the_same_home_is_refused(own):
    refused = own.run("up", "--port", free_port())
    assert refused.returncode == 1
    assert f"already up in {own.home} (process {own.process.pid})" in refused.stderr
    own.await_health()


@pytest.mark.parametrize(
    "number",
    [signal.SIGTERM, *(pytest.param(n, marks=pytest.mark.slow) for n in (signal.SIGINT, signal.SIGKILL))],
)
def test_databases_serve_while_the_control_plane_is_away(own, database, number):
    database.await_healthy()
    members, parts = members_of(database), own.control_plane()
    with Writer(database.uri, every=0.1) as writer:
        assert own.stop(number) == (-number if number == signal.SIGKILL else 0)
        until(lambda: not any(map(is_alive, parts)))
        written = len(writer.acknowledged)
        until(lambda: len(writer.acknowledged) > written + 3)
        own.start()
    assert (writer.errors, writer.lost) == ([], [])
    assert members_of(database) == members
    assert own.log.count("Password:") == 1
    assert own.browser().get("/").status_code == 200


@pytest.mark.slow
def test_down_stops_the_members_and_up_brings_them_back_with_their_data(own, database):
    uri = database.uri
    assert all(members_of(database))
    with pymongo.MongoClient(uri, w="majority") as client:
        client.get_default_database().kept.insert_one({"_id": "before"})
    cgroups = cgroups_of(own)
    assert len(cgroups) == (3 if os.geteuid() == 0 else 0)
    said = own.down()
    assert cgroups_of(own) == []
    assert said.startswith("Stopped the control plane.")
    assert said.endswith(f"Changeover is down in {own.home}.")
    assert (members_of(database), processes_in(own.home), own.health()) == ([None] * 3, [], {})
    assert own.down() == f"Changeover is down in {own.home}."

    key = Home(own.home).private / "encryption.key"
    backup = key.rename(key.with_suffix(".backup"))
    refused = own.run("up", "--port", own.port)
    backup.replace(key)
    assert refused.returncode == 1
    assert refused.stderr.startswith(f"changeover: {key} was missing")

    own.start()
    database.await_healthy()
    assert cgroups_of(own) == cgroups
    with pymongo.MongoClient(uri, w="majority") as client:
        client.get_default_database().kept.insert_one({"_id": "after"})
        assert client.get_default_database().kept.distinct("_id") == ["after", "before"]


@pytest.mark.slow
def test_every_part_is_started_again_after_a_kill(own, database):
    for part in own.PARTS:
        own.kill_worker(part)
    until(lambda: all(f"{part} was killed by signal 9; starting it again" in own.log for part in own.PARTS))
    own.await_health()
    assert_does_work(database)


@pytest.mark.parametrize("mishap", [Stack.flush_redis, Stack.kill_redis])
def test_work_goes_on_after_redis_has_lost_everything(own, database, mishap):
    own.await_health()
    workers = [own.worker_pid(name) for name in ("operations", "sampling", "alerts", "beat")]
    mishap(own)
    assert_does_work(database)
    own.await_health()
    assert [own.worker_pid(name) for name in ("operations", "sampling", "alerts", "beat")] == workers


@pytest.mark.parametrize(
    "part",
    [
        "redis",
        "sampling",
        *(pytest.param(p, marks=pytest.mark.slow) for p in ("operations", "alerts", "beat")),
    ],
)
def test_healthz_is_503_while_a_part_hangs(own, part):
    def answer():
        return httpx.get(f"{own.url}/healthz", timeout=30, trust_env=False)

    own.await_health()
    with frozen(own, part):
        until(lambda: answer().status_code == 503, interval=0.5)
        assert answer().json() == {"web": True, "sql": True, "redis": part != "redis", "worker": False}
    until(lambda: answer().status_code == 200, interval=0.5)


@pytest.mark.slow
def test_two_homes_run_side_by_side(own, database, stack):
    assert stack.api.get(f"databases/{database.id}/").status_code == 404
    assert stack.api.get("databases/", headers=own.api.headers).status_code == 401
    # Browsers share cookies between ports.
    assert not set(own.browser().cookies) & set(stack.browser().cookies)
    with Hosted.create(stack, "8.0.23", "single") as neighbour:
        assert neighbour.primary.role == "standalone"
    assert database.await_healthy()
