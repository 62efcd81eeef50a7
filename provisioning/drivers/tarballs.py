"""Unpacks a tarball that nobody has vouched for.

`tarfile`'s own filters came with Python 3.11.4, and Debian 12 has 3.11.2. So this writes folders and plain
files first, and links only afterwards: nothing is ever written through a link.
"""

import os
import shutil
import tarfile
import zlib
from pathlib import Path, PurePosixPath
from typing import IO

from controlplane.refusals import Refusal
from provisioning.domain.sizes import MEGABYTE

MAX_UNPACKED_MB = 4096
MAX_ENTRIES = 10_000


def unpack(tarball: IO[bytes], folder: Path) -> None:
    """Unpacks into a new folder. Owners and all permissions but the right to execute are dropped."""
    folder.mkdir()
    folder = folder.resolve()
    try:
        with tarfile.open(fileobj=tarball) as archive:
            links = _write_files(archive, folder)
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise Refusal("bad_tarball", "The download is not a complete tar archive.") from error
    for path, entry in links.items():
        if os.path.lexists(path) or Path(os.path.realpath(path.parent)) != path.parent:
            raise _unsafe(entry.name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(entry.linkname)
    require_links_inside(folder)


def require_links_inside(folder: Path) -> None:
    for link in filter(Path.is_symlink, folder.rglob("*")):
        # Strictly, since `realpath` otherwise gives up silently on a path that grows too long.
        try:
            real = Path(os.path.realpath(link, strict=True))
        except FileNotFoundError:
            real = Path(os.path.realpath(link))
        except OSError:
            real = None
        if not real or link.readlink().is_absolute() or not real.is_relative_to(folder.resolve()):
            raise _unsafe(str(link.relative_to(folder)))


def _write_files(archive: tarfile.TarFile, folder: Path) -> dict[Path, tarfile.TarInfo]:
    """Writes everything but the symbolic links, which it returns."""
    links, size = {}, 0
    for count, entry in enumerate(archive, 1):
        size += entry.size
        if size > MAX_UNPACKED_MB * MEGABYTE or count > MAX_ENTRIES:
            raise Refusal(
                "too_large", f"The tarball holds more than {MAX_UNPACKED_MB} MB or {MAX_ENTRIES} files."
            )
        path = _inside(folder, entry.name)
        if entry.issym():
            links[path] = entry
        elif entry.isdir():
            path.mkdir(parents=True, exist_ok=True)
        elif entry.islnk() and (original := _inside(folder, entry.linkname)).is_file():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.hardlink_to(original)
        elif entry.isfile() and (content := archive.extractfile(entry)):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                shutil.copyfileobj(content, file, MEGABYTE)
            path.chmod(0o700 if entry.mode & 0o100 else 0o600)
        else:
            raise _unsafe(entry.name)
    return links


def _inside(folder: Path, name: str) -> Path:
    parts = PurePosixPath(name.lstrip("/")).parts
    if ".." in parts:
        raise _unsafe(name)
    return folder.joinpath(*parts)


def _unsafe(name: str) -> Refusal:
    return Refusal("bad_tarball", f"The tarball's {name[:200]} is not safe to unpack.")
