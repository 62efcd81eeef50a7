"""A new Debian machine with systemd, in a container on the tests' own network. It takes root."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from zlib import crc32

import psutil
from filelock import FileLock

from controlplane.supervisor import die_with_parent
from tests.support.programs import CACHE
from tests.support.stack import CHECKOUT
from tests.support.waiting import until

CGROUPS = Path("/sys/fs/cgroup")
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# The container has no way out, so pip takes everything from here.
WHEELS = "/var/cache/wheels"
ENV = {"PATH": PATH, "HOME": "/root", "DEBIAN_FRONTEND": "noninteractive", "LANG": "C.UTF-8"}
ENV |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": WHEELS, "PIP_COMPILE": "false"}
# On cgroup v1, a container gets its own groups read-only.
INIT = f"""
for name in memory cpu cpuacct blkio; do mount -o remount,bind,rw {CGROUPS}/$name 2>/dev/null; done
exec /lib/systemd/systemd
"""


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=1500, umask=0o022)
    assert done.returncode == 0, f"{command[0]} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}"


def debian(packages):
    """A minimal system, made once, with these packages and the requirements fetched."""
    CACHE.create()
    root, requirements = CACHE.root / "debian", CHECKOUT / "requirements.txt"
    with FileLock(CACHE.run / "debian.lock"):
        if not (made := root / ".made").exists():
            shutil.rmtree(root, ignore_errors=True)
            _run("debootstrap", "--variant=minbase", "--include=systemd,systemd-sysv,dbus", "bookworm", root)
            (root / "etc/dpkg/dpkg.cfg.d/tests").write_text("force-unsafe-io\n")
            made.touch()
        wanted = crc32(f"{packages}{requirements.read_text()}".encode())
        if not (fetched := root / f".fetched-{wanted}").exists():
            _run("chroot", root, "apt-get", "update")
            _run("chroot", root, "apt-get", "install", "--download-only", *packages)
            download = [
                sys.executable,
                "-m",
                "pip",
                "download",
                "--python-version=3.11",
                "--only-binary=:all:",
            ]
            _run(*download, "--dest", f"{root}{WHEELS}", "-r", requirements, "hatchling")
            fetched.touch()
    return root


@contextmanager
def _own_cgroups(name):
    """Below this process's, so that the container's systemd sees and manages nothing else."""
    entries = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    is_v2 = (CGROUPS / "cgroup.controllers").exists()
    folders = [
        CGROUPS / ("" if is_v2 else names.removeprefix("name=") or "unified") / path[1:] / name
        for _, names, path in entries
        if {"", "name=systemd", "memory", "cpu", "cpuacct", "blkio"} & {*names.split(",")}
    ]
    try:
        for folder in folders:
            folder.mkdir()
        yield folders
    finally:
        for folder in folders:
            for group, _, _ in os.walk(folder, topdown=False):
                until(partial(_removed, Path(group)))


def _removed(group):
    with suppress(OSError):
        group.rmdir()
    return not group.exists()


class Machine:
    """`root` is its file system. `binds` are further options of systemd-nspawn."""

    def __init__(self, root, port, cgroups):
        self.root, self.port, self._cgroups = root, port, cgroups
        self.binds, self._container = [], None

    def boot(self):
        def prepare(parent=os.getpid()):  # noqa: B008
            die_with_parent(parent)
            for folder in self._cgroups:
                (folder / "cgroup.procs").write_text(str(os.getpid()))

        options = ["--quiet", "--register=no", "--keep-unit", "--link-journal=no", "--resolv-conf=off"]
        options += [
            "--console=passive",
            # mongod locks the memory that holds its keys, as any machine lets it.
            "--system-call-filter=@memlock",
            f"--machine={self.root.parent.name.replace('_', 'x')}",
            "--rlimit=NOFILE=" + _most_files(),
            "--directory",
            self.root,
        ]
        with self.port.inside():
            self._container = subprocess.Popen(
                ["systemd-nspawn", *options, *self.binds, "/bin/sh", "-c", INIT],
                stdin=subprocess.DEVNULL,
                preexec_fn=prepare,
            )
        until(lambda: self._container.poll() is not None or self._is_up(), timeout=300)
        assert self._container.poll() is None, "The container did not boot."

    def _is_up(self):
        return self._init and self.attempt("systemctl is-system-running").stdout in (
            "running\n",
            "degraded\n",
        )

    @property
    def _init(self):
        with suppress(psutil.NoSuchProcess):
            children = psutil.Process(self._container.pid).children()
            return next((child for child in children if child.name() == "systemd"), None)

    def attempt(self, script, timeout=1200):
        command = [shutil.which("nsenter"), "--target", str(self._init.pid), "--all", "bash", "-ec", script]
        return subprocess.run(
            command, env=ENV, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=timeout
        )

    def run(self, script):
        done = self.attempt(script)
        assert done.returncode == 0, f"{done.stdout[-3000:]}{done.stderr[-3000:]}"
        return done.stdout.strip()

    def power_off(self):
        self._init.send_signal(signal.SIGRTMIN + 4)
        self._container.wait(300)

    def pull_plug(self):
        """With its first process, the kernel ends every other in it."""
        if self._container and self._container.poll() is None:
            (self._init or self._container).kill()
            self._container.wait(120)


def _most_files():
    """systemd-nspawn would ask for more than it may have."""
    return str(psutil.Process().rlimit(psutil.RLIMIT_NOFILE)[1])


@contextmanager
def machine(image, port):
    with tempfile.TemporaryDirectory(prefix="changeover-machine-", dir="/var/tmp") as folder:
        _run("cp", "--archive", image, root := Path(folder, "root"))
        with _own_cgroups(Path(folder).name) as cgroups:
            made = Machine(root, port, cgroups)
            try:
                yield made
            finally:
                made.pull_plug()
