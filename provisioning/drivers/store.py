"""Checksummed objects in the backup store. A large stream is kept as parts, so memory stays flat."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import IO, TypeVar

import zstandard
from django.core.files.base import ContentFile
from django.core.files.storage import storages

from controlplane.refusals import Refusal

PART_BYTES = 16 * 2**20
THREADS = 3
SUMS = "SHA256SUMS"
# Only the first says anything about a backup: a mistyped bucket or prefix lacks every object.
DAMAGED, MISSING = "backup_damaged", "backup_missing"

Given = TypeVar("Given")
Made = TypeVar("Made")


@dataclass(frozen=True)
class Stored:
    sha256: str
    size: int


def compress(data: bytes) -> bytes:
    return zstandard.compress(data, level=1)


def put(name: str, data: bytes) -> Stored:
    storages["backups"].save(name, ContentFile(data))
    return Stored(hashlib.sha256(data).hexdigest(), len(data))


def get(name: str, sha256: str) -> bytes:
    """Read an object, or refuse with DAMAGED or MISSING. A first mismatch may have happened in transit."""
    for _ in range(2):
        if hashlib.sha256(data := _read(name)).hexdigest() == sha256:
            return data
    raise Refusal(DAMAGED, f"{name} is damaged: it does not have its checksum.")


def _read(name: str) -> bytes:
    try:
        with storages["backups"].open(name) as file:
            return file.read()
    except FileNotFoundError:
        advice = "An operator can check that CHANGEOVER_BACKUP_BUCKET names the place where it was stored."
        raise Refusal(MISSING, f"The backup store has no {name}. {advice}") from None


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
    for name, part in _in_order(put_part, enumerate(iter(partial(stream.read, PART_BYTES), b""))):
        sums.append(f"{part.sha256}  {name}\n")
        size += part.size
        on_progress(len(sums) * PART_BYTES)
    return Stored(put(f"{folder}/{SUMS}", "".join(sums).encode()).sha256, size)


def get_parts(folder: str, sha256: str, unpack: Callable[[bytes], bytes] = bytes) -> Iterator[bytes]:
    """Yield a stream's parts in order, each after its checksum is verified."""
    sums = [line.split() for line in get(f"{folder}/{SUMS}", sha256).decode().splitlines()]
    return _in_order(lambda part: unpack(_get_part(f"{folder}/{part[1]}", part[0])), sums)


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


def _in_order(work: Callable[[Given], Made], items: Iterable[Given]) -> Iterator[Made]:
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
