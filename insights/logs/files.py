"""A member's log and its rotated predecessors, read as one run of lines in flat memory."""

import hashlib
import heapq
import io
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

from provisioning.drivers.server_log import open_own

# mongod cuts each of a line's attributes at 10 KB. A longer line than this is left out.
MAX_LINE_BYTES = 256 * 1024
MAX_ARCHIVES = 20
# What mongod appends to the name of a log that it rotates.
ARCHIVE_SUFFIX = ".%Y-%m-%dT%H-%M-%S"


class Position(NamedTuple):
    """A place between two lines. A file is known by how it begins, which no rotation changes."""

    file: str
    offset: int

    def __str__(self) -> str:
        return f"{self.file}-{self.offset}"

    @classmethod
    def parse(cls, text: str) -> "Position | None":
        match = re.fullmatch(r"([0-9a-f]{12})-([0-9]{1,15})", text)
        return cls(match[1], int(match[2])) if match else None


# In no file, so that everything comes after it.
BEGINNING = Position("0" * 12, 0)


class Line(NamedTuple):
    file: str
    start: int
    end: int
    # Empty for what is no whole line, so that a reader can count those bytes too.
    text: bytes


@dataclass(frozen=True)
class Span:
    file: str
    stream: BinaryIO
    start: int
    end: int


def archives_of(log: Path) -> Iterator[Path]:
    named = re.compile(re.escape(log.name) + r"\.\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d")
    try:
        with os.scandir(log.parent) as found:
            for entry in found:
                if named.fullmatch(entry.name) and entry.is_file(follow_symlinks=False):
                    yield Path(entry.path)
    except FileNotFoundError:
        return


@contextmanager
def opened(log: Path) -> Iterator[list[Span]]:
    """Open the log and its archives as far as they are written now, oldest first."""
    with ExitStack() as stack:

        def whole(path: Path) -> Span | None:
            stream = open_own(path)
            return _whole(stack.enter_context(stream)) if stream else None

        # In this order, a file that is rotated meanwhile is found twice instead of never.
        newest_first = [whole(log), *map(whole, heapq.nlargest(MAX_ARCHIVES, archives_of(log)))]
        yield list({span.file: span for span in reversed(newest_first) if span}.values())


def _whole(stream: BinaryIO) -> Span | None:
    first = stream.readline(200)
    if len(first) < 200 and not first.endswith(b"\n"):
        return None
    size = os.fstat(stream.fileno()).st_size
    if os.pread(stream.fileno(), 1, max(size - 1, 0)) != b"\n":
        # A line is being written.
        tail = max(size - MAX_LINE_BYTES, 0)
        size = tail + os.pread(stream.fileno(), size - tail, tail).rfind(b"\n") + 1
    return Span(hashlib.sha256(first).hexdigest()[:12], stream, 0, size)


def end_of(spans: Sequence[Span]) -> Position:
    return Position(spans[-1].file, spans[-1].end) if spans else BEGINNING


def length(spans: Sequence[Span]) -> int:
    return sum(span.end - span.start for span in spans)


def distance_to(spans: Sequence[Span], position: Position) -> int | None:
    """Return a position's offset from the start of the spans, or None if its file is gone.

    It may run on into the next file.
    """
    names = [span.file for span in spans]
    return length(spans[: names.index(position.file)]) + position.offset if position.file in names else None


def cut(spans: Sequence[Span], start: int, end: int) -> list[Span]:
    """Return the parts of the spans between two offsets."""
    kept, passed = [], 0
    for span in spans:
        first, last = max(start - passed, 0), min(end - passed, span.end)
        if first < last:
            kept.append(Span(span.file, span.stream, first, last))
        passed += span.end
    return kept


def forwards(spans: Sequence[Span]) -> Iterator[Line]:
    for span in spans:
        # The byte before says whether a line starts here.
        at, begins = span.stream.seek(max(span.start - 1, 0)), span.start == 0
        while at < span.end and (text := span.stream.readline(MAX_LINE_BYTES)):
            ends = text.endswith(b"\n")
            yield Line(span.file, at, at + len(text), text if begins and ends else b"")
            at, begins = at + len(text), ends


def backwards(spans: Sequence[Span]) -> Iterator[Line]:
    for span in reversed(spans):
        at = span.end
        while at > span.start and (pieces := _pieces_before(span.stream, at)):
            for size, text in reversed(pieces):
                if at <= span.start:
                    break
                yield Line(span.file, at - size, at, text)
                at -= size


def _pieces_before(stream: BinaryIO, end: int) -> list[tuple[int, bytes]]:
    start = max(end - MAX_LINE_BYTES - 1, 0)
    block = os.pread(stream.fileno(), end - start, start)
    if len(block) < end - start:
        return []  # Its end has just been moved to the next file.
    pieces = [(len(text), text if text.endswith(b"\n") else b"") for text in io.BytesIO(block)]
    # The first began before the block. The next block has all of it, unless it is too long for any.
    return (pieces[1:] or [(len(block), b"")]) if start else pieces
