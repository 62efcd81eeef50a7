"""The folder that holds all of one installation's state, programs and data."""

import os
import secrets
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import platformdirs
from filelock import FileLock

from controlplane.files import write_atomically
from controlplane.refusals import Refusal

# A starting mongod makes a journal file of 100 MB.
FULL_BELOW_BYTES = 128 * 2**20


@dataclass(frozen=True)
class Home:
    root: Path

    @classmethod
    def from_environment(cls) -> "Home":
        default = "/var/lib/changeover" if os.geteuid() == 0 else platformdirs.user_data_dir("changeover")
        return cls(Path(os.environ.get("CHANGEOVER_HOME") or default).expanduser().resolve())

    @property
    def private(self) -> Path:
        """The folder that members, which run as another user, must not read."""
        return self.root / "private"

    @property
    def programs(self) -> Path:
        return self.root / "programs"

    @property
    def members(self) -> Path:
        return self.root / "members"

    @property
    def run(self) -> Path:
        """The folder of locks and process records."""
        return self.private / "run"

    @property
    def jobs(self) -> Path:
        return self.private / "jobs"

    @property
    def backups(self) -> Path:
        return self.private / "backups"

    @property
    def backup_key(self) -> Path:
        return self.private / "backup.key"

    @property
    def downloads(self) -> Path:
        return self.private / "downloads"

    @property
    def mail(self) -> Path:
        return self.private / "mail"

    @property
    def agent_mark(self) -> Path:
        """The file that exists if this home has joined an installation as an agent."""
        return self.private / "agent"

    @property
    def postgresql_mark(self) -> Path:
        """The file that exists if this home's state is in PostgreSQL."""
        return self.private / "uses-postgresql"

    @property
    def access_record(self) -> Path:
        return self.private / "access.sqlite3"

    @property
    def first_login(self) -> Path:
        return self.private / "first-login"

    @property
    def served_url(self) -> Path:
        """The file with the URL at which `up` last served, for commands that were not given its port."""
        return self.run / "url"

    @property
    def redis_socket(self) -> Path:
        return self.private / "redis.sock"

    @cached_property
    def redis_url(self) -> str:
        """The private Redis's URL, valid in this process only: a socket's path has at most 107 bytes."""
        return f"unix:///proc/self/fd/{os.open(self.private, os.O_PATH)}/{self.redis_socket.name}"

    @property
    def is_disk_full(self) -> bool:
        return any(shutil.disk_usage(folder).free < FULL_BELOW_BYTES for folder in (self.members, self.jobs))

    def create(self) -> None:
        try:
            self.private.mkdir(mode=0o700, parents=True, exist_ok=True)
            for folder in (self.programs, self.members, self.run, self.jobs):
                folder.mkdir(exist_ok=True)
            if os.geteuid() == 0:
                self._let_members_in()
        except OSError as error:
            raise Refusal(
                "home_unusable",
                f"Cannot use {self.root} as the home folder: {error.strerror}. "
                "Set CHANGEOVER_HOME to a folder that you can write to.",
            ) from error

    def _let_members_in(self) -> None:
        """Opens the home to the members' user, whom a strict umask or `mktemp -d` would shut out."""
        for folder in (self.root, self.programs, self.members):
            if (mode := folder.stat().st_mode) & 0o011 != 0o011:
                folder.chmod(mode | 0o011)

    def secret(self, name: str, size: int = 32) -> str:
        """Returns a random value, in hexadecimal, that is made on first use and then kept."""
        path = self.private / name
        if not path.exists():
            with FileLock(self.run / "secrets.lock"):
                if not path.exists():
                    write_atomically(path, secrets.token_hex(size), durable=True)
        return path.read_text(errors="replace").strip()
