"""Documents as bytes, which no decoder has reinterpreted."""

import hashlib
from dataclasses import dataclass, field

import bson
from bson.codec_options import CodecOptions, DatetimeConversion
from bson.raw_bson import RawBSONDocument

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

    def add(self, *documents: bytes) -> None:
        for document in documents:
            if self.sorts_fields:
                document = bson.encode(dict(sorted(RawBSONDocument(document, TOLERANT).items())))
            if self.keeps_order:
                document += self.count.to_bytes(8)
            self.count += 1
            self.digest += int.from_bytes(hashlib.blake2b(document, digest_size=16).digest())

    def __str__(self) -> str:
        return f"{self.count}:{self.digest:x}"
