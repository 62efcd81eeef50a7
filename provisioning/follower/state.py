"""What a follower stores, so that another process can go on where it stopped.

The copy has every write that this speaks of on a majority of its members, so no election makes it untrue.
"""

import time
from pathlib import Path

import msgspec
from msgspec import Struct

from controlplane.files import write_atomically

# A database's name in the source, and a collection's.
Name = tuple[str, str]


class Copied(Struct, omit_defaults=True):
    """A collection whose first copy is complete."""

    uuid: bytes | None
    # The copy has every change up to this position.
    since: int
    size: int
    # The checksum of one that has no change stream, as it was read.
    tally: str = ""
    # The Unix time at which it was last found equal to the source's.
    compared_at: float = 0
    # The keys of documents that are yet to be written again.
    held: list[bytes] = []


class State(Struct, omit_defaults=True):
    # Every change before it is applied. 0 if the source has no change stream.
    position: int = 0
    # By database and collection.
    databases: dict[str, dict[str, Copied]] = {}
    changes: int = 0
    # Documents that a comparison found different, though no change explained it.
    repaired: int = 0
    # How often the source's oplog has dropped the position.
    restarts: int = 0

    def get(self, name: Name) -> Copied | None:
        return self.databases.get(name[0], {}).get(name[1])

    def all(self) -> list[tuple[Name, Copied]]:
        return [
            ((db, name), each) for db, named in self.databases.items() for name, each in list(named.items())
        ]


class Checkpoint:
    """A state and its file. Without a file, only this process can resume."""

    def __init__(self, path: Path | None = None) -> None:
        self._path, self._due = path, 0.0
        self.state = msgspec.json.decode(path.read_bytes(), type=State) if path and path.exists() else State()

    def save(self) -> None:
        began = time.monotonic()
        if self._path:
            write_atomically(self._path, msgspec.json.encode(self.state).decode(), durable=True)
        self._due = time.monotonic() + max(0.2, 50 * (time.monotonic() - began))

    def save_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self.save()
