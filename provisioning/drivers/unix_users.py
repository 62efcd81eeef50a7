"""The unprivileged users that run mongod when the control plane is root: the home's, and each member's."""

import os
import pwd
import stat
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from controlplane.refusals import Refusal

# useradd and userdel give up while another of them holds the lock on /etc/passwd.
TRIES = 8
# A holder that was killed keeps the lock until it is reaped.
LOCK_SECONDS = 30


@dataclass(frozen=True)
class UnixUser:
    uid: int
    gid: int

    @classmethod
    def for_members(cls, host_id: str) -> "UnixUser":
        """Return the home's user: for scratch servers, and for a member that has none of its own."""
        if os.geteuid() != 0:
            return cls(os.geteuid(), os.getegid())
        return cls.named(name_of(host_id))

    @classmethod
    def named(cls, name: str) -> "UnixUser":
        entry = pwd.getpwnam(name)
        return cls(entry.pw_uid, entry.pw_gid)

    @property
    def popen(self) -> dict[str, Any]:
        """Return Popen's arguments to run as this user, with none of the control plane's settings."""
        switch = {"user": self.uid, "group": self.gid, "extra_groups": []} if os.geteuid() == 0 else {}
        return switch | {"env": {"PATH": os.defpath, "LC_ALL": "C"}, "umask": 0o077}

    def own_folder(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)
        # Restored files, and those of a home that was moved, are another user's.
        if folder.stat().st_uid != self.uid:
            for path in (*folder.rglob("*"), folder):
                os.chown(path, self.uid, self.gid, follow_symlinks=False)


def name_of(host_id: str, member: str = "") -> str:
    """Return the Unix user name of a host or a member. A name has at most 32 characters."""
    return f"changeover-{host_id}-{member[:8]}" if member else f"changeover-{host_id}"


def add(name: str) -> UnixUser:
    options = ["--system", "--user-group", "--no-create-home", "--home-dir", "/nonexistent"]
    _run_until(["useradd", *options, "--shell", "/bin/false", name], name, exists=True)
    return UnixUser.named(name)


def remove(name: str) -> None:
    # A process that has ended, and that nobody has reaped yet, would count as a login.
    _run_until(["userdel", "--force", name], name, exists=False)


def _run_until(command: list[str], name: str, exists: bool) -> None:
    deadline, tried, said = time.monotonic() + LOCK_SECONDS, 0, ""
    while _exists(name) != exists:
        if tried >= TRIES and ("already used by PID" not in said or time.monotonic() > deadline):
            raise OSError(" ".join(said.split()))
        time.sleep(0.05 * min(tried, TRIES))
        try:
            done = subprocess.run(command, capture_output=True, timeout=60, env=os.environ | {"LC_ALL": "C"})
        except (FileNotFoundError, subprocess.TimeoutExpired):
            raise OSError(f"{command[0]} is missing or hangs") from None
        tried, said = tried + 1, done.stderr.decode(errors="replace")


def _exists(name: str) -> bool:
    try:
        return bool(pwd.getpwnam(name))
    except KeyError:
        return False


def closed_above(home: Path) -> Path | None:
    return next((parent for parent in home.parents if not parent.stat().st_mode & stat.S_IXOTH), None)


def prepare_user(host_id: str, home: Path, *folders: Path) -> None:
    """Create the home's user and let it pass through the home into `folders`. Does nothing unless root."""
    if os.geteuid() != 0:
        return
    if closed := closed_above(home):
        raise Refusal(
            "home_unreachable",
            f"MongoDB runs as an unprivileged user, who cannot enter {closed}. "
            "Set CHANGEOVER_HOME to a folder outside it, such as /var/lib/changeover.",
        )
    for folder in (home, *folders):
        folder.chmod(folder.stat().st_mode | stat.S_IXOTH)
    try:
        add(name_of(host_id))
    except OSError as error:
        raise Refusal("no_unix_user", f"Cannot create the Unix user that runs MongoDB: {error}") from None
