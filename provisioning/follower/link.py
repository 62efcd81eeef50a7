"""What is copied where, and the connections to both sides."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import TypeVar

import pymongo
from pymongo.database import Database

from controlplane.refusals import Refusal
from provisioning.drivers.connections import Document
from provisioning.drivers.current_op import current_ops
from provisioning.drivers.dumps import NamespaceAddress
from provisioning.follower import changes, documents, errors
from provisioning.follower.documents import Documents
from provisioning.follower.state import Name

T = TypeVar("T")
THREADS = 4


@dataclass(frozen=True)
class Route:
    # Called at each connection, since primaries move.
    source: Callable[[], NamespaceAddress]
    target: NamespaceAddress
    # By its name in the source, each database's name in the target. Whatever that holds is replaced.
    databases: dict[str, str]
    # Also every other database that the login can read, now or later, under its own name.
    has_all: bool = False
    # Nothing writes to the source, so its change stream is not needed.
    is_frozen: bool = False


class Link:
    def __init__(self, route: Route) -> None:
        self.route, source = route, route.source()
        if set(source.hosts) & set(route.target.hosts) and (
            route.has_all or route.databases.keys() & route.databases.values()
        ):
            raise Refusal("copy_onto_itself", "A database cannot be copied onto itself.")
        self.reader, self.writer = source.client(), route.target.client()
        self._pool = ThreadPoolExecutor(THREADS)

    def close(self) -> None:
        # Work that still runs ends at its next command, which a closed client refuses.
        self._pool.shutdown(wait=False, cancel_futures=True)
        for client in (self.reader, self.writer):
            with pymongo.timeout(1):
                client.close()

    def origin(self, database: str) -> Database[Document]:
        return self.reader[database]

    def destination(self, database: str) -> Database[Document]:
        return self.writer[self.route.databases.get(database, database)]

    def pair(self, name: Name) -> tuple[Documents, Documents]:
        """Returns a collection and its copy."""
        return self.origin(name[0])[name[1]], self.destination(name[0])[name[1]]

    def now(self) -> int:
        return changes.now(self.reader)

    def label(self, name: Name) -> str:
        is_alone = len(self.route.databases) == 1 and not self.route.has_all
        return name[1] if is_alone else ".".join(name)

    def not_taken(self, what: str, error: Document) -> Refusal:
        return errors.not_taken(self.writer, what, error)

    def side_by_side(self, work: Sequence[Callable[[], T]], meanwhile: Callable[[], None]) -> list[T]:
        futures = [self._pool.submit(each) for each in work]
        for first in range(len(futures)):
            # Only the next few can be running, and there may be thousands.
            while not futures[first].done():
                running = [each for each in futures[first : first + 50 * THREADS] if not each.done()]
                for future in wait(running, 0.2, FIRST_COMPLETED).done:
                    future.result()
                meanwhile()
        return [future.result() for future in futures]

    def await_earlier_writes(self, databases: Sequence[str]) -> None:
        """A write outlives the process or the connection that sent it, and could undo a later one."""
        comments = [documents.comment_for(self.destination(name).name) for name in databases]
        while current_ops(self.writer, {"command.comment": {"$in": comments}}, ["opid"], localOps=False):
            time.sleep(0.1)
