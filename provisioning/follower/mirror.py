"""Keeps the target's collections, views and indexes the same as the source's.

It reads what the source has, and replays no command. So it needs no event, of which 4.4 and 5.0 lack most.
A collection that takes another's name is copied again.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable, Collection
from functools import partial

from pymongo.errors import OperationFailure

from controlplane.refusals import Refusal
from provisioning.domain.grants import is_customers
from provisioning.drivers import definitions
from provisioning.drivers.definitions import FUNCTIONS, Definition
from provisioning.drivers.sources import NOT_PERMITTED
from provisioning.follower import errors, first_copy, schema
from provisioning.follower.changes import WIRE_5
from provisioning.follower.documents import Reading
from provisioning.follower.link import Link
from provisioning.follower.state import Checkpoint, Copied, Name
from provisioning.follower.status import Meter
from provisioning.follower.writes import ALTERED

# Between two looks at everything, or 20 times as long as one takes.
LOOK_SECONDS = 10
MOST_TRIES = 3


class Mirror:
    def __init__(self, link: Link, checkpoint: Checkpoint, meter: Meter, wire_version: int) -> None:
        self.link, self.checkpoint, self.state, self.meter = link, checkpoint, checkpoint.state, meter
        self._wire_version = wire_version
        self.wanted: dict[Name, Definition] = {}
        # Those to look at again, each once the changes up to a position have been applied.
        self.stale: dict[Name, int] = {}
        self._look_at = 0.0
        self._failures: Counter[Name] = Counter()
        # How often each has had to be copied again since it was last found equal.
        self.recopies: Counter[Name] = Counter()
        self._indexes_first: set[Name] = set()
        # The bytes so far of each copy under way.
        self._copying: dict[Name, int] = {}
        self._indexing: Name | None = None
        # Each build takes hundreds of megabytes of the target's memory.
        self._one_build = threading.Lock()

    def is_followed(self, definition: Definition) -> bool:
        """Whether a change stream tells of every change to a collection. 4.4's omits what a cap removes."""
        is_untold = definition.name == FUNCTIONS or (definition.is_capped and self._wire_version < WIRE_5)
        return bool(self.state.position) and definition.kind == "collection" and not is_untold

    def forget(self, name: Name) -> None:
        """Has a collection copied again."""
        self.state.databases.get(name[0], {}).pop(name[1], None)
        self.stale[name] = 0
        self.recopies[name] += 1

    def unfinished(self) -> list[Name]:
        """Names the collections that are yet to be copied, indexed or compared."""

        def is_finished(name: Name) -> bool:
            return bool((copied := self.state.get(name)) and copied.compared_at and not self.stale.get(name))

        return [name for name, each in self.wanted.items() if each.kind != "view" and not is_finished(name)]

    def building(self) -> list[Name]:
        return [name for name, each in self.wanted.items() if each.is_building]

    def look_soon(self) -> None:
        self._look_at = 0

    def set_back(self, name: Name, refusal: Callable[[], Refusal]) -> None:
        """Copies a collection again, unless that has failed too often."""
        self._failures[name] += 1
        if self._failures[name] >= MOST_TRIES:
            raise refusal()
        self.forget(name)

    def reconcile(self, position: int) -> list[Name]:
        """Brings the stale names up to date, or all if that is due, and returns those that differed."""
        began, is_whole = time.monotonic(), time.monotonic() >= self._look_at
        due = {name for name, after in self.stale.items() if after <= position}
        for name in due:
            del self.stale[name]
        if is_whole:
            self._find_databases()
        differed: list[Name] = []
        work: list[Callable[[], None]] = []
        for database in self.state.databases:
            only = None if is_whole else [name for db, name in due if db == database]
            if only != []:
                self._plan(database, only, differed, work)
        if is_whole:
            self._look_at = time.monotonic() + max(LOOK_SECONDS, 20 * (time.monotonic() - began))
        if work:
            self._measure()
            self.link.side_by_side(work, self._report)
            self.checkpoint.save()
        return differed

    def activate(self) -> None:
        """Gives the copy its caps and its TTLs, after which it is no longer the follower's."""

        def activate(name: Name, wanted: Definition) -> None:
            database = self.link.destination(name[0])
            found = definitions.read(database, [wanted.name])[wanted.name]
            with errors.refusing(self.link.writer, self.link.label(name)):
                schema.change_options(database, wanted, found)
                schema.change_indexes(database, wanted, found).build_indexes(database)
            if fault := wanted.difference_from(definitions.read(database, [wanted.name]).get(wanted.name)):
                raise Refusal("not_copyable", f"The copy is not the same as its source: {fault}.")

        active = {name: each for name, each in self.wanted.items() if each != schema.passive(each)}
        self.link.side_by_side([partial(activate, *each) for each in active.items()], self.meter.repeat)

    def _find_databases(self) -> None:
        names = list(self.link.route.databases)
        if self.link.route.has_all:
            listed = self.link.reader.admin.command("listDatabases", nameOnly=True, authorizedDatabases=True)
            found = (each["name"] for each in listed["databases"] if is_customers(each["name"]))
            names += [name for name in found if name in self.state.databases or self._may_read(name)]
        for name in names:
            self.state.databases.setdefault(name, {})

    def _may_read(self, database: str) -> bool:
        try:
            self.link.origin(database).command("dbStats")
        except OperationFailure as error:
            if error.code not in NOT_PERMITTED:
                raise
            return False
        return True

    def _plan(
        self,
        database: str,
        only: Collection[str] | None,
        differed: list[Name],
        work: list[Callable[[], None]],
    ) -> None:
        """Drops what is outdated and makes the views. Copies and index builds are added to the work."""
        link, copies = self.link, self.state.databases[database]
        target = link.destination(database)
        wanted, found = link.side_by_side(
            [partial(definitions.read, each, only) for each in (link.origin(database), target)],
            self.meter.repeat,
        )
        if FUNCTIONS in found.keys() - wanted.keys():
            # Only dropping its database removes it, as has happened in the source.
            copies.clear()
            self.checkpoint.save()
            link.writer.drop_database(target.name)
            return self._plan(database, None, differed, work)
        known = [name for db, name in self.wanted if db == database] if only is None else only
        for name in known:
            self.wanted.pop((database, name), None)
        self.wanted |= {(database, name): each for name, each in wanted.items()}
        kept = {
            name for name in wanted.keys() & found.keys() if self._keeps(database, wanted[name], found[name])
        }
        outdated = (copies.keys() if only is None else copies.keys() & set(only)) - kept
        for name in outdated:
            del copies[name]
            self.recopies[database, name] += 1
        if dropped := found.keys() - kept:
            self.checkpoint.save()
        for name in dropped:
            schema.discard(target, name)
        if only is None and not wanted and target.list_collection_names():
            link.writer.drop_database(target.name)
        self._make_views(
            database, [each for name, each in wanted.items() if name not in kept and each.kind == "view"]
        )
        differing = dropped | (wanted.keys() - kept)
        for name, definition in wanted.items():
            if "encryptedFields" in definition.options:
                raise encrypted(link.label((database, name)))
            if definition.kind == "view":
                continue
            if name not in kept:
                work.append(partial(self.copy, (database, name)))
            elif schema.passive(definition).difference_from(found[name]):
                differing.add(name)
                # After a failed build, it waits for the changes that may let it succeed.
                if (database, name) not in self.stale:
                    work.append(partial(self._index, (database, name)))
        return differed.extend((database, name) for name in sorted(differing))

    def _keeps(self, database: str, wanted: Definition, found: Definition) -> bool:
        copied = self.state.get((database, wanted.name))
        if wanted.kind != "view" and not (copied and copied.uuid == wanted.uuid):
            return False
        return schema.change_options(self.link.destination(database), schema.passive(wanted), found)

    def _make_views(self, database: str, views: list[Definition]) -> None:
        if views:
            with schema.as_customer(self.link.route.target, self.link.destination(database)) as maker:
                for view in views:
                    with errors.refusing(self.link.writer, self.link.label((database, view.name))):
                        view.create(maker)

    def copy(self, name: Name, reading: Reading | None = None) -> None:
        """Copies a collection that the target lacks, and builds its indexes."""
        link, wanted = self.link, self.wanted[name]
        since = link.now() if self.state.position else 0
        tally = None if self.is_followed(wanted) else first_copy.tally_for(wanted)

        def count(batch: list[bytes]) -> None:
            self._copying[name] += sum(map(len, batch))
            if tally:
                tally.add(*batch)

        self._copying[name] = 0
        try:
            passive, first = schema.passive(wanted), name in self._indexes_first
            filled = first_copy.copy(link, name[0], passive, reading or Reading.since(since), first, count)
        except OperationFailure as error:
            if error.code not in errors.READ_DISTURBED:
                raise
            return self.forget(name)
        finally:
            del self._copying[name]
        rejections, what = filled.rejections, f"the documents of {link.label(name)}"
        # A document that is written later would lose its place in a capped collection.
        if rejections and (tally or wanted.is_capped or len(rejections) > first_copy.MOST_REJECTIONS):
            return self.set_back(name, partial(link.not_taken, what, rejections[0].error))
        if tally and tally != first_copy.tally_of(link.pair(name)[1], wanted):
            return self.set_back(name, partial(link.not_taken, what, ALTERED))
        copied = Copied(wanted.uuid, since, filled.size, held=[each.key for each in rejections])
        if tally:
            copied.tally, copied.compared_at = str(tally), time.time()
        self.state.databases[name[0]][name[1]] = copied
        return self._index(name)

    def _index(self, name: Name) -> None:
        target, wanted = self.link.destination(name[0]), schema.passive(self.wanted[name])
        try:
            missing = schema.change_indexes(target, wanted, definitions.read(target, [name[1]])[name[1]])
            if missing.indexes:
                with self._one_build:
                    self._indexing = name
                    missing.build_indexes(target)
        except OperationFailure as error:
            if errors.is_passing(error):
                raise
            self._after_failed_build(name, error)
        else:
            if self._failures[name] and self.is_followed(wanted):
                del self._failures[name]

    def _after_failed_build(self, name: Name, error: OperationFailure) -> None:
        """Documents that were read at different times can share a unique key, as the source's never did."""
        what = f"the indexes of {self.link.label(name)}"
        refusal = partial(self.link.not_taken, what, dict(error.details or {}))
        if not self.is_followed(self.wanted[name]):
            if error.code != errors.DUPLICATE_KEY:
                raise refusal()
            return self.set_back(name, refusal)
        self._failures[name] += 1
        self.stale[name] = self.link.now()
        if self._failures[name] >= MOST_TRIES:
            if error.code != errors.DUPLICATE_KEY:
                raise refusal()
            # With the index there from the start, a document waits until its key is free.
            del self._failures[name]
            self._indexes_first.add(name)
            self.forget(name)
        return None

    def _measure(self) -> None:
        if not self.meter.status.total_bytes:
            sizes = (
                self.link.origin(name).command("dbStats").get("dataSize", 0) for name in self.state.databases
            )
            self.meter.status.total_bytes = int(sum(sizes))

    def _report(self) -> None:
        self.checkpoint.save_if_due()
        if self.meter.is_due:
            copying = list(self._copying.values())
            self.meter.status.copied_bytes = sum(each.size for _, each in self.state.all()) + sum(copying)
            if self._indexing and not copying:
                self.meter.report("indexing", self.link.label(self._indexing))
            else:
                self.meter.report("copying")


def encrypted(label: str) -> Refusal:
    cause = f"{label} uses Queryable Encryption, so only a driver with its keys can fill it."
    return Refusal("not_copyable", f"{cause} Leave its database out, and move that with your application.")
