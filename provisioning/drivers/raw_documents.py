"""Documents as bytes, which no decoder has reinterpreted: out of an archive, and out of a collection."""

import hashlib
import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO

import bson
from bson import Timestamp
from bson.codec_options import CodecOptions, DatetimeConversion
from bson.raw_bson import RawBSONDocument
from pymongo.collection import Collection

from provisioning.drivers.connections import Document

BATCH_BYTES = 8 * 2**20
END_OF_BLOCK = b"\xff\xff\xff\xff"
TOLERANT = CodecOptions(
    RawBSONDocument,
    datetime_conversion=DatetimeConversion.DATETIME_MS,
    unicode_decode_error_handler="replace",
)


@dataclass
class Tally:
    """A count and checksum that are equal for the same documents, in any order unless `keeps_order`."""

    keeps_order: bool = field(default=False, compare=False)
    # A time series gives a measurement's fields in the order of whichever bucket it landed in.
    sorts_fields: bool = field(default=False, compare=False)
    count: int = 0
    digest: int = 0

    def add(self, document: bytes) -> None:
        if self.sorts_fields:
            document = bson.encode(dict(sorted(RawBSONDocument(document, TOLERANT).items())))
        if self.keeps_order:
            document += self.count.to_bytes(8)
        self.count += 1
        self.digest += int.from_bytes(hashlib.blake2b(document, digest_size=16).digest())


def batches_of(collection: Collection[Document]) -> Iterator[list[bytes]]:
    """Yield a collection's documents in natural order, at most 16 MB at a time."""
    with collection.find_raw_batches() as batches:
        for batch in batches:
            yield list(_block(io.BytesIO(batch)))  # type: ignore[arg-type]


def batches_at(collection: Collection[Document], moment: Timestamp) -> Iterator[list[bytes]]:
    """Yield a collection's documents as they were at that cluster time, from whichever shards have them."""
    find = {"find": collection.name, "readConcern": {"level": "snapshot", "atClusterTime": moment}}
    batch, size = [], 0
    with collection.database.with_options(TOLERANT).cursor_command(find, codec_options=TOLERANT) as cursor:
        for document in cursor:
            batch.append(bytes(document.raw))
            if (size := size + len(document.raw)) >= BATCH_BYTES:
                yield batch
                batch, size = [], 0
    yield batch


def relay(archive: IO[bytes], onward: IO[bytes]) -> Iterator[tuple[str, bytes]]:
    """Pass an archive on unchanged, and yield each document with its collection's name.

    An archive is a magic number, a block of metadata, and blocks of a header and documents.
    """
    onward.write(archive.read(4))
    onward.writelines(_block(archive))
    onward.write(END_OF_BLOCK)
    while header := next(block := _block(archive), None):
        onward.write(header)
        name = bson.decode(header)["collection"]
        for document in block:
            onward.write(document)
            yield name, document
        onward.write(END_OF_BLOCK)


def _block(stream: IO[bytes]) -> Iterator[bytes]:
    while (size := stream.read(4)) and size != END_OF_BLOCK:
        yield size + stream.read(int.from_bytes(size, "little") - 4)
