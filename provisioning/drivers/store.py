"""Checksummed objects in the backup store. A large stream is kept as parts, so memory stays flat.

An object whose name ends in .age is encrypted with the backup key. Its checksum is of the plain bytes, so
that two hosts may store the same oplog slice.
"""

import hashlib
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any, TypeVar

import pyrage
import zstandard
from django.conf import settings
from django.core.files.base import ContentFile, File
from django.core.files.storage import storages

from controlplane import backup_key
from controlplane.refusals import Refusal

PART_BYTES = 16 * 2**20
THREADS = 3
SUMS = "SHA256SUMS"
ENCRYPTED = ".age"
# Only the first says anything about a backup: a mistyped bucket or prefix lacks every object.
DAMAGED, MISSING = "backup_damaged", "backup_missing"

Given = TypeVar("Given")
Made = TypeVar("Made")


@dataclass(frozen=True)
class Stored:
    sha256: str
    size: int


class _Altered(Refusal):
    """An encrypted object is cut short, or has been changed."""


def compress(data: bytes) -> bytes:
    return zstandard.compress(data, level=1)


def put(name: str, data: bytes) -> Stored:
    stored = backup_key.encrypt(_key(), data) if name.endswith(ENCRYPTED) else data
    storages["backups"].save(name, ContentFile(stored))
    return Stored(hashlib.sha256(data).hexdigest(), len(data))


def get(name: str, sha256: str) -> bytes:
    """Read an object, or refuse with DAMAGED or MISSING. A first mismatch may have happened in transit.

    An encrypted object that was listed from the store has no known checksum, and decrypting it checks it.
    """
    for _ in range(2):
        with suppress(_Altered):
            data = read(name)
            if hashlib.sha256(data).hexdigest() == sha256 or (name.endswith(ENCRYPTED) and not sha256):
                return data
    raise Refusal(DAMAGED, f"{name} is damaged: its checksum does not match.")


def read(name: str) -> bytes:
    """Read an object whose checksum is not known. Decrypting it checks it too."""
    stored = _read(name)
    try:
        return backup_key.decrypt(_key(), stored, name) if name.endswith(ENCRYPTED) else stored
    except pyrage.DecryptError:
        raise _Altered(DAMAGED, f"{name} is damaged: it cannot be decrypted.") from None


def copy_in(name: str, stored: bytes) -> None:
    """Store another store's object as it is, and read it back."""
    storages["backups"].save(name, ContentFile(stored))
    if _read(name) != stored:
        raise OSError("it reads back differently")


def put_file(name: str, file: IO[bytes]) -> None:
    """Store a file as it is, without holding it in memory."""
    storages["backups"].save(name, File(file))


def opened(name: str) -> IO[bytes]:
    """Open an object as it is stored."""
    return storages["backups"].open(name)


def sizes_in(folder: str) -> dict[str, int]:
    """Return the sizes of a folder's objects by name. A bucket gives a thousand with each request."""
    storage: Any = storages["backups"]
    if not hasattr(storage, "bucket_name"):
        return {name: storage.size(f"{folder}/{name}") for name in names_in(folder)}
    prefix = f"{storage.location}/{folder}/".lstrip("/")
    return {each.key.removeprefix(prefix): each.size for each in storage.bucket.objects.filter(Prefix=prefix)}


def exists(name: str) -> bool:
    return storages["backups"].exists(name)


def names_in(folder: str, folders: bool = False) -> list[str]:
    """List the objects in a folder, or its subfolders."""
    try:
        return sorted(storages["backups"].listdir(folder)[0 if folders else 1])
    except FileNotFoundError:
        return []


def size_of(folder: str) -> int:
    storage: Any = storages["backups"]
    if not hasattr(storage, "bucket_name"):
        return sum(path.stat().st_size for path in Path(storage.path(folder)).rglob("*") if path.is_file())
    prefix = f"{storage.location}/{folder}/".lstrip("/")
    return sum(each.size for each in storage.bucket.objects.filter(Prefix=prefix))


def missing(name: str) -> Refusal:
    advice = "An operator can check that CHANGEOVER_BACKUP_BUCKET names the place where it was stored."
    return Refusal(MISSING, f"The backup store has no {name}. {advice}")


def restic_environment(folder: str) -> dict[str, str]:
    """Return the variables that lead restic to a folder. It finds the login and region by itself."""
    storage: Any = storages["backups"]
    if not hasattr(storage, "bucket_name"):
        return {"RESTIC_REPOSITORY": storage.path(folder)}
    endpoint = storage.connection.meta.client.meta.endpoint_url.rstrip("/")
    path = "/".join(filter(None, (storage.bucket_name, storage.location, folder)))
    return {
        "RESTIC_REPOSITORY": f"s3:{endpoint}/{path}",
        "RESTIC_CACERT": os.environ.get("AWS_CA_BUNDLE", ""),
    }


def _key() -> str:
    return backup_key.read(settings.HOME)


def _read(name: str) -> bytes:
    try:
        with storages["backups"].open(name) as file:
            return file.read()
    except FileNotFoundError:
        raise missing(name) from None


def put_parts(
    folder: str,
    suffix: str,
    stream: IO[bytes],
    pack: Callable[[bytes], bytes],
    on_progress: Callable[[int], None],
) -> Stored:
    """Store a stream as separately packed parts, which joined are one valid file.

    `on_progress` gets the bytes read.
    """

    def put_part(numbered: tuple[int, bytes]) -> tuple[str, Stored]:
        name = f"{numbered[0]:06}.{suffix}"
        return name, put(f"{folder}/{name}", pack(numbered[1]))

    sums, size = [], 0
    for name, part in in_order(put_part, enumerate(iter(partial(stream.read, PART_BYTES), b""))):
        sums.append(f"{part.sha256}  {name}\n")
        size += part.size
        on_progress(len(sums) * PART_BYTES)
    return Stored(put(f"{folder}/{SUMS}", "".join(sums).encode()).sha256, size)


def get_parts(folder: str, sha256: str) -> Iterator[bytes]:
    """Yield a stream's parts in order, each after its checksum is verified."""
    sums = [line.split() for line in get(f"{folder}/{SUMS}", sha256).decode().splitlines()]
    return in_order(lambda part: _get_part(f"{folder}/{part[1]}", part[0]), sums)


def _get_part(name: str, sha256: str) -> bytes:
    """Read one part.

    The list of parts was found, so this is the right store, and a missing part is damage.
    """
    try:
        return get(name, sha256)
    except Refusal as refusal:
        if refusal.code == MISSING:
            raise Refusal(DAMAGED, f"The backup store has no {name}.") from None
        raise


def in_order(work: Callable[[Given], Made], items: Iterable[Given]) -> Iterator[Made]:
    """Map `work` over the items in threads. Unlike Executor.map, this reads only a few items ahead."""
    with ThreadPoolExecutor(THREADS) as pool:
        pending: deque[Future[Made]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) >= THREADS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def remove(name: str) -> None:
    storages["backups"].delete(name)


def remove_folder(folder: str) -> None:
    with suppress(FileNotFoundError):
        folders, files = storages["backups"].listdir(folder)
        for name in folders:
            remove_folder(f"{folder}/{name}")
        for name in files:
            remove(f"{folder}/{name}")
        remove(folder)
