"""Clears a test's home, also after a run that was interrupted or killed: members outlive their parent."""

import pwd
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from controlplane.home import Home
from tests.support.processes import kill_processes_in
from tests.support.waiting import until


def stand_by(home):
    """Returns a process that clears the home if this one ends first, which closes its pipe."""
    return subprocess.Popen(
        ["sh", "-c", 'read never; exec "$0" -m tests.support.janitor "$1"', sys.executable, home],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd=Path(__file__).parents[2],
        start_new_session=True,
    )


def clear(home):
    kill_processes_in(home)
    _remove_unix_user(home)
    shutil.rmtree(home)


def _remove_unix_user(home):
    with suppress(FileNotFoundError, KeyError):
        user = pwd.getpwnam("changeover-" + (Home(home).private / "host.id").read_text().strip())
        # It fails while another test holds the lock on /etc/passwd.
        until(
            lambda: subprocess.run(["userdel", "--force", user.pw_name], capture_output=True).returncode == 0
        )


if __name__ == "__main__":
    clear(Path(sys.argv[1]))
