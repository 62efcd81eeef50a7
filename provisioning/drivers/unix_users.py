"""The unprivileged user that runs mongod when the control plane is root."""

import os
import pwd
import stat
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from controlplane.refusals import Refusal


@dataclass(frozen=True)
class UnixUser:
    uid: int
    gid: int

    @classmethod
    def for_members(cls, host_id: str) -> "UnixUser":
        if os.geteuid() != 0:
            return cls(os.geteuid(), os.getegid())
        entry = pwd.getpwnam(_name(host_id))
        return cls(entry.pw_uid, entry.pw_gid)

    @property
    def popen(self) -> dict[str, Any]:
        """Popen's arguments to run as this user, with none of the control plane's settings."""
        switch = {"user": self.uid, "group": self.gid, "extra_groups": []} if os.geteuid() == 0 else {}
        return switch | {"env": {"PATH": os.defpath, "LC_ALL": "C"}, "umask": 0o077}

    def own_folder(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)
        # A home that was moved to another machine has another user's files.
        if folder.stat().st_uid != self.uid:
            for path in (*folder.rglob("*"), folder):
                os.chown(path, self.uid, self.gid, follow_symlinks=False)


def _name(host_id: str) -> str:
    return f"changeover-{host_id}"


def prepare_user(host_id: str, home: Path, *folders: Path) -> None:
    """As root: make the user, and let it pass through the home into `folders`."""
    if os.geteuid() != 0:
        return
    if closed := [parent for parent in home.parents if not parent.stat().st_mode & stat.S_IXOTH]:
        raise Refusal(
            "home_unreachable",
            f"MongoDB runs as an unprivileged user, who cannot enter {closed[0]}. "
            "Set CHANGEOVER_HOME to a folder outside it, such as /var/lib/changeover.",
        )
    for folder in (home, *folders):
        folder.chmod(folder.stat().st_mode | stat.S_IXOTH)
    try:
        pwd.getpwnam(_name(host_id))
    except KeyError:
        options = ["--system", "--no-create-home", "--home-dir", "/nonexistent", "--shell", "/bin/false"]
        made = subprocess.run(["useradd", *options, _name(host_id)], capture_output=True, timeout=60)
        if made.returncode:
            cause = made.stderr.decode(errors="replace").strip()
            raise Refusal("no_unix_user", f"Cannot make the user that runs MongoDB: {cause}") from None
