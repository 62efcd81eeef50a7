"""Puts a script in front of a version's programs, which fails for chosen members and for no others."""

import re
from contextlib import contextmanager

from controlplane.home import Home
from provisioning.drivers.programs import Release, build_of
from tests.support.programs import shared_mongod

SCRIPT = """#!/bin/sh
case $(cat "{orders}/$(basename "$(dirname "${{2:-none}}")")" 2>/dev/null) in
  exits) exec {real} "$@" --wiredTigerEngineConfigString=no_such_setting=1 ;;
  strays) exec {real} "$@" --replSet another ;;
  hangs) trap '' TERM; while :; do sleep 0.2; done ;;
esac
exec {real} "$@"
"""
# What a real server logs in the first case.
FATAL_LINE = re.compile(r"Fatal assertion .*28561.* unknown configuration key 'no_such_setting'")


@contextmanager
def sabotaged(version, servers, how):
    """It "exits", "hangs" or "strays": answers, and never joins. A trial start passes, being no member."""
    orders = _substitute(Home(servers[0].home), version)
    for server in servers:
        (orders / server.folder.name).write_text(how)
        (orders / server.folder.name).chmod(0o644)
    try:
        yield
    finally:
        for server in servers:
            (orders / server.folder.name).unlink(missing_ok=True)


def _substitute(home, version):
    folder = home.programs / f"sabotaged-{version}"
    if not folder.exists():
        (folder / "bin").mkdir(parents=True)
        (folder / ".installed").touch()
        for name in ("mongod", "mongos"):
            real = shared_mongod(version).with_name(name)
            (folder / "bin" / name).write_text(SCRIPT.format(orders=folder, real=real))
        for path in (folder, folder / "bin", *(folder / "bin").iterdir()):
            path.chmod(0o755)
        draft = home.programs / ".draft"
        draft.symlink_to(folder)
        draft.replace(build_of(home, Release(version)).folder)
    return folder
