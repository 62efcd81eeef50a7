"""Says of a source what will come, what will not, and what stands in the way."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from pymongo.errors import ExecutionTimeout, OperationFailure

from controlplane.refusals import Refusal
from controlplane.times.durations import duration
from provisioning.domain.checks import Check, Result
from provisioning.domain.grants import is_customers
from provisioning.domain.text import counted, listed, megabytes, some
from provisioning.domain.versions import Series
from provisioning.drivers import definitions, sources
from provisioning.drivers.connections import Client, Document
from provisioning.drivers.listings import list_collections, list_indexes
from provisioning.drivers.oplog import timestamp_of
from provisioning.drivers.sources import NOT_PERMITTED
from provisioning.follower import changes, errors
from provisioning.follower.mirror import encrypted

MAX_NAMED = 8
# A look at each collection is a round trip. Whatever is wrong with the others ends the copy, with its cause.
MOST_LOOKED_AT = 100
# Assumed for a copy with its index builds: over a slow link, and at best.
SLOW_BYTES_PER_SECOND, FAST_BYTES_PER_SECOND = 5 * 2**20, 200 * 2**20
MAJORITY_READS_OFF = 148


class Source:
    def __init__(self, client: Client, chosen: Sequence[str], first: str = "", is_own: bool = False) -> None:
        """`chosen` is empty for every database that the login can read. Our own may be empty."""
        self._client, self._is_own = client, is_own
        self._hello = client.admin.command("hello")
        self._now = changes.now(client)
        visible = client.admin.command("listDatabases", nameOnly=True, authorizedDatabases=True)["databases"]
        self._visible = [each["name"] for each in visible if is_customers(each["name"])]
        self._entries: dict[str, list[Document]] = {}
        self._stats: dict[str, Document] = {}
        self._missing: dict[str, list[str]] = {}
        for name in chosen or dict.fromkeys([*([first] if is_own else []), *self._visible]):
            self._look_at(name)
        self._unreadable = [] if chosen else [name for name in self._missing if name not in self._stats]
        for name in self._unreadable:
            del self._missing[name]
        self._require_data(chosen)
        self.databases = sorted(
            {*self._stats, *self._missing}, key=lambda name: (name != first, -self._bytes_in(name), name)
        )
        self.megabytes = sum(map(sources.megabytes_on_disk, self._stats.values()))

    def _look_at(self, name: str) -> None:
        database = self._client[name]
        if self._may(name, "dbStats", lambda: self._stats.update({name: database.command("dbStats")})):
            self._may(
                name, "listCollections", lambda: self._entries.update({name: list_collections(database)})
            )
        if first := next((entry["name"] for entry in self._stored(name)), None):
            self._may(name, "listIndexes", lambda: list_indexes(database, first))
            self._may(name, "find", lambda: database.command("find", first, filter={"_id": {"$in": []}}))
        if self._now and name in self._stats:
            self._may(name, "changeStream", lambda: changes.Changes(self._client, [name], self._now).close())

    def _may(self, database: str, action: str, attempt: Callable[[], object]) -> bool:
        try:
            attempt()
        except OperationFailure as error:
            if error.code == MAJORITY_READS_OFF:
                cause = "The source has enableMajorityReadConcern off, so copied writes may be rolled back."
                raise Refusal("majority_reads_off", f"{cause} Turn it on.") from None
            if error.code not in NOT_PERMITTED:
                raise
            self._missing.setdefault(database, []).append(action)
            return False
        return True

    def _require_data(self, chosen: Sequence[str]) -> None:
        empty = [name for name in chosen if self._entries.get(name) == []]
        if empty and not self._is_own:
            has = f" It has {some(self._visible, MAX_NAMED)}." if self._visible else ""
            cause = f"The source has no collection in {some(empty, MAX_NAMED)}.{has}"
            raise Refusal("empty_source", f"{cause} Check the name, and its capitals.", field="databases")
        if not (self._stats or self._missing):
            cause = (
                "This login can read no database of the source. Give a user that has the role read on each."
            )
            raise Refusal("empty_source", cause, field="uri")

    def _bytes_in(self, name: str) -> int:
        return int(self._stats.get(name, {}).get("dataSize", 0))

    def _stored(self, name: str) -> list[Document]:
        return [e for e in self._entries.get(name, []) if definitions.is_customers(e) and e["type"] != "view"]

    def _all_stored(self) -> Iterator[tuple[str, Document]]:
        return ((name, entry) for name in self.databases for entry in self._stored(name))

    def checks(self, version: str, is_cluster: bool) -> list[Check]:
        checks = [self.contents(), self.left_behind(is_cluster), self.rights()]
        if self._missing:
            return checks
        return [
            *checks,
            self.following(),
            *([self.oplog()] if self._now else []),
            self.target_version(version),
        ]

    def contents(self) -> Check:
        def described(name: str) -> str:
            views = sum(entry["type"] == "view" for entry in self._entries.get(name, []))
            parts = [
                counted(len(self._stored(name)), "collection"),
                *([counted(views, "view")] if views else []),
            ]
            return f"{name} ({', '.join(parts)}, {megabytes(self._bytes_in(name))})"

        named = some([described(name) for name in self.databases], MAX_NAMED)
        return Check("contents", Result.PASSED, f"{named}, with every index, validator and option.")

    def left_behind(self, is_cluster: bool) -> Check:
        notes = []
        if self._unreadable:
            notes.append(f"{some(self._unreadable, MAX_NAMED)}, which this login cannot read.")
        with suppress(OperationFailure):
            names = sorted(
                n for n in self._client.admin.list_collection_names() if not n.startswith("system.")
            )
            notes += [f"{some(names, MAX_NAMED)}, in MongoDB's own database admin."] if names else []
        if searched := self._search_indexes():
            notes.append(
                f"The Atlas Search indexes of {some(searched, MAX_NAMED)}, since only Atlas runs them."
            )
        if self._hello.get("msg") == "isdbgrid":
            notes += self._lost_sharding(is_cluster)
        result = Result.WARNING if notes else Result.PASSED
        others = [name for name in self._visible if name not in (*self.databases, *self._unreadable)]
        if others and not self._is_own:
            notes.append(f"{some(others, MAX_NAMED)}, which you did not choose.")
        notes.append("The profiler's data. The history of change streams, so they cannot be resumed.")
        return Check("left_behind", result, " ".join(notes))

    def _search_indexes(self) -> list[str]:
        found = []
        for name, entry in [each for each in self._all_stored() if each[1]["type"] == "collection"][
            :MOST_LOOKED_AT
        ]:
            try:
                if list(self._client[name][entry["name"]].list_search_indexes()):
                    found.append(f"{name}.{entry['name']}")
            except OperationFailure:
                break  # This server has no search.
        return found

    def _lost_sharding(self, is_cluster: bool) -> list[str]:
        if not is_cluster:
            return ["Shard keys and zones, since the new database is not sharded."]
        with suppress(OperationFailure):
            self._client.config.collections.find_one()
            return ["Zones. Shard keys are copied."]
        return ["Shard keys and zones. For the keys, give the login the role read on config."]

    def rights(self) -> Check:
        if not self._missing:
            return Check(
                "rights",
                Result.PASSED,
                "The login can read the data and its changes. Nothing is written to the source.",
            )
        lacks = some([f"{listed(actions)} on {name}" for name, actions in self._missing.items()], MAX_NAMED)
        return Check("rights", Result.FAILED, f"The login lacks {lacks}. Give it the role read there.")

    def unfollowed(self) -> dict[str, int]:
        """Returns the collections whose changes no stream tells of, with their sizes."""
        is_old = self._hello["maxWireVersion"] < changes.WIRE_5
        return {
            f"{name}.{entry['name']}": self._client[name].command("collStats", entry["name"])["size"]
            for name, entry in self._all_stored()
            if entry["type"] == "timeseries" or (is_old and entry["options"].get("capped"))
        }

    def following(self) -> Check:
        if not self._now:
            size = megabytes(sum(map(self._bytes_in, self.databases)))
            cause = f"A standalone has no change stream. The cutover reads all {size} again, and copies each"
            advice = "For a cutover of seconds, convert the source to a replica set first."
            return Check("following", Result.WARNING, f"{cause} collection that has changed. {advice}")
        if late := self.unfollowed():
            named = f"{some(list(late), MAX_NAMED)} ({megabytes(sum(late.values()))})"
            cause = f"MongoDB's change streams do not report every change to {named}."
            return Check(
                "following", Result.WARNING, f"{cause} The cutover copies those again, and so takes longer."
            )
        if self._hello.get("msg") == "isdbgrid":
            slow = "A cluster's cutover can take 30 s, as an idle shard reports its time only every 10 s."
            return Check("following", Result.PASSED, f"Changes to every collection are followed. {slow}")
        return Check("following", Result.PASSED, "Changes to every collection are followed.")

    def oplog(self) -> Check:
        """The changes that are made during the first copy have to be in the oplog at its end."""
        size = sum(map(self._bytes_in, self.databases))
        fast, slow = size // FAST_BYTES_PER_SECOND, size // SLOW_BYTES_PER_SECOND
        takes = f"The first copy should take at most {duration(slow + 10)}."
        for seconds in sorted({24 * 3600, 3600, 600, 2 * slow + 60, fast}, reverse=True):
            if self._reaches_back(seconds):
                break
        else:
            cause = f"The oplog holds less than {duration(max(1, fast))} of changes. {takes}"
            return Check(
                "source_oplog", Result.FAILED, f"{cause} Make the oplog larger, with replSetResizeOplog."
            )
        holds = f"The oplog has dropped no change of the last {duration(seconds)}. {takes}"
        if seconds >= 2 * slow + 60:
            return Check("source_oplog", Result.PASSED, holds)
        advice = "If it drops changes before then, the copy starts again. A larger oplog prevents that."
        return Check("source_oplog", Result.WARNING, f"{holds} {advice}")

    def _reaches_back(self, seconds: int) -> bool:
        """Asks a change stream, since reading the oplog takes a further right."""
        start = {"$changeStream": {"startAtOperationTime": timestamp_of(self._now - (seconds << 32))}}
        pipeline: list[Document] = [start, {"$project": {"_id": 1}}]
        try:
            with self._client[self.databases[0]].aggregate(
                pipeline, batchSize=1, maxTimeMS=500, maxAwaitTimeMS=100
            ) as cursor:
                # A router asks its shards only now.
                cursor.try_next()
        except ExecutionTimeout:
            pass  # It found its start, and then nothing of this database for a while.
        except OperationFailure as error:
            if error.code not in errors.HISTORY_LOST:
                raise
            return False
        return True

    def target_version(self, version: str) -> Check:
        series, faults = Series.of(version), []
        for number, (name, entry) in enumerate(self._all_stored()):
            label, options = f"{name}.{entry['name']}", entry["options"]
            if "encryptedFields" in options:
                faults.append(str(encrypted(label)))
            indexes = list_indexes(self._client[name], entry["name"]) if number < MOST_LOOKED_AT else []
            faults += [
                f"{version} cannot have {what} of {label}." for what in _too_new(options, indexes, series)
            ]
        if faults:
            return Check("target_version", Result.FAILED, " ".join(faults[:MAX_NAMED]))
        return Check("target_version", Result.PASSED, f"No feature was found that {version} lacks.")


def _too_new(options: Document, indexes: list[Document], series: Series) -> Iterator[str]:
    before_7, timeseries = series < Series.of("7.0"), options.get("timeseries", {})
    if before_7 and "bucketRoundingSeconds" in timeseries and "granularity" not in timeseries:
        yield "the custom bucket span"
    if series < Series.of("8.1") and options.get("validationAction") == "errorAndLog":
        yield "the validation action errorAndLog"
    for index in indexes:
        if before_7 and len(index["key"]) > 1 and any(field.endswith("$**") for field in index["key"]):
            yield f"the compound wildcard index {index['name']}"
        if "geoHaystack" in index["key"].values():
            yield f"the geoHaystack index {index['name']}"
