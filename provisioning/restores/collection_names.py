"""Reads which collections a request names, and the names that they get."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from controlplane.refusals import Conflict, Refusal
from controlplane.text import bare
from provisioning.domain import grants
from provisioning.domain.text import some
from provisioning.drivers.contents import JOIN

MAX_COLLECTIONS, MAX_TYPED = 200, 60_000
# With the database's name. MongoDB takes 255 bytes, but less for a time series or a sharded collection.
MAX_NAME_BYTES = 235
HALVES = (".files", ".chunks")
# A name can contain any of these, so each splits only what is no name as it stands.
SEPARATORS = (r"[\r\n]", r"[][,;\t\N{FULLWIDTH COMMA}]")
# A list's bullet, and what the shell's `show collections` adds.
DECORATION = re.compile(r"^\s*[-*\N{BULLET}]\s+|\s\[(view|time-series)\]\s*$")


@dataclass(frozen=True)
class Choice:
    # Empty for the database's own namespace.
    database: str
    name: str
    new_name: str

    @property
    def key(self) -> str:
        """Its name in a backup's listing."""
        return f"{self.database}{JOIN}{self.name}" if self.database else self.name


def label(database: str, name: str) -> str:
    return f"{database}.{name}" if database else name


def offered(listing: Collection[str]) -> list[str]:
    """Returns the keys that can be chosen, the own database's first, and a GridFS bucket for its halves."""
    keys = _restorable(listing)
    buckets = {key.removesuffix(HALVES[0]) for key in keys if key.endswith(HALVES[0])}
    buckets = {bucket for bucket in buckets if _is_bucket(bucket, keys)}
    halves = {bucket + half for bucket in buckets for half in HALVES}
    return sorted(keys - halves | buckets, key=lambda key: (JOIN in key, key.lower()))


def read(typed: Sequence[str], listing: Collection[str], own: str) -> tuple[list[str], list[str]]:
    """Returns the keys of the named collections and buckets, and the names that the listing lacks."""
    if sum(map(len, typed)) > MAX_TYPED:
        raise _too_many()
    keys = _restorable(listing)
    named = dict(pair for entry in typed for pair in _names_in(entry, keys, own, SEPARATORS))
    if not named:
        raise Refusal("no_collections", "Name at least one collection.", field="collections")
    if len(named) > MAX_COLLECTIONS:
        raise _too_many()
    missing = [name for name, is_found in named.items() if not is_found]
    for name in missing:
        _require_possible(name)
    return [key for key, is_found in named.items() if is_found], missing


def choices(keys: Sequence[str], listing: Collection[str], own: str, suffix: str) -> list[Choice]:
    """Gives each its new name. A bucket's suffix goes before .files and .chunks, so that it stays one."""
    chosen: dict[str, Choice] = {}
    for key in keys:
        database, _, name = key.rpartition(JOIN)
        for half in HALVES if _is_bucket(key, listing) else ("",):
            if half or key not in chosen:
                chosen[key + half] = Choice(database, name + half, name + suffix + half)
    for choice in chosen.values():
        _require_usable(choice, own)
    return list(chosen.values())


def checked_suffix(typed: str | None) -> str:
    suffix = bare(typed or "")
    if not re.fullmatch(r"(\.?[\w-]+(\.[\w-]+)*)?", suffix) or len(suffix) > 64:
        cause = (
            "A suffix has up to 64 letters, digits, _ and -, such as _restored. "
            "It may also have single dots, but not at its end."
        )
        raise Refusal("invalid_suffix", cause, field="suffix")
    return suffix


def lacking(missing: Sequence[str], listing: Collection[str], holder: str) -> Refusal:
    known = [key.replace(JOIN, ".") for key in offered(listing)]
    spellings = {name.lower(): name for name in known}
    close = get_close_matches(missing[0].lower(), spellings, 1, 0.75)
    hint = f"Did you mean {spellings[close[0]]}?" if close else f"It has {some(known, 10) or 'none'}."
    cause = f"{holder} has no collection {some([f'“{name[:80]}”' for name in missing], 5)}."
    return Refusal("unknown_collection", f"{cause} {hint}", field="collections")


def taken(labels: Sequence[str], suffix: str) -> Conflict:
    cause = (
        f"{some(labels, 5)} {'exists' if len(labels) == 1 else 'exist'} already, and nothing is overwritten."
    )
    advice = "Give another suffix." if suffix else "Give a suffix, such as _restored."
    return Conflict("name_taken", f"The name{'s' * (len(labels) > 1)} {cause} {advice}", field="suffix")


def broken_buckets(chosen: Sequence[Choice], listing: Collection[str]) -> list[str]:
    """Names the GridFS buckets that do not come back as one: by a half, or with a suffix after each half."""
    new = {choice.key: choice.new_name for choice in chosen}
    buckets = {key.removesuffix(half) for key in new for half in HALVES if key.endswith(half)}
    return sorted(
        bucket.replace(JOIN, ".")
        for bucket in buckets
        if _is_bucket(bucket, listing) and not all(new.get(bucket + h, "").endswith(h) for h in HALVES)
    )


def _restorable(listing: Collection[str]) -> set[str]:
    return {key for key in listing if not key.rpartition(JOIN)[2].startswith("system.")}


def _is_bucket(key: str, listing: Collection[str]) -> bool:
    return key not in listing and all(key + half in listing for half in HALVES)


def _names_in(text: str, keys: set[str], own: str, separators: Sequence[str]) -> Iterator[tuple[str, bool]]:
    """Yields each key with True, and each name that is none with False."""
    cleaned = DECORATION.sub("", bare(text)) if len(separators) < len(SEPARATORS) else text
    if key := _key_of(text, keys, own) or _key_of(cleaned, keys, own):
        yield key, True
    elif separators:
        for piece in re.split(separators[0], cleaned):
            yield from _names_in(piece, keys, own, separators[1:])
    elif name := bare(cleaned):
        words = [_key_of(word, keys, own) for word in name.split()]
        yield from [(word, True) for word in words] if all(words) else [(name, False)]


def _key_of(typed: str, keys: set[str], own: str) -> str:
    """A dot can be part of a name, so the own database's collection of exactly that name comes first."""
    for name in (typed, *(unicodedata.normalize(form, bare(typed)) for form in ("NFC", "NFD"))):
        database, _, rest = name.partition(JOIN if JOIN in name else ".")
        # The shell calls the present database `db`.
        readings = [name, f"{database}{JOIN}{rest}", *([rest] if database in (own, "db") else [])]
        if key := next((key for key in readings if key in keys or _is_bucket(key, keys)), ""):
            return key
    return ""


def _require_possible(name: str) -> None:
    database, _, rest = name.replace(JOIN, ".").partition(".")
    if rest and (database == "system" or rest.startswith("system.") or not grants.is_customers(database)):
        cause = f"{name[:80]} is reserved by MongoDB: system.* and admin, config and local are not restored."
        raise Refusal("invalid_collection", f"{cause} Leave it out.", field="collections")
    if len(name.encode(errors="replace")) > 255:
        cause = f"“{name[:40]}…” is too long. A collection's name has at most 255 bytes."
        raise Refusal("invalid_collection", cause, field="collections")


def _require_usable(choice: Choice, own: str) -> None:
    size = len(f"{choice.database or own}.{choice.new_name}".encode(errors="replace"))
    if choice.new_name != choice.name and size > MAX_NAME_BYTES:
        cause = f"With its database and the suffix, {choice.name[:40]}… has {size} bytes"
        raise Refusal("name_too_long", f"{cause}, and {MAX_NAME_BYTES} is the most.", field="suffix")
    if ".." in choice.name or "." in (choice.name[:1], choice.name[-1:]):
        cause = f"{choice.name[:80]} has a dot at an end or two in a row, and cannot be restored by itself."
        raise Refusal("invalid_collection", cause, field="collections")
    if choice.new_name.startswith("system."):
        raise Refusal("invalid_suffix", f"{choice.new_name} is a name that MongoDB reserves.", field="suffix")


def _too_many() -> Refusal:
    cause = f"One request restores at most {MAX_COLLECTIONS} collections."
    return Refusal("too_many_collections", f"{cause} Ask for the rest afterwards.", field="collections")
