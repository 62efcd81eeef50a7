"""Finding a place in the tree, and v2's files, on plain folders. test_cgroup_v2.py has a real kernel."""

import os
from pathlib import Path

import pytest

from provisioning.drivers.cgroups import Cgroup, disk_of


def process_in(folder, cgroup, *mounts):
    (folder / "cgroup").write_text(cgroup)
    lines = (
        f"36 27 0:32 {root} {at} rw shared:9 - {kind} {kind} {more}\n" for root, at, kind, more in mounts
    )
    (folder / "mountinfo").write_text("".join(lines))
    return folder


@pytest.fixture
def unit(tmp_path):
    unit = tmp_path / "tree" / "changeover.service"
    (unit / "control").mkdir(parents=True)
    (unit / "cgroup.type").write_text("domain")
    (unit / "cgroup.procs").touch()
    (unit / "cgroup.controllers").write_text("cpuset cpu io memory pids\n")
    return unit


def below(unit, own):
    process = process_in(unit.parents[1], f"0::{own}\n", ("/", unit.parent, "cgroup2", "rw"))
    return Cgroup.placed("member", process)


def test_v1_in_a_container_lies_below_the_containers_own_groups(tmp_path):
    process = process_in(
        tmp_path,
        "4:memory:/docker/a1/inner\n2:cpu,cpuacct:/docker/a1\n0::/\n",
        ("/docker/a1", "/cg/memory", "cgroup", "rw,memory"),
        ("/docker/a1", "/cg/cpu,cpuacct", "cgroup", "rw,cpu,cpuacct"),
        ("/", "/cg/unified", "cgroup2", "rw"),
    )
    found = Cgroup.placed("member", process)
    assert found == Cgroup(1, {"memory": "/cg/memory/inner/member", "cpu": "/cg/cpu,cpuacct/member"})
    with pytest.raises(OSError, match="offers no io controller"):
        found.limit_io("8:0", 100)


def test_v2_is_written_beside_the_control_planes_leaf(unit):
    cgroup, folder = below(unit, "/changeover.service/control"), unit / "member"
    cgroup.make()
    for name in ("memory.max", "memory.swap.max"):
        (folder / name).write_text("max\n")
    cgroup.limit_memory(1024)
    cgroup.protect_memory(512)
    cgroup.weigh_cpu(250)
    cgroup.limit_io("8:0", 1)
    cgroup.admit(42)
    assert (unit / "cgroup.subtree_control").read_text() == "+memory +cpu +io"
    assert {path.name: path.read_text() for path in folder.iterdir()} == {
        "memory.max": "1073741824",
        "memory.swap.max": "0",
        "memory.low": "536870912",
        "cpu.weight": "250",
        "io.max": "8:0 rbps=1048576 wbps=1048576",
        "cgroup.procs": "42",
    }
    (folder / "memory.stat").write_text("anon 2097152\nfile 9999999\n")
    (folder / "memory.events").write_text("oom 3\noom_kill 1\n")
    assert (cgroup.memory_limit_mb, cgroup.unreclaimable_mb, cgroup.oom_kills) == (1024, 2, 1)


def test_a_v2_group_that_was_not_delegated_is_left_alone(unit):
    with pytest.raises(OSError, match="CHANGEOVER_CGROUP"):
        below(unit, "/changeover.service")


def test_a_named_v2_group_is_divided_once_its_own_process_has_moved_to_a_leaf(unit, monkeypatch):
    process = process_in(unit.parents[1], "0::/elsewhere\n", ("/", unit.parent, "cgroup2", "rw"))
    (unit / "cgroup.procs").write_text("42\n")
    monkeypatch.setenv("CHANGEOVER_CGROUP", " /sys/fs/cgroup/changeover.service/\r")
    found = Cgroup.placed("member", process)
    found.make()
    assert found == Cgroup(2, dict.fromkeys(["memory", "cpu", "io"], str(unit / "member")))
    assert (unit / "control" / "cgroup.procs").read_text() == "42"
    monkeypatch.setenv("CHANGEOVER_CGROUP", "stopped.service")
    with pytest.raises(OSError, match="CHANGEOVER_CGROUP names does not exist"):
        Cgroup.placed("member", process)


def test_a_partitions_limit_goes_on_its_disk(tmp_path):
    partition, number = tmp_path / "sda" / "sda2", tmp_path.stat().st_dev
    with pytest.raises(OSError, match="not directly on a disk"):
        disk_of(tmp_path, tmp_path)
    partition.mkdir(parents=True)
    (partition / "partition").write_text("2\n")
    (partition.parent / "dev").write_text("8:0\n")
    Path(tmp_path, f"{os.major(number)}:{os.minor(number)}").symlink_to(partition)
    assert disk_of(tmp_path, tmp_path) == "8:0"
