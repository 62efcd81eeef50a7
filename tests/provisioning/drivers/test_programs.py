import os
import shutil
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from controlplane.home import Home
from provisioning.drivers import programs
from provisioning.drivers.install import install_now
from provisioning.drivers.programs import Release, install, is_installed, job_of, mongod_path, why_unrunnable
from tests.support.downloads import mongod_script, serving, tarball_of
from tests.support.processes import UNPRIVILEGED, kill_processes_in
from tests.support.programs import shared_mongod
from tests.support.waiting import until


@pytest.fixture
def home():
    """Made and filled under the strictest umask."""
    umask = os.umask(0o077)
    home = Home(Path(tempfile.mkdtemp(prefix="changeover-", dir="/var/tmp")))
    home.create()
    yield home
    os.umask(umask)
    kill_processes_in(home.root)
    shutil.rmtree(home.root)


@pytest.fixture
def download():
    with serving(tarball_of({"mongodb-linux-8.0.30/bin/mongod": mongod_script("8.0.30")})) as served:
        yield served


def outcome(home, release):
    return until(lambda: (seen := install(home, release)) and (seen.done or seen.error) and seen, timeout=300)


def folder_release(folder, script):
    folder.mkdir(exist_ok=True)
    (folder / "mongod").write_text(script)
    (folder / "mongod").chmod(0o700)
    return Release("8.0.30", "folder", folder=str(folder))


def kill_installer_during_request(home, release, download, number):
    until(lambda: install(home, release) and download.requests == number)
    process = job_of(home, release).process
    process.send(signal.SIGKILL)
    assert process.ends_within(60)


@pytest.mark.real
@pytest.mark.slow
def test_conda_forge_is_installed_whole_after_the_installer_was_killed_while_fetching(home):
    release = Release("8.0.23")
    until(lambda: "fetched" in install(home, release).progress, timeout=300, interval=0.01)
    job_of(home, release).process.send(signal.SIGKILL)
    assert not is_installed(home, release)
    assert outcome(home, release).done
    assert why_unrunnable(home, "8.0.23", **UNPRIVILEGED) is None
    assert not job_of(home, release).folder.exists()


@pytest.mark.real
@pytest.mark.slow
def test_two_versions_that_share_packages_are_installed_at_once(home):
    releases = [Release("7.0.34"), Release("8.0.23")]
    with ThreadPoolExecutor() as pool:
        assert [seen.error for seen in pool.map(outcome, [home] * 2, releases)] == ["", ""]
    assert [why_unrunnable(home, release.version, **UNPRIVILEGED) for release in releases] == [None, None]


@pytest.mark.real
def test_a_version_that_conda_forge_lacks_is_reported(home):
    assert "No candidates were found for mongodb ==8.0.999" in outcome(home, Release("8.0.999")).error


@pytest.mark.real
def test_a_tarball_is_fetched_once_for_several_operations(home, download):
    release = download.release("8.0.30")
    with ThreadPoolExecutor() as pool:
        assert all(seen.done for seen in pool.map(outcome, [home] * 4, [release] * 4))
    assert download.requests == 1
    assert why_unrunnable(home, "8.0.30", **UNPRIVILEGED) is None


@pytest.mark.real
def test_a_wrong_checksum_installs_nothing(home, download):
    release = replace(download.release("8.0.30"), sha256="0" * 64)
    assert f"SHA-256 is {download.release('8.0.30').sha256}" in outcome(home, release).error
    assert not list(home.programs.rglob("mongod*"))


@pytest.mark.real
def test_a_broken_download_is_reported_and_the_next_attempt_starts_afresh(home, download):
    release = download.release("8.0.30")
    download.announced = len(download.body) + 1
    assert "The download failed" in outcome(home, release).error
    assert not is_installed(home, release)
    download.announced = None
    assert outcome(home, release).done


@pytest.mark.real
def test_a_failure_that_nobody_came_for_does_not_fail_a_later_attempt(home, download, monkeypatch):
    release = download.release("8.0.30")
    download.status = 503
    install(home, release)
    until(lambda: not job_of(home, release).process)
    download.status = 200
    monkeypatch.setattr(programs, "FAILURE_KEPT_SECONDS", 0)
    assert outcome(home, release).done


@pytest.mark.real
def test_a_killed_installer_is_started_again(home, download):
    release = download.release("8.0.30")
    download.flowing.clear()
    kill_installer_during_request(home, release, download, 1)
    assert not is_installed(home, release)
    download.flowing.set()
    assert outcome(home, release).done
    assert why_unrunnable(home, "8.0.30") is None


@pytest.mark.real
def test_an_installer_that_keeps_being_killed_is_given_up(home, download):
    release = download.release("8.0.30")
    download.flowing.clear()
    for number in (1, 2, 3):
        kill_installer_during_request(home, release, download, number)
    assert "killed 3 times" in install(home, release).error
    download.flowing.set()
    assert outcome(home, release).done


@pytest.mark.real
def test_the_installer_ends_at_its_deadline(home, download):
    release = download.release("8.0.30")
    download.flowing.clear()
    kill_installer_during_request(home, release, download, 1)
    hurried = (
        "import sys, provisioning.drivers.install as i\n"
        "i.DEADLINE_SECONDS = 0.5\n"
        "i.run(i.Job(i.Path(sys.argv[1])))"
    )
    subprocess.run([sys.executable, "-c", hurried, job_of(home, release).folder], timeout=120)
    assert "did not finish within" in install(home, release).error


@pytest.mark.real
def test_a_folder_with_a_real_mongod_is_copied_with_its_libraries(home):
    release = Release("7.0.34", "folder", folder=str(shared_mongod("7.0.34").parents[1]))
    assert outcome(home, release).done
    assert mongod_path(home, "7.0.34").resolve().is_relative_to(home.root)
    assert why_unrunnable(home, "7.0.34", **UNPRIVILEGED) is None


def test_a_new_source_leaves_the_files_of_the_old_one_alone(home, tmp_path):
    old = folder_release(tmp_path / "old", mongod_script("8.0.30"))
    new = folder_release(tmp_path / "new", mongod_script("8.0.31"))
    install_now(home, old, print)
    running = mongod_path(home, "8.0.30").resolve()
    assert not is_installed(home, new)
    install_now(home, new, print)
    assert (is_installed(home, old), is_installed(home, new)) == (False, True)
    assert running.read_text() == mongod_script("8.0.30")


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        (mongod_script("8.0.3"), "is version 8.0.3."),
        ("#!/bin/sh\n", "does not say its version"),
        ("#!/bin/sh\necho 'libssl.so.1.1: cannot open' >&2; exit 127", "libssl.so.1.1: cannot open"),
        ("#!/bin/sh\nulimit -c 0; kill -ILL $$", "the processor lacks instructions"),
        ("not a program", "Exec format error"),
    ],
)
def test_a_program_that_cannot_serve_says_why(home, tmp_path, script, reason):
    install_now(home, folder_release(tmp_path, script), print)
    assert reason in why_unrunnable(home, "8.0.30", **UNPRIVILEGED)


def test_a_program_that_hangs_is_given_up(home, tmp_path, monkeypatch):
    monkeypatch.setattr(programs, "ANSWER_SECONDS", 0.05)
    install_now(home, folder_release(tmp_path, "#!/bin/sh\nexec sleep 60"), print)
    assert "did not answer" in why_unrunnable(home, "8.0.30")
