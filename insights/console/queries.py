"""What someone typed into the console's fields, as one find or one pipeline."""

import hashlib
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from controlplane.refusals import Refusal
from insights.advice.rules.shapes import WRITING_STAGES
from insights.console.printer import shell_text
from insights.console.syntax import Call, Command, parse_all, parse_document
from provisioning.drivers.connections import Document

MAX_STAGES = 100
MAX_COUNT = 2**31 - 1
# These change how the shell fetches or shows the documents, and not which.
_WITHOUT_EFFECT = ("pretty", "toArray", "batchSize", "maxTimeMS", "comment", "allowDiskUse", "readPref")
_OPTIONS: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(("filter", "projection", "sort", "collation", "let"), dict),
    **dict.fromkeys(("skip", "limit"), int),
    "hint": (str, dict),
    "pipeline": list,
}
_UNSEEN = re.compile(r"(?<!\\)\\u(00a0|00ad|200[2-9abef]|202f|2060|feff)")
_OF_A_FIND = ("filter", "projection", "sort", "skip", "limit")


@dataclass(frozen=True)
class Query:
    collection: str
    # By the names that MongoDB's `find` and `aggregate` commands give them.
    options: Document = field(default_factory=dict)
    # The pasted command ends in .explain().
    explains: bool = False
    # Where it was typed, for a refusal to point at.
    source: str = "filter"
    # The pasted command came after a `use` of this database.
    database: str = ""

    @property
    def pipeline(self) -> list[Document] | None:
        return self.options.get("pipeline")

    @property
    def writes(self) -> bool:
        return any(name in WRITING_STAGES for name in _operators(self.pipeline))

    @property
    def target(self) -> str:
        """Return the collection that the pipeline's final $out or $merge writes to."""
        (spec,) = (self.pipeline or [])[-1].values()
        for key in ("into", "coll"):
            spec = spec.get(key, spec) if isinstance(spec, dict) else spec
        return spec if isinstance(spec, str) else ""

    @property
    def target_database(self) -> str:
        """Return the database that the final $out or $merge names, if it names one."""
        (spec,) = (self.pipeline or [])[-1].values()
        place = spec.get("into", spec) if isinstance(spec, dict) else spec
        return str(place.get("db", "")) if isinstance(place, dict) else ""

    @property
    def digest(self) -> str:
        return hashlib.sha256(shell_text([self.collection, self.options]).encode()).hexdigest()

    def caution(self, namespace: str) -> str | None:
        """Return a warning if the query may not mean what it seems to in that database."""
        if self.database not in ("", namespace):
            return f"“use {self.database[:64]}” was not followed: the console stays in {namespace}."
        # Inside a string these are kept, since data may hold them. Mostly they came with the paste.
        if found := _UNSEEN.search(shell_text(self.options)):
            name = unicodedata.name(chr(int(found[1], 16))).lower()
            return f"A string in the query holds a {name} (U+{found[1].upper()}), which has to match too."
        return None

    def command(self, offset: int = 0, most: int | None = None) -> Document:
        """Build the command that reads `most` documents from `offset` on, without a final $out or $merge."""
        if self.pipeline is not None:
            stages = self.pipeline[:-1] if self.writes else list(self.pipeline)
            stages += ([{"$skip": offset}] if offset else []) + ([{"$limit": most}] if most else [])
            return {"aggregate": self.collection, **self.options, "pipeline": stages, "cursor": {}}
        limit = self.options.get("limit")
        limits = [number for number in (most, limit and limit - offset) if number]
        window = {"skip": self.options.get("skip", 0) + offset} | ({"limit": min(limits)} if limits else {})
        return {"find": self.collection, **self.options, **window}

    def require_runnable(self) -> None:
        stages = self.pipeline or []
        if len(stages) > MAX_STAGES:
            raise self._refusal(f"This has {len(stages):,} stages, and the limit is {MAX_STAGES}.")
        for number, stage in enumerate(stages, 1):
            if not isinstance(stage, dict) or len(stage) != 1 or not next(iter(stage)).startswith("$"):
                raise self._refusal(
                    f"Stage {number} should be one operator in braces, such as {{$match: {{}}}}."
                )
            if "$changeStream" in stage:
                raise self._refusal("A change stream never ends, so the console cannot show it.")
        writing = [name for name in _operators(stages) if name in WRITING_STAGES]
        if writing and (writing != list(stages[-1]) or not self.target):
            raise self._refusal(
                f"{writing[0]} has to be the pipeline's last stage, and to name a collection."
            )

    def _refusal(self, message: str) -> Refusal:
        return Refusal("invalid_pipeline", message, field=self.source)


def query_of(collection: str = "", **typed: Any) -> Query:
    """Parse the console's fields into a query. Skip and limit are numbers, and the other fields are text."""
    source = "pipeline" if typed.get("pipeline", "").strip() else "filter"
    draft, database = _Draft(source), ""
    match parse_all(typed.get(source, ""), source):
        case Command(pasted_collection, calls, database):
            collection = pasted_collection
            draft.take_calls(calls)
        case [list(stages)]:
            draft.set("pipeline", stages)
        case list(values) if source == "pipeline":
            draft.set("pipeline", values)
        case list(values):
            draft.take_arguments(("filter", "projection"), values)
    for name in _OF_A_FIND:
        if name != source and (value := typed.get(name)):
            draft.set(name, parse_document(value, name) if isinstance(value, str) else value, name)
    if not collection.strip() or "\0" in collection or len(collection) > 255:
        message = "Name a collection, or paste a whole command such as db.orders.find({})."
        raise Refusal("collection_required", message, field="collection")
    return Query(collection, draft.finished(), draft.explains, source, database)


class _Draft:
    def __init__(self, source: str) -> None:
        self.source = source
        self.options: Document = {}
        self.explains = self.counts = False

    def set(self, name: str, value: Any, where: str = "") -> None:
        if name not in _OPTIONS:
            raise self._refusal(f"The console does not take the option {name[:40]}.")
        if value is None or value == {} or (value == 0 and name in ("skip", "limit")):
            return
        if not isinstance(value, _OPTIONS[name]) or isinstance(value, bool):
            wanted = {int: "a whole number", list: "a list of stages"}.get(_OPTIONS[name])  # type: ignore[arg-type]
            raise self._refusal(f"The {name} should be {wanted or 'a document in braces, such as {a: 1}'}.")
        if isinstance(value, int) and not 0 < value <= MAX_COUNT:
            raise self._refusal(f"The {name} should be from 0 to {MAX_COUNT:,}.", where)
        # Compared as text, since the order of a sort's fields counts.
        if shell_text(self.options.setdefault(name, value)) != shell_text(value):
            raise self._refusal(f"The {name} is given twice, and differently. Remove one.", where)

    def take_arguments(self, names: tuple[str, ...], values: list[Any]) -> None:
        if len(values) > len(names):
            raise self._refusal(
                f"This takes at most: {', '.join(names)}. Put all conditions in one document."
            )
        for name, value in zip(names, values, strict=False):
            if name != "options":
                self.set(name, value)
            elif not isinstance(value, dict):
                raise self._refusal("The options should be a document in braces.")
            else:
                for option in value.keys() - _WITHOUT_EFFECT:
                    self.set(option, value[option])

    def take_calls(self, calls: list[Call]) -> None:
        self.explains = any(call.name == "explain" for call in calls)
        calls = [call for call in calls if call.name not in ("explain", *_WITHOUT_EFFECT)]
        match calls[:1]:
            case [Call("find" | "findOne" as name, arguments)]:
                self.take_arguments(("filter", "projection", "options"), arguments)
                self.set("limit", 1 if name == "findOne" else None)
            case [Call("count" | "countDocuments" | "estimatedDocumentCount", arguments)]:
                self.take_arguments(("filter", "options"), arguments)
                self.counts = True
            case [Call("aggregate", [list(), *_] as arguments)]:
                self.take_arguments(("pipeline", "options"), arguments)
            case [Call("aggregate", arguments)]:
                self.set("pipeline", arguments)
            case _:
                raise self._refusal(
                    "The console runs find, findOne, countDocuments and aggregate. "
                    "To change a document, find it and press Edit."
                )
        for call in calls[1:]:
            if call.name in ("count", "itcount") and not call.arguments and "pipeline" not in self.options:
                self.counts = True
            elif call.name in ("sort", "limit", "skip", "hint", "collation", "projection"):
                self.take_arguments((call.name,), call.arguments)
            else:
                raise self._refusal(f"The console cannot follow .{call.name[:40]}(). Leave it out.")

    def finished(self) -> Document:
        of_a_find = {name: self.options[name] for name in _OF_A_FIND if name in self.options}
        if "pipeline" in self.options and of_a_find:
            raise self._refusal(f"A pipeline takes no {next(iter(of_a_find))}. Write it as a stage.")
        if not self.counts:
            return self.options
        stages = [{"$match": of_a_find.get("filter", {})}]
        stages += [{f"${name}": of_a_find[name]} for name in ("skip", "limit") if name in of_a_find]
        # $count gives no document at all when nothing matches.
        total = [{"$facet": {"n": [{"$count": "n"}]}}, {"$project": {"count": {"$sum": "$n.n"}}}]
        rest = {name: value for name, value in self.options.items() if name not in of_a_find}
        return rest | {"pipeline": stages + total}

    def _refusal(self, message: str, where: str = "") -> Refusal:
        return Refusal("invalid_query", message, field=where or self.source)


def _operators(value: Any) -> Iterator[str]:
    """Yield every field name at any depth, so also those in $facet, $lookup and $unionWith."""
    if isinstance(value, list):
        for inner in value:
            yield from _operators(inner)
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield name
            if name != "$literal":
                yield from _operators(inner)
