"""Which options an operator can offer to customers, and which values a customer can then give."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from controlplane.refusals import Refusal
from controlplane.text import bare
from provisioning.domain import options, versions
from provisioning.domain.text import listed
from provisioning.domain.versions import Series

PARAMETER, SLOW_THRESHOLD = "setParameter.", "operationProfiling.slowOpThresholdMs"
# Options that the plan or the membership decides, or that the data files depend on.
NOT_FOR_CUSTOMERS = ("storage.", "replication.", *options.defaults(0, True))
MAX_WORDS = 20
SWITCH = {"true": True, "on": True, "false": False, "off": False}

Value = bool | int | str


class Kind(StrEnum):
    BOOLEAN = "boolean"
    INTEGER = "integer"
    WORD = "word"


@dataclass(frozen=True)
class Bounds:
    kind: str
    minimum: int | None = None
    maximum: int | None = None
    words: Sequence[str] = ()

    def __str__(self) -> str:
        if self.kind == Kind.INTEGER:
            return f"a whole number from {self.minimum:,} to {self.maximum:,}"
        return listed(self.words, "or") if self.kind == Kind.WORD else "on or off (true or false)"

    def read(self, given: object) -> Value | None:
        """Parses a JSON or typed value. Returns None if it is outside these bounds."""
        if isinstance(given, float) and given.is_integer():
            given = int(given)
        text = bare(str(given)).lower() if isinstance(given, bool | int | str) else ""
        if self.kind == Kind.BOOLEAN:
            return SWITCH.get(text)
        if self.kind == Kind.WORD:
            return next((word for word in self.words if word.lower() == text), None)
        if not re.fullmatch(r"-?(\d{1,19}|\d{1,3}([,_ ]\d{3}){1,6})", text, re.ASCII):
            return None
        number = int(re.sub("[,_ ]", "", text))
        return number if (self.minimum or 0) <= number <= (self.maximum or 0) else None


def shown(value: Value | None) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return f"{value:,}" if isinstance(value, int) else value or "the default"


def covers(listing: Collection[str], version: str) -> bool:
    """Whether the listing names the version or its series, which also covers later patch releases."""
    return version in listing or str(Series.of(version)) in listing


def checked_name(typed: str, is_live: bool) -> str:
    name = bare(typed)
    try:
        options.checked_options({name: True})
    except Refusal as refusal:
        raise Refusal("invalid_option", str(refusal), field="name") from None
    if name.startswith(NOT_FOR_CUSTOMERS):
        cause = f"{name} affects the plan's limits or the data files, so only operators can set it."
        raise Refusal("invalid_option", cause, field="name")
    if is_live and not (name.startswith(PARAMETER) or name == SLOW_THRESHOLD):
        cause = f"Only a {PARAMETER}... option and {SLOW_THRESHOLD} can be set without a restart."
        raise Refusal("invalid_option", cause, field="is_live")
    return name


def checked_bounds(kind: str, minimum: int | None, maximum: int | None, words: Iterable[str]) -> Bounds:
    """Validates an option's bounds, and drops those that do not apply to its kind."""
    if (kind := bare(kind).lower()) not in list(Kind):
        raise Refusal("invalid_bounds", f"The kind is {listed(list(Kind), 'or')}.", field="kind")
    if kind == Kind.INTEGER:
        if minimum is None or maximum is None or minimum > maximum:
            cause = "A number needs a minimum, and a maximum that is not below it."
            raise Refusal("invalid_bounds", cause, field="minimum" if minimum is None else "maximum")
        return Bounds(kind, minimum, maximum)
    if kind == Kind.WORD:
        words = list({word.lower(): word for word in map(bare, words) if word}.values())
        if not (0 < len(words) <= MAX_WORDS and all(re.fullmatch(r"[\w%.+-]{1,40}", w, re.A) for w in words)):
            cause = f"Give 1 to {MAX_WORDS} words, each of up to 40 letters, digits and % . + - _."
            raise Refusal("invalid_bounds", cause, field="words")
        return Bounds(kind, words=words)
    return Bounds(kind)


def checked_versions(typed: Iterable[str], catalogue: Collection[str], earlier: Collection[str]) -> list[str]:
    """Validates and sorts releases and series. Those in `earlier` pass even if no longer in the catalogue."""
    found = set()
    for text in typed:
        version = versions.tidy(text) or ""
        if not (version in earlier or any(covers([version], known) for known in catalogue)):
            cause = (
                f"{text[:40]!r} is neither a release nor a series of the catalogue: {listed([*catalogue])}."
            )
            raise Refusal("unknown_version", cause, field="versions")
        found.add(version)
    return sorted(found, key=versions.sort_key)
