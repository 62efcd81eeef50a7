"""What the doctor says of huge pages, and of the limits that members inherit."""

import resource
import subprocess

import pytest

from provisioning.doctor import machine
from provisioning.doctor.findings import Caution, Fault, NotChecked
from tests.support.doctor import assert_finds, found, machine_with

ADVISED = {
    "enabled": "[always] madvise never\n",
    "defrag": "always defer [defer+madvise] madvise never\n",
    "khugepaged/max_ptes_none": "0\n",
}


def huge_pages_with(folder, files):
    (folder / "khugepaged").mkdir(exist_ok=True)
    for name, text in (ADVISED | files).items():
        (folder / name).write_text(text)
    return folder


@pytest.mark.parametrize(
    ("name", "text", "present", "advised"),
    [
        ("enabled", "always [madvise] never\n", "madvise", "always"),
        ("enabled", "always madvise [never]\n", "never", "always"),
        ("defrag", "always [defer] defer+madvise madvise never\n", "defer", "defer+madvise"),
        ("khugepaged/max_ptes_none", "511\n", "511", "0"),
    ],
)
def test_huge_pages_are_as_8_0_wants_them(tmp_path, name, text, present, advised):
    assert found(machine.huge_pages, huge_pages_with(tmp_path, {})) == []
    huge_pages_with(tmp_path, {name: text})
    assert_finds(Caution, f"{name} at {present}.", machine.huge_pages, tmp_path)
    assert_finds(Caution, f"`w {tmp_path / name} - - - - {advised}`", machine.huge_pages, tmp_path)


def test_a_kernel_without_huge_pages_has_no_fault(tmp_path):
    assert_finds(NotChecked, "no transparent huge pages", machine.huge_pages, tmp_path / "missing")


def limited(folder, soft, hard):
    listed = f"Max processes  unlimited  unlimited  processes\nMax open files  {soft}  {hard}  files\n"
    return machine_with(folder, {"self/limits": listed}).limits


def test_only_the_hard_limit_of_open_files_counts(tmp_path):
    assert found(limited(tmp_path, 1024, 64000)) == []
    words = "at most 15,500 collections and indexes, and 4,000 connections"
    assert_finds(Caution, words, limited(tmp_path, 1024, 20000))
    assert_finds(Fault, "LimitNOFILE=64000", limited(tmp_path, 1024, 1024))


def test_the_limit_is_that_of_the_running_control_plane():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as running:
        resource.prlimit(running.pid, resource.RLIMIT_NOFILE, (256, 1000))
        (kind, text), *_ = found(machine.Machine(pid=str(running.pid)).limits)
    assert kind is Fault
    assert "The running Changeover is limited to 1,000 open files" in text
