"""A member's data files, held open at fixed sizes and read as a tar stream. They need no staging copy.

An open file outlasts a drop of its collection, and a fixed size ends the reading of one that grows.
"""

import os
import re
import resource
import stat
import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from controlplane.refusals import Refusal
from provisioning.drivers import data_files
from provisioning.drivers.mongod import Mongod

CHUNK_BYTES = 2**20
TURTLE, JOURNAL = "WiredTiger.turtle", "journal/WiredTigerLog."
# A journal record begins with its length, and is padded to a multiple of this.
RECORD_ALIGNMENT = 128
# The journal file that a checkpoint names if the journal is off, which 6.0 allows a standalone.
NO_JOURNAL = 2**32 - 1
# A tar header that says nothing, for a stream to begin with before its files are known.
HEAD = tarfile.TarInfo.create_pax_global_header({"comment": "A mongod data folder"})


def _header(name: str, size: int, mtime: float) -> bytes:
    entry = tarfile.TarInfo(name)
    entry.size, entry.mtime, entry.mode = size, int(mtime), 0o600
    return entry.tobuf(tarfile.GNU_FORMAT)


@dataclass
class OpenFiles:
    server: Mongod
    descriptors: dict[str, int]
    sizes: dict[str, int]

    @property
    def size(self) -> int:
        return sum(self.sizes.values())

    def add(self, is_wanted: Callable[[str], bool] = lambda name: True) -> None:
        """Opens the files that are not open yet, and takes the present size of every wanted one."""
        owner = self.server.owner.uid
        for name in filter(is_wanted, data_files.names_in(self.server)):
            if name not in self.descriptors:
                with suppress(FileNotFoundError):
                    self.descriptors[name] = os.open(
                        self.server.data / name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
                    )
        for name in filter(is_wanted, self.descriptors):
            found = os.fstat(self.descriptors[name])
            # The member's user can put links in its folder, and this process can read more than that user.
            if found.st_uid != owner or not stat.S_ISREG(found.st_mode):
                raise OSError(f"{name} in the member's folder is not one of its own files")
            self.sizes[name] = found.st_size

    def read(self, name: str) -> bytes:
        return os.pread(self.descriptors[name], self.sizes[name], 0)

    def add_running(self, flush_journal: Callable[[], None]) -> None:
        """Opens what a crash at this moment would leave. It is sound until the next checkpoint."""
        # Before the journal ends, for the files that are dropped afterwards.
        self.add(lambda name: not name.startswith(JOURNAL))
        if not (checkpoint := re.search(rb"checkpoint_lsn=\((\d+),(\d+)\)", self.read(TURTLE))):
            raise OSError(f"{TURTLE} does not say where in the journal its checkpoint is")
        first, offset = f"{JOURNAL}{int(checkpoint[1]):010}", int(checkpoint[2])
        if int(checkpoint[1]) == NO_JOURNAL:
            return
        flush_journal()
        self.add(lambda name: name.startswith(JOURNAL) and name >= first)
        if not (last := max((name for name in self.descriptors if name.startswith(JOURNAL)), default="")):
            cause = (
                "The member's journal is not in the folder `journal` of its data, where a backup reads it."
            )
            raise Refusal("journal_elsewhere", f"{cause} Ask an operator to put it back.")
        flush_journal()
        self.sizes[last] = _end_of_records(self.descriptors[last], offset if last == first else 0)
        flush_journal()
        # And after it, for the files that it creates, and the blocks that it refers to.
        self.add(lambda name: not name.startswith(JOURNAL))

    @property
    def has_later_checkpoint(self) -> bool:
        """Whether WiredTiger has replaced its turtle file, which is the last act of every checkpoint."""
        return not os.path.samestat(os.fstat(self.descriptors[TURTLE]), (self.server.data / TURTLE).stat())

    def as_tar(self) -> Iterator[bytes]:
        """Yields the tar stream that follows `HEAD`."""
        for name, size in sorted(self.sizes.items()):
            descriptor = self.descriptors[name]
            yield _header(name, size, os.fstat(descriptor).st_mtime)
            for offset in range(0, size, CHUNK_BYTES):
                # WiredTiger cuts the unused end off a journal file that is full.
                length = min(CHUNK_BYTES, size - offset)
                yield os.pread(descriptor, length, offset).ljust(length, b"\0")
            yield bytes(-size % tarfile.BLOCKSIZE)
        yield bytes(2 * tarfile.BLOCKSIZE)


@contextmanager
def of(server: Mongod) -> Iterator[OpenFiles]:
    """Yields an empty set of the server's files, and closes those that the block adds."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    files = OpenFiles(server, {}, {})
    try:
        yield files
    finally:
        for descriptor in files.descriptors.values():
            os.close(descriptor)


def _end_of_records(journal: int, offset: int) -> int:
    """Returns where a journal file's records end, so far.

    Past that a copy could see zeros and then half of a later record, which recovery takes for damage.
    """
    while length := int.from_bytes(os.pread(journal, 4, offset), "little"):
        offset += length + -length % RECORD_ALIGNMENT
    return offset
