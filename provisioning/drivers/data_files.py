"""A member's data folder: copied, packed and unpacked, always with the rights of the user who owns it."""

import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import zstandard

from controlplane.files import flush_to_disk, free_mb
from controlplane.refusals import Refusal
from provisioning.drivers import store
from provisioning.drivers.mongod import Mongod

# Statistics, sort files, and journal files made ahead of need. They come and go even under the write lock.
NEEDLESS = ("diagnostic.data", "_tmp", "rollback", "journal/WiredTigerPreplog", "journal/WiredTigerTmplog")
NAMES_PER_COMMAND = 1000


def names_in(server: Mongod) -> list[str]:
    names = (str(path.relative_to(server.data)) for path in server.data.rglob("*"))
    return sorted(name for name in names if not _is_needless(name) and (server.data / name).is_file())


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


def copy(source: Mongod, target: Mongod, meanwhile: Callable[[], None] = lambda: None) -> None:
    """Copy a server's data files.

    `meanwhile` is called a few times a second, and can end the copy by raising.
    """
    names = names_in(source)
    source.owner.own_folder(target.data)
    for first in range(0, len(names), NAMES_PER_COMMAND):
        # Where the file system can share blocks, this takes no time.
        command = ["cp", "--reflink=auto", "--parents", "--target-directory", str(target.data), "--"]
        with _running([*command, *names[first : first + NAMES_PER_COMMAND]], source) as process:
            while process.poll() is None:
                meanwhile()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.25)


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


def pack(
    server: Mongod, folder: str, on_progress: Callable[[int], None], *, consume: bool = False
) -> store.Stored:
    """Archive a server's data files into the store.

    `consume` removes each file once it is read, so a staged copy and its archive need the room of one.
    """
    with tempfile.TemporaryFile() as names:
        names.write("\0".join(names_in(server)).encode())
        names.seek(0)
        command = ["tar", "--create", "--sparse", "--blocking-factor=2048", "--null", "--files-from=-"]
        command += ["--remove-files"] if consume else []
        with _running(command, server, stdin=names, stdout=subprocess.PIPE) as tar:
            assert tar.stdout
            return store.put_parts(folder, "tar.zst", tar.stdout, store.compress, on_progress)


def unpack(folder: str, sha256: str, server: Mongod, on_progress: Callable[[int], None]) -> None:
    make_empty(server)
    command = ["tar", "--extract", "--blocking-factor=2048", "--read-full-records"]
    # If tar has ended early, its own words say why.
    with _running(command, server, stdin=subprocess.PIPE) as tar, suppress(BrokenPipeError):
        assert tar.stdin
        with tar.stdin:
            for count, part in enumerate(store.get_parts(folder, sha256, zstandard.decompress), 1):
                tar.stdin.write(part)
                on_progress(count * store.PART_BYTES)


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
            raise OSError(complaints.read(300).decode(errors="replace").strip() or f"{command[0]} was ended")
