"""Real servers in the host's real cgroups. Without root they run too, and say what they lack."""

import os
import pwd
import resource
import subprocess
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from pymongo.errors import ConnectionFailure

from controlplane.home import Home
from controlplane.processes import Process, start_detached
from provisioning.domain.sizes import Size
from provisioning.domain.spec import Spec
from provisioning.drivers import cgroups, data_files, isolation, process_control, resize, trial, unix_users
from provisioning.drivers.connections import Access, command, connected
from provisioning.drivers.mongod import Launch, Mongod, free_port
from provisioning.drivers.unix_users import UnixUser
from tests.support import janitor
from tests.support.programs import link_programs
from tests.support.waiting import until

pytestmark = pytest.mark.real

IS_ROOT = os.geteuid() == 0


@pytest.fixture
def root():
    assert IS_ROOT, "Only root can have the kernel set limits. Run the slow tier as root."


@pytest.fixture(scope="module")
def home():
    # test_cgroup_v2.py has its disk elsewhere.
    home = Home(Path(tempfile.mkdtemp(prefix="changeover-", dir=os.environ.get("TEST_DISK", "/var/tmp"))))
    guard = janitor.stand_by(home.root)
    link_programs(home.root, ("7.0.34", "8.0.23", "8.3.7"), redis=False)
    unix_users.prepare_user(home.secret("host.id", 6), home.root, home.programs, home.members)
    yield home
    janitor.clear(home.root)
    guard.kill()
    guard.communicate()


class Running:
    def __init__(self, home, version="7.0.34", is_member=True, memory_mb=512, **size):
        user = UnixUser.for_members(home.secret("host.id"))
        self.mongod = Mongod(home, str(uuid.uuid4()), user, is_member)
        self.launch = Launch(Spec(version), free_port("127.0.0.1"), "", memory_mb, uuid.uuid4().hex, **size)
        self.endpoint = Access(self.launch.key, "").member(self.launch.address)

    def start(self):
        self.gaps = self.mongod.start(self.launch)
        until(lambda: self.answers() or not self.mongod.process, timeout=120)
        assert self.mongod.process, self.mongod.last_error()
        return self

    def answers(self):
        with suppress(ConnectionFailure):
            return command(self.endpoint, {"ping": 1})

    @contextmanager
    def things(self):
        with connected(self.endpoint, 180) as client:
            yield client.shop.things

    @property
    def uid(self):
        return Path(f"/proc/{self.mongod.process.pid}").stat().st_uid

    @property
    def cache(self):
        cache = command(self.endpoint, {"serverStatus": 1}, 60)["wiredTiger"]["cache"]
        return cache["maximum bytes configured"] / 2**20, cache["bytes currently in the cache"] / 2**20

    def resize(self, memory_mb):
        self.launch = replace(self.launch, memory_mb=memory_mb)
        until(lambda: not resize.resize(self.mongod, self.launch), timeout=240, interval=0.25)


@pytest.fixture
def started(home):
    servers = []

    def start(**given):
        servers.append(Running(home, **given))
        return servers[-1].start()

    yield start
    for server in servers:
        trial.discard(server.mongod)


@pytest.fixture(scope="module")
def neighbour(home):
    return Running(home, cpu_weight=250, io_mb_per_second=300).start()


def groups_of(pid):
    lines = Path(f"/proc/{pid}/cgroup").read_text().splitlines()
    return dict(line.split(":", 2)[1:] for line in lines)


def protected_mb(cgroup):
    return int(Path(cgroup.folders["memory"], "memory.low").read_text()) / 2**20


def can_read(user, path):
    return subprocess.run(["head", "-c1", path], capture_output=True, **user.popen).returncode == 0


def assert_not_isolated(server):
    assert (server.gaps, server.uid, server.mongod.isolation.cgroup) == (
        isolation.NOT_ROOT,
        os.geteuid(),
        None,
    )
    assert groups_of(server.mongod.process.pid) == groups_of("self")
    assert can_read(server.mongod.user, server.mongod.data / "WiredTiger")
    assert server.cache[0] == 256


def test_a_member_has_its_own_user_and_its_limits_inside_ours(neighbour, record_property):
    if not IS_ROOT:
        assert_not_isolated(neighbour)
        return
    capsule = neighbour.mongod.isolation
    assert neighbour.gaps == ""
    assert pwd.getpwuid(neighbour.uid).pw_name == capsule.user_name
    ours, its = groups_of("self"), groups_of(neighbour.mongod.process.pid)
    moved = {name: Path(path) for name, path in its.items() if path != ours[name]}
    assert {path.name for path in moved.values()} == {capsule.user_name}
    record_property("cgroup", f"v{capsule.cgroup.version} below {next(iter(moved.values())).parent}")
    assert (capsule.cgroup.memory_limit_mb, neighbour.cache[0]) == (1024, 256)
    cpu, io = (Path(capsule.cgroup.folders[name]) for name in ("cpu", "io"))
    if capsule.cgroup.version == 1:
        assert [path.parent for path in moved.values()] == [Path(ours[name]) for name in moved]
        weight, speed = (cpu / "cpu.shares").read_text(), (io / "blkio.throttle.write_bps_device").read_text()
        assert (int(weight), int(speed.split()[1])) == (2560, 300 * 2**20)
    else:
        assert int((cpu / "cpu.weight").read_text()) == 250
        assert f"rbps={300 * 2**20} wbps={300 * 2**20}" in (io / "io.max").read_text()
        assert (cpu / "memory.swap.max").read_text() == "0\n"
        assert protected_mb(capsule.cgroup) == 512


@pytest.mark.parametrize("version", ["7.0.34", "8.0.23"])
def test_a_member_has_all_descriptors_and_its_series_allocator_settings(started, version):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(1024, hard), hard))
    try:
        server = started(version=version)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    process, is_new = server.mongod.process, version != "7.0.34"
    assert process_control.descriptor_limit(process) == hard
    assert f"THP_enabled:\t{int(is_new)}" in Path(f"/proc/{process.pid}/status").read_text()
    is_old_kernel = [int(number) for number in os.uname().release.split(".")[:2]] < [6, 19]
    allocator = command(server.endpoint, {"serverStatus": 1}, 60)["tcmalloc"]
    assert allocator.get("usingPerCPUCaches", False) == (is_new and is_old_kernel)


def test_a_greedy_member_cannot_read_its_neighbour_is_ended_alone_and_leaves_nothing(started, neighbour):
    greedy, process = started(), neighbour.mongod.process
    if not IS_ROOT:
        assert_not_isolated(greedy)
        return
    files = [path for path in neighbour.mongod.folder.rglob("*") if path.is_file()]
    assert {"key", "WiredTiger", "mongod.log", "output.log"} <= {path.name for path in files}
    assert can_read(greedy.mongod.owner, greedy.mongod.data / "WiredTiger")
    for user in (greedy.mongod.owner, greedy.mongod.user):
        assert [path for path in files if can_read(user, path)] == []

    # Each takes 10 MB, and next to no CPU.
    copies = {f"a{n}": {"$concat": ["$text", str(n)]} for n in range(200)}
    with greedy.things() as things:
        things.insert_one({"text": "x" * 10_000_000})
    with pytest.raises(ConnectionFailure), greedy.things() as things:
        things.aggregate([{"$set": copies}, {"$count": "n"}])
    until(lambda: not greedy.mongod.process)
    assert greedy.mongod.last_error() == "the kernel killed it for lack of memory (its limit is 1,024 MB)"
    assert neighbour.mongod.process == process
    with neighbour.things() as things:
        assert things.insert_one({}).acknowledged

    assert greedy.start().mongod.isolation.memory_limit_mb == 2048
    trial.kill(greedy.mongod)
    name, folders = greedy.mongod.isolation.user_name, greedy.mongod.isolation.cgroup.folders.values()
    greedy.mongod.remove()
    assert [folder for folder in folders if Path(folder).exists()] == []
    assert name not in {entry.pw_name for entry in pwd.getpwall()}


def test_a_running_member_grows_and_shrinks(neighbour):
    process, cgroup = neighbour.mongod.process, neighbour.mongod.isolation.cgroup
    for memory_mb, cache_mb in ((3072, 1024), (512, 256)):
        neighbour.resize(memory_mb)
        assert (neighbour.mongod.process, neighbour.cache[0]) == (process, cache_mb)
        if IS_ROOT:
            assert cgroup.memory_limit_mb == 2 * memory_mb
            assert cgroup.version == 1 or protected_mb(cgroup) == memory_mb


def test_a_member_from_before_capsules_is_resized_as_it_runs_and_moves_in_at_its_next_start(started):
    old = started(is_member=False)
    old.mongod = replace(old.mongod, is_member=True)
    old.resize(2560)
    assert (old.uid, old.cache[0], old.mongod.isolation.cgroup) == (old.mongod.user.uid, 768, None)
    name = "maxIndexBuildMemoryUsageMegabytes"
    assert command(old.endpoint, {"getParameter": 1, name: 1})[name] == 128
    with old.things() as things:
        things.insert_one({"_id": "kept"})
        things.database.client.admin.command("fsync")
    old.mongod.process.send(9)
    until(lambda: not old.mongod.process)

    assert old.start().gaps == ("" if IS_ROOT else isolation.NOT_ROOT)
    assert {path.stat().st_uid for path in old.mongod.data.glob("*.wt")} == {old.uid}
    assert (old.uid != old.mongod.user.uid) == IS_ROOT
    with old.things() as things:
        assert things.find_one() == {"_id": "kept"}


def test_a_members_files_are_copied_to_a_scratch_server_with_its_own_rights(home, neighbour):
    scratch = Mongod(home, "work-copy", neighbour.mongod.user)
    data_files.make_empty(scratch)
    with neighbour.things() as things:
        things.database.client.admin.command("fsync", lock=True)
        try:
            data_files.copy(neighbour.mongod, scratch)
        finally:
            things.database.client.admin.command("fsyncUnlock")
    assert (scratch.data / "WiredTiger").stat().st_uid == neighbour.uid


def test_without_cgroups_a_member_runs_as_its_own_user_and_says_what_it_lacks(started, monkeypatch):
    monkeypatch.delenv("CHANGEOVER_CGROUP", raising=False)
    monkeypatch.setattr(cgroups, "_own_folders", lambda process: {})
    server = started()
    if not IS_ROOT:
        assert_not_isolated(server)
        return
    assert server.gaps == "It has no resource limits: no cgroup file system is mounted."
    assert server.uid != server.mongod.user.uid


def test_without_root_nothing_is_made(home, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    capsule = isolation.Isolation(home, "unprivileged")
    assert capsule.prepare(Launch(Spec("7.0.34"), "", "", 512, "").size) is None
    assert (capsule.why_not_isolated, capsule.cgroup) == (isolation.NOT_ROOT, None)


@pytest.mark.slow
@pytest.mark.parametrize("version", ["7.0.34", "8.0.23", "8.3.7"])
def test_a_member_that_has_filled_a_larger_size_shrinks_without_being_ended(root, started, version):
    server = started(version=version)
    process, cgroup = server.mongod.process, server.mongod.isolation.cgroup
    server.resize(3072)
    assert (cgroup.memory_limit_mb, server.cache[0]) == (6144, 1024)
    with server.things() as things:
        for _ in range(78):
            things.insert_many([{"text": "x" * 10_000} for _ in range(1000)])
        assert things.count_documents({"text": "y"}) == 0
    assert cgroup.unreclaimable_mb > 800

    server.resize(800)
    assert (cgroup.memory_limit_mb, server.cache[0]) == (1600, 256)
    with server.things() as things:
        assert things.count_documents({"text": {"$ne": "y"}}) == 78_000
    assert server.mongod.process == process


@contextmanager
def in_capsule(home, size, *words):
    capsule = isolation.Isolation(home, str(uuid.uuid4()))
    capsule.prepare(size)
    record = home.run / capsule.name
    # The home's path on its command line lets the janitor find it.
    start_detached(words, record=record, output=home.root / "output.log", confine=capsule.admit)
    process = Process.recorded_in(record)
    try:
        yield process
    finally:
        process.send(9)
        process.ends_within(60)
        capsule.remove()


@pytest.mark.slow
def test_two_that_want_a_whole_core_share_it_by_weight(root, home):
    spin = ("taskset", "-c", str(min(os.sched_getaffinity(0))), "sh", "-c", "while :; do :; done", home.run)
    with in_capsule(home, Size(512, 100), *spin) as light, in_capsule(home, Size(512, 400), *spin) as heavy:

        def used():
            return [sum(psutil.Process(process.pid).cpu_times()[:2]) for process in (light, heavy)]

        before = used()
        until(lambda: sum(used()) - sum(before) > 3)
        light_share, heavy_share = (now - then for now, then in zip(used(), before, strict=True))
    assert heavy_share > 2.5 * light_share


@pytest.mark.slow
def test_a_greedy_writer_gets_no_more_of_the_disk_than_its_limit(root, home):
    write = ("dd", "if=/dev/zero", f"of={home.members}/written", "bs=64k", "count=80", "oflag=direct")
    began = time.monotonic()
    with in_capsule(home, Size(512, io_mb_per_second=1), *write) as process:
        assert process.ends_within(120)
    # A busy machine can only make it slower.
    assert (home.members / "written").stat().st_size / (time.monotonic() - began) < 1.3 * 2**20


@pytest.mark.slow
@pytest.mark.parametrize("version", ["7.0.34", "8.0.23", "8.3.7"])
def test_the_smallest_shipped_size_holds_a_full_cache_and_three_index_builds(root, started, version):
    server = started(version=version, memory_mb=2048, io_mb_per_second=250)
    process = server.mongod.process
    with server.things() as things:
        for _ in range(30):
            things.insert_many([dict.fromkeys("abc", os.urandom(1000)) for _ in range(10_000)])

    def build(field):
        with server.things() as things:
            return things.create_index(field)

    with ThreadPoolExecutor(3) as pool:
        builds = [pool.submit(build, field) for field in "abc"]
    assert server.mongod.process == process, server.mongod.last_error()
    assert [build.result() for build in builds] == ["a_1", "b_1", "c_1"]
