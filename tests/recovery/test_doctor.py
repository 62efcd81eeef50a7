"""Each check passes on a sound host, and fails on one that has its fault."""

import os
import socket
from datetime import timedelta

import pytest
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder
from django.utils import timezone

from alerts import doctor as alert_checks
from alerts.models import AlertChannel
from controlplane import heartbeats
from controlplane.accounts.models import Event
from controlplane.home import Home
from controlplane.keys import Keys
from controlplane.processes import record_this_process
from provisioning.doctor import home as home_checks
from provisioning.doctor import machine, services, state
from provisioning.doctor.findings import Caution, Fault
from provisioning.drivers.programs import mongod_path
from provisioning.drivers.unix_users import UnixUser
from provisioning.models import Host
from provisioning.runtime import members
from tests.support.doctor import LIMITS, assert_finds, found, machine_with
from tests.support.processes import free_port
from tests.support.rows.databases import make_database
from tests.support.rows.hosts import make_control
from tests.support.servers import redis_server
from tests.support.stack import Stack

WIDE_PORTS = {"sys/net/ipv4/ip_local_port_range": "1024\t65535\n"}


@pytest.fixture
def home(settings, tmp_path):
    settings.HOME = Home(tmp_path / "a home")
    settings.HOME.create()
    return settings.HOME


@pytest.fixture
def running(home):
    record_this_process(home.run / "control-plane.process")


@pytest.mark.parametrize(
    ("check", "files", "kind", "words"),
    [
        ("processor", {"cpuinfo": "flags : fpu sse2 avx_vnni\n"}, Fault, "lacks AVX"),
        ("processor", {"cpuinfo": "Features : fp asimd crc32\n"}, Fault, "lacks ARMv8.2-A"),
        ("memory", {"meminfo": "MemTotal: 1000000 kB\n"}, Caution, "976 MB"),
        ("kernel", {"sys/kernel/osrelease": "6.19-rc1"}, Fault, "do not start on Linux 6.19"),
        ("kernel", {"sys/kernel/osrelease": "7.0.13-200.fc44.x86_64"}, Fault, "from 7.0.14 on"),
        ("kernel", {"sys/vm/max_map_count": "65530"}, Caution, "vm.max_map_count=262144"),
        ("kernel", {"sys/vm/zone_reclaim_mode": "1"}, Caution, "vm.zone_reclaim_mode=0"),
        ("kernel", {"sys/vm/overcommit_memory": "2"}, Caution, "vm.overcommit_memory=0"),
        ("kernel", WIDE_PORTS, Caution, "ip_local_reserved_ports=20000-31999"),
        ("limits", {"self/limits": LIMITS.format(8000, 64000)}, Caution, "LimitNPROC=64000"),
    ],
)
def test_the_machine(tmp_path, check, files, kind, words):
    assert found(getattr(machine_with(tmp_path, {}), check)) == []
    assert_finds(kind, words, getattr(machine_with(tmp_path, files), check))


def test_the_fixes_for_the_kernel_satisfy_it(tmp_path):
    fixed = {"sys/net/ipv4/ip_local_reserved_ports": "8080,20000-31999", "sys/kernel/osrelease": "7.0.14"}
    assert found(machine_with(tmp_path, WIDE_PORTS | fixed).kernel) == []


def test_capsules(tmp_path, monkeypatch):
    unit = {
        "self/mountinfo": f"1 1 0:1 / {tmp_path}/tree rw - cgroup2 cgroup2 rw\n",
        "self/cgroup": "0::/unit/control\n",
        "tree/unit/cgroup.type": "domain",
        "tree/unit/cgroup.controllers": "cpu io memory",
    }
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    assert found(machine_with(tmp_path, unit).capsules) == []
    for change, words in [
        ({"tree/unit/cgroup.controllers": "cpu io"}, "by cgroup in: memory"),
        ({"self/cgroup": "0::/unit\n"}, "no cgroup is delegated"),
    ]:
        assert_finds(Caution, words, machine_with(tmp_path, unit | change).capsules)
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    assert_finds(Caution, "as root", machine_with(tmp_path, unit).capsules)


def test_the_time_service():
    assert 0 <= machine.clock_state() <= machine.TIME_ERROR
    assert found(machine.time_service, 0) == []
    assert_finds(Caution, "set-ntp", machine.time_service, machine.TIME_ERROR)


def test_permissions(home, monkeypatch):
    def faults():
        return " ".join(text for _, text in found(home_checks.permissions))

    home.secret("encryption.key")
    assert "chmod" not in faults()
    for path in (home.private, home.private / "encryption.key", home.members):
        path.chmod(0o777)
    home.root.parent.chmod(0o700)
    assert f"`chmod go-rwx {home.private}`" in faults()
    assert f"`chmod go-rwx {home.private}/encryption.key`" in faults()
    assert f"`chmod o-w {home.members}`" in faults()
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    assert f"cannot enter {home.root.parent}" in faults()
    monkeypatch.setattr(os, "geteuid", lambda: 54321)
    assert "belongs to another user" in faults()


def test_the_disk(home, settings, monkeypatch):
    settings.MIN_FREE_DISK_MB = 0
    monkeypatch.setattr(home_checks, "FULL_SHARE", 1)
    assert found(home_checks.disk) == []
    with monkeypatch.context() as patch:
        patch.setattr(home_checks, "FULL_SHARE", 0)
        assert_finds(Caution, "full", home_checks.disk)
    with monkeypatch.context() as patch:
        patch.setattr(os, "statvfs", lambda _: os.statvfs_result((1, 1, 9, 9, 9, 10**6, 5, 5, 0, 255)))
        assert_finds(Fault, "only 5 more files", home_checks.disk)
    settings.MIN_FREE_DISK_MB = 10**12
    assert_finds(Fault, "nothing is created or changed", home_checks.disk)


@pytest.mark.parametrize(
    ("mount", "words"),
    [("tmpfs rw", "emptied by a reboot"), ("nfs4 rw", "locks"), ("xfs rw,noexec", "noexec")],
)
def test_the_file_system(home, tmp_path, mount, words):
    mounts, place = tmp_path / "mounts", str(home.root).replace(" ", "\\040")
    mounts.write_text(f"/dev/a / ext4 rw 0 0\nb {place}-other {mount} 0 0\n")
    assert found(home_checks.file_system, mounts) == []
    mounts.write_text(f"/dev/a / ext4 rw 0 0\nb {place} {mount} 0 0\n")
    assert_finds(Fault, words, home_checks.file_system, mounts)


def test_programs_are_tried_as_members_run_them(home, monkeypatch):
    monkeypatch.setattr(members, "member_user", lambda: UnixUser(os.geteuid(), os.getegid()))
    monkeypatch.setenv("A_SECRET", "kept")
    program = mongod_path(home, "8.0.23")
    program.parent.mkdir(parents=True)
    program.touch(0o755)
    program.write_text('#!/bin/sh\n[ -z "$A_SECRET" ] && echo db version v8.0.23\n')
    assert found(home_checks.mongodb_builds) == []
    program.write_text("#!/bin/sh\necho libssl is missing; exit 127\n")
    assert_finds(Fault, "libssl is missing", home_checks.mongodb_builds)


def test_the_web_port(home):
    port = free_port()
    assert found(services.web_port, "127.0.0.1", port) == []
    with socket.create_server(("127.0.0.1", port)):
        assert_finds(Fault, "is taken", services.web_port, "127.0.0.1", port)
        record_this_process(home.run / "control-plane.process")
        assert found(services.web_port, "127.0.0.1", port) == []
    assert_finds(Fault, "nothing answers", services.web_port, "127.0.0.1", port)


@pytest.mark.real
def test_redis_and_workers(running, settings, request):
    request.addfinalizer(heartbeats._redis.cache_clear)
    with redis_server() as server:
        settings.REDIS_URL, settings.PRIVATE_REDIS = server.url, False
        heartbeats._redis.cache_clear()
        for worker in set(settings.WORKERS) - {"alerts"}:
            heartbeats.mark(worker, 600)
        assert found(services.broker) == []
        assert_finds(Fault, "The alerts worker is not running tasks", services.workers)
        heartbeats.mark("alerts", 600)
        assert found(services.workers) == []
    assert_finds(Fault, "Cannot use the Redis", services.broker)
    settings.PRIVATE_REDIS = True
    assert_finds(Fault, "redis.log", services.broker)


@pytest.mark.real
def test_mail(mailbox, settings):
    assert (found(services.mail_server), mailbox.messages) == ([], [])
    mailbox.stop()
    assert_finds(Fault, "Check EMAIL_URL", services.mail_server)
    settings.EMAIL_URL = ""
    assert_finds(Caution, "Set EMAIL_URL", services.mail_server)


def test_the_backup_store(settings, tmp_path):
    def store_in(folder):
        own = settings.STORAGES["backups"] | {"OPTIONS": {"location": folder}}
        settings.STORAGES = settings.STORAGES | {"backups": own}

    store_in(tmp_path)
    assert_finds(Caution, "same machine", services.backup_store)
    assert list(tmp_path.iterdir()) == []
    (tmp_path / "file").touch()
    store_in(tmp_path / "file")
    assert found(services.backup_store)[0][0] is Fault


def test_the_heartbeat(settings):
    assert_finds(Caution, "CHANGEOVER_HEARTBEAT_URL", services.heartbeat)
    settings.HEARTBEAT_URL = "http://127.0.0.1/"
    assert found(services.heartbeat) == []


def test_migrations(db):
    assert found(state.schema) == []
    recorder = MigrationRecorder(connection)
    recorder.record_unapplied("provisioning", "0016_tls")
    assert_finds(Fault, "lacks migrations", state.schema)
    recorder.record_applied("provisioning", "9999_future")
    assert_finds(Fault, "A later release", state.schema)
    recorder.flush()
    assert_finds(Caution, "The metadata database is empty", state.schema)


def test_the_key(team, key_file, settings):
    make_database(team)
    make_control(keys_digest=Keys.of_this_home().digest)
    assert found(state.key) == []
    settings.SECRET_KEY = "another"
    assert_finds(Fault, "not those that this host last had", state.key)
    key_file.write_text("ab" * 32)
    assert_finds(Fault, "Restore it from the backup", state.key)


def test_the_clock(db):
    Event.objects.create(kind="past")
    assert found(state.clock) == []
    Event.objects.create(kind="future", created_at=timezone.now() + timedelta(hours=1))
    assert_finds(Fault, "The clock is earlier", state.clock)


def test_the_address(db, settings):
    make_control()
    assert found(state.address) == []
    # For documentation, and so no machine's. It is only bound to.
    Host.objects.update(address="192.0.2.254")
    assert_finds(Fault, "cannot listen on 192.0.2.254", state.address)
    settings.HOST_ID = "another"
    assert_finds(Fault, "none with this CHANGEOVER_HOME", state.address)


def test_members(team, home):
    rows = make_database(team).deployment.members
    rows.exclude(number=0).delete()
    member = rows.get()
    assert_finds(Caution, "is no longer restarted", state.members)
    rows.update(should_run=True)
    assert_finds(Fault, "is not running", state.members)
    with socket.create_server(("127.0.0.1", int(member.address.partition(":")[2]))):
        assert_finds(Fault, "Another process is using the port", state.members)
    record_this_process(home.run / f"member-{member.pk}")
    (home.members / str(member.pk)).mkdir()
    assert found(state.members) == []
    rows.all().delete()
    assert_finds(Caution, f"has no record of {member.pk}", state.members)


def test_the_operators_need_a_channel_that_works(scene):
    scene.mail()
    assert_finds(Caution, "No alert reaches an operator", alert_checks.channels)
    AlertChannel.objects.update(team=None)
    assert found(alert_checks.channels) == []
    AlertChannel.objects.update(keeps_failing=True)
    assert_finds(Fault, "keep failing", alert_checks.channels)


@pytest.mark.real
def test_the_command_goes_on_past_a_fault_and_exits_with_1():
    url = f"postgres://changeover:the-password@127.0.0.1:{free_port()}/changeover"
    with Stack({"DATABASE_URL": url}, versions=None, autostart=False) as stack:
        done = stack.run("doctor", "--port", stack.port)
    assert (done.returncode, done.stderr) == (1, "")
    assert "FAULT    metadata      Cannot use the metadata database" in done.stdout
    assert "skipped  key           It needs a reachable, migrated metadata database" in done.stdout
    assert "ok       web port" in done.stdout
    assert "the-password" not in done.stdout
