"""A member's data folder: copied and unpacked, always with the rights of the user who owns it."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import filterfalse
from pathlib import Path
from typing import Any

import zstandard

from controlplane.files import flush_to_disk, free_mb
from controlplane.refusals import Refusal
from provisioning.drivers.mongod import Mongod

# Statistics, sort files, and journal files made ahead of need.
NEEDLESS = ("diagnostic.data", "_tmp", "rollback", "journal/WiredTigerPreplog", "journal/WiredTigerTmplog")
NAMES_PER_COMMAND = 1000
REPORT_BYTES = 16 * 2**20


def names_in(server: Mongod) -> list[str]:
    """List the files that hold the data. A running server may remove some meanwhile."""
    paths = (Path(folder, name) for folder, _, names in os.walk(server.data) for name in names)
    return sorted(filterfalse(_is_needless, (str(path.relative_to(server.data)) for path in paths)))


def _is_needless(name: str) -> bool:
    # With directoryPerDB, a customer's database can be named "rollback" too.
    return name.startswith(NEEDLESS) and not name.endswith(".wt")


def size_of(server: Mongod) -> int:
    return sum((server.data / name).stat().st_size for name in names_in(server))


def written_at(server: Mongod) -> float:
    return max((path.stat().st_mtime for path in server.data.glob("journal/WiredTigerLog.*")), default=0)


def require_room(folder: Path, needed_bytes: int, spare_mb: int) -> None:
    free, needed_mb = free_mb(folder), needed_bytes / 2**20 + spare_mb
    if free < needed_mb:
        cause = f"{free:,.0f} MB of disk are free and this needs {needed_mb:,.0f}."
        raise Refusal("disk_full", f"{cause} Ask an operator to make room.")


def make_empty(server: Mongod) -> None:
    """Empty a server's data folder. Use it only where nobody needs the files."""
    server.folder.mkdir(exist_ok=True)
    server.folder.chmod(0o711)
    if server.data.exists():
        shutil.rmtree(server.data)
    server.user.own_folder(server.data)


def copy(source: Mongod, target: Mongod) -> None:
    """Copy the data files of a server that does not run."""
    names = names_in(source)
    source.owner.own_folder(target.data)
    for first in range(0, len(names), NAMES_PER_COMMAND):
        # Where the file system can share blocks, this takes no time.
        command = ["cp", "--reflink=auto", "--parents", "--target-directory", str(target.data), "--"]
        with _running([*command, *names[first : first + NAMES_PER_COMMAND]], source) as process:
            process.wait()


def exchange(server: Mongod, incoming: Mongod, outgoing: Mongod) -> None:
    """Gives a stopped server the incoming files, and keeps its own as the outgoing ones."""
    outgoing.folder.mkdir(exist_ok=True)
    outgoing.folder.chmod(0o711)
    if server.data.exists() and outgoing.data.exists():
        # An earlier try ended between the two renames, and the server was started on an empty folder.
        shutil.rmtree(server.data)
    elif server.data.exists():
        server.data.rename(outgoing.data)
    incoming.data.rename(server.data)
    for folder in (outgoing.folder, server.folder, incoming.folder):
        flush_to_disk(folder)


def flush(server: Mongod) -> None:
    for path in (*server.data.rglob("*"), server.data, server.folder, server.folder.parent):
        flush_to_disk(path)


def unpack(tar_zst: Iterable[bytes], server: Mongod, on_progress: Callable[[int], None]) -> None:
    make_empty(server)
    command, done, due = ["tar", "--extract", "--blocking-factor=2048", "--read-full-records"], 0, 0
    # If tar has ended early, its own words say why.
    with _running(command, server, stdin=subprocess.PIPE) as tar, suppress(BrokenPipeError):
        assert tar.stdin
        with zstandard.ZstdDecompressor().stream_writer(tar.stdin, 2**20, write_return_read=False) as plain:
            for part in tar_zst:
                if (done := done + plain.write(part)) >= due:
                    on_progress(done)
                    due = done + REPORT_BYTES


@contextmanager
def _running(command: Sequence[str], server: Mongod, **pipes: Any) -> Iterator[subprocess.Popen[bytes]]:
    with tempfile.TemporaryFile() as complaints:
        popen: dict[str, Any] = server.owner.popen | {"cwd": server.data, "stderr": complaints} | pipes
        with subprocess.Popen(command, pipesize=2**20, **popen) as process:
            try:
                yield process
            except BaseException:
                process.kill()
                raise
        if process.returncode:
            complaints.seek(0)
            raise OSError(complaints.read(300).decode(errors="replace").strip() or f"{command[0]} was killed")
