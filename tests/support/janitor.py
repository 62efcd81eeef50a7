"""Clears a test's home, also after a run that was interrupted or killed: members outlive their parent."""

import shutil
import subprocess
import sys
from pathlib import Path

from controlplane.home import Home
from provisioning.drivers import unix_users
from provisioning.drivers.isolation import isolations_in
from tests.support.processes import kill_processes_in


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
    _remove_users_and_cgroups(Home(home))
    if home.is_mount():
        subprocess.run(["umount", "--lazy", home], check=True)
    shutil.rmtree(home)


def _remove_users_and_cgroups(home):
    for capsule in isolations_in(home):
        capsule.remove()
    if (host_id := home.private / "host.id").exists():
        unix_users.remove(unix_users.name_of(host_id.read_text().strip()))


if __name__ == "__main__":
    clear(Path(sys.argv[1]))
