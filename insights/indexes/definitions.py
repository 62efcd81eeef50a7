"""An index to build, from what a person typed or a program sent."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from controlplane.refusals import Refusal
from controlplane.text import bare
from insights.advice.rules.indexes import MAX_FIELDS, Index, Keys, is_wildcard
from insights.console.printer import shell_text
from insights.console.syntax import parse, parse_document
from provisioning.domain.text import listed

KINDS = ("text", "2dsphere", "2d", "hashed")
MAX_NAME = 120
MAX_TTL_SECONDS = 2**31 - 1
MAX_WEIGHT = 99_999
_DIRECTIONS = {"1": 1, "asc": 1, "ascending": 1, "-1": -1, "desc": -1, "descending": -1}
_DOCUMENTS = {
    "partial_filter": "partialFilterExpression",
    "weights": "weights",
    "wildcard_projection": "wildcardProjection",
    "collation": "collation",
}


@dataclass(frozen=True)
class Definition:
    keys: Keys
    # Under MongoDB's names.
    options: Mapping[str, Any]
    # Empty for MongoDB's usual one.
    name: str = ""

    @property
    def usual_name(self) -> str:
        return "_".join(f"{name}_{direction}" for name, direction in self.keys)[:MAX_NAME]

    @property
    def lifetime(self) -> int | None:
        """Return a TTL index's `expireAfterSeconds`."""
        return self.options.get("expireAfterSeconds")

    def spec(self, name: str) -> str:
        """Format the index as shell text, which keeps the order and types that JSON would lose."""
        return shell_text({"key": dict(self.keys), "name": name, **self.options})

    def is_same_as(self, index: Index, default_collation: Mapping[str, Any]) -> bool:
        """Return whether MongoDB takes the two for the same index. It allows a collection one text index."""
        if "text" in dict(self.keys).values():
            return "text" in dict(index.keys).values()
        collation = self.options.get("collation", default_collation)
        return (
            self.keys == index.keys
            and index.collates_as({} if collation.get("locale") == "simple" else collation)
            and (index.is_id or bool(self.options.get("unique")) == index.is_unique)
            and bool(self.options.get("sparse")) == index.is_sparse
            and self.options.get("partialFilterExpression") == index.partial
            and self.options.get("wildcardProjection") == index.options.get("wildcardProjection")
        )


def definition(keys: Any, name: str = "", **given: Any) -> Definition:
    """Parse and check an index definition, from documents or text. Version rules are left to MongoDB."""
    parsed = _keys(keys)
    options: dict[str, Any] = {flag: True for flag in ("unique", "sparse") if given.get(flag)}
    for field, option in _DOCUMENTS.items():
        if document := _document(given.get(field), field):
            options[option] = document
    if given.get("expire_after_seconds") is not None:
        options["expireAfterSeconds"] = given["expire_after_seconds"]
    if language := bare(given.get("default_language", "")).lower():
        options["default_language"] = language
    for field, cause in _faults(parsed, options):
        raise Refusal("invalid_index", cause, field=field)
    if (name := bare(name)) == "*" or len(name) > MAX_NAME or not name.isprintable():
        cause = f"An index's name has at most {MAX_NAME} printable characters, and is not *."
        raise Refusal("invalid_name", cause, field="name")
    return Definition(parsed, options, name)


def _document(given: Any, field: str) -> dict[str, Any]:
    return parse_document(given if isinstance(given, str) else json.dumps(given or {}), field)


def _keys(given: Any) -> Keys:
    if isinstance(given, str) and bare(given).startswith("["):
        given = parse(given, "keys")
    if isinstance(given, list):
        if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in given):
            raise _invalid('Give the keys as pairs, such as [["status", 1], ["created", -1]].')
        pairs = [(name, direction) for name, direction in given]
    elif isinstance(given, str) and not re.search("[:{]", given):
        pairs = [(_listed_name(name), 1) for name in map(bare, re.split("[,\n]", given)) if name]
    else:
        pairs = list(_document(given, "keys").items())
    if not 1 <= len(pairs) <= MAX_FIELDS:
        raise _invalid(f"An index has 1 to {MAX_FIELDS} fields, such as {{status: 1, created: -1}}.")
    keys = tuple((_field(name), _direction(name, direction)) for name, direction in pairs)
    if len(dict(keys)) < len(keys):
        raise _invalid("A field can be in an index only once.")
    return keys


def _listed_name(name: str) -> str:
    """Check a field name from a list.

    MongoDB would index "created desc" or "-created", which no document has.
    """
    if not re.fullmatch(r"[\w$@][\w.$@*-]*", name) or re.fullmatch(r"\d+|.*_-1|.*_-?1_.*_1", name[:200]):
        raise _invalid(
            f"“{name[:60]}” does not look like a field's name. "
            "Write the keys as a document, such as {status: 1, created: -1}."
        )
    return name


def _field(name: Any) -> str:
    if not isinstance(name, str) or not name.isprintable() or len(name) > 1000:
        raise _invalid("A field's name is printable text of at most 1,000 characters.")
    parts = name.split(".")[: -1 if is_wildcard(name) else None]
    if any(not part or (part[0] == "$" and part not in ("$id", "$ref", "$db")) for part in parts):
        raise _invalid(f"“{name[:60]}” is not a field's path: a part of it is empty, or begins with $.")
    return name


def _direction(name: str, given: Any) -> int | str:
    if isinstance(given, int | float) and not isinstance(given, bool) and given in (1, -1):
        return int(given)
    word = bare(given).lower() if isinstance(given, str) else ""
    if word in KINDS or word in _DIRECTIONS:
        return _DIRECTIONS.get(word, word)
    choices = listed(["1", "-1", *(f'"{kind}"' for kind in KINDS)], "or")
    raise _invalid(f"The direction of {name[:60]} must be {choices}.")


def _invalid(cause: str) -> Refusal:
    return Refusal("invalid_keys", cause, field="keys")


def _faults(keys: Keys, options: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield the field at fault and the cause, for each mistake in the definition."""
    kinds = {direction for _, direction in keys}
    is_wild = any(is_wildcard(name) for name, _ in keys) and "text" not in kinds
    if "unique" in options and (is_wild or "hashed" in kinds):
        yield "unique", "A hashed or wildcard index cannot be unique."
    if "sparse" in options and "partialFilterExpression" in options:
        yield "sparse", "An index is partial or sparse, not both."
    if "expireAfterSeconds" in options and (len(keys) > 1 or is_wild or keys[0][0] == "_id"):
        yield "expire_after_seconds", "A TTL index has one field, which holds a date and is not _id."
    if not 0 <= options.get("expireAfterSeconds", 0) <= MAX_TTL_SECONDS:
        yield "expire_after_seconds", f"Documents can expire after 0 to {MAX_TTL_SECONDS:,} seconds."
    for field in ("weights", "default_language"):
        if field in options and "text" not in kinds:
            yield field, 'This is only for a text index, such as {title: "text"}.'
    if not all(map(_is_weight, options.get("weights", {}).values())):
        yield "weights", f"A weight is a number from 1 to {MAX_WEIGHT:,}."
    if "wildcardProjection" in options and "$**" not in dict(keys):
        yield "wildcard_projection", 'This is only for the wildcard index {"$**": 1}.'
    if "collation" in options and "locale" not in options["collation"]:
        yield "collation", 'A collation names its locale, such as {locale: "en", strength: 2}.'


def _is_weight(value: Any) -> bool:
    return isinstance(value, int | float) and 1 <= value <= MAX_WEIGHT
