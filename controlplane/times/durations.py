"""Parses and formats lengths of time."""

import math
import re
from dataclasses import dataclass
from fractions import Fraction
from unicodedata import normalize

from controlplane.refusals import Refusal
from controlplane.text import folded, one_line

DAY = 86400
SECONDS_IN = {
    "milliseconds": Fraction(1, 1000),
    "seconds": Fraction(1),
    "minutes": Fraction(60),
    "hours": Fraction(3600),
    "days": Fraction(DAY),
    "weeks": Fraction(7 * DAY),
    "months": Fraction(30 * DAY),
    "years": Fraction(365 * DAY),
}
FORMS = "15 minutes, 1h 30m, 7 days or 06:30 (hours and minutes)"
_SHORT = {
    "milliseconds": "ms msec msecs millis",
    "seconds": "s sec secs",
    "minutes": "m min mins",
    "hours": "h hr hrs",
    "days": "d",
    "weeks": "w wk wks",
    "months": "mo mos",
    "years": "y yr yrs",
}
_UNIT_OF = {name: unit for unit, short in _SHORT.items() for name in (unit, unit[:-1], *short.split())}
_GROUPED = r"[1-9]\d{0,2}(?:[,_' ]\d{3}){1,3}(?!\d)"
_NUMBER = rf"(?:{_GROUPED}(?:\.\d{{1,9}})?|\d{{1,12}}(?:\.\d{{1,9}})?|\.\d{{1,9}})"
_TERM = re.compile(rf"({_NUMBER}|an? ) ?([a-z]+)\.?(?:,? and |, ?| )?", re.ASCII)
_CLOCK = re.compile(r"(\d{1,4}):([0-5]\d)(?::([0-5]\d))?", re.ASCII)
_ISO = re.compile(r"p(?=.)((?:[\d.]+[ymwd])*)(?:t((?:[\d.]+[hms])+))?", re.ASCII)
_LONE_M = re.compile(r"(?:\D*[^\w.])?([\d.]{1,12}) ?M(?![A-Za-z])\D*")
# The words that pages put around a length of time.
_FILLER = re.compile(r"^(?:in|for|after|every|about) |^~ ?| from now$|[.,;]$")


@dataclass(frozen=True)
class Quantity:
    """How a field counts time: in which unit, and what becomes of a part of one."""

    unit: str
    whole: bool = True
    rounds_up: bool = False

    def read(self, typed: str) -> float:
        number = read_duration(typed, self.unit)
        if not self.whole:
            return float(number)
        if number.denominator != 1 and not self.rounds_up:
            cause = f"This is counted in whole {self.unit}, so it cannot be {self.words(number)}."
            raise Refusal("invalid_duration", cause)
        return math.ceil(number)

    def words(self, number: float | Fraction) -> str:
        return exact_duration(number * SECONDS_IN[self.unit]) if number else f"0 {self.unit}"


def read_duration(typed: str, unit: str) -> Fraction:
    """Parses a length of time into a number of `unit`, which is also the unit of a number alone."""
    require_clear_unit(typed)
    text = _FILLER.sub("", folded(typed))
    if re.fullmatch(_NUMBER, text, re.ASCII):
        return _number(text)
    if clock := _CLOCK.fullmatch(text):
        terms = dict(zip(("hours", "minutes", "seconds"), map(Fraction, clock.groups("0")), strict=True))
    elif not (terms := terms_of(text)):
        quoted = one_line(typed)[:40].encode(errors="replace").decode()
        raise Refusal("invalid_duration", f"“{quoted}” is not a length of time. Write it like {FORMS}.")
    return sum(number * SECONDS_IN[name] for name, number in terms.items()) / SECONDS_IN[unit]


def require_clear_unit(typed: str, code: str = "invalid_duration", field: str | None = None) -> None:
    """Refuses "6M", which is months to some and minutes to others. "1H 30M" and "PT6M" are clear."""
    if found := _LONE_M.fullmatch(one_line(normalize("NFKC", typed))):
        cause = f"“{found[1]}M” could be minutes or months. Write {found[1]} minutes or {found[1]} months."
        raise Refusal(code, cause, field=field)


def terms_of(text: str) -> dict[str, Fraction]:
    """Returns the number of each unit in folded text like "1 day, 2h" or "pt15m". Empty for other text."""
    if iso := _ISO.fullmatch(text):
        text = iso[1].replace("m", "mo") + (iso[2] or "")
    terms: dict[str, Fraction] = {}
    position = 0
    while position < len(text):
        term = _TERM.match(text, position)
        if not term or not (unit := _UNIT_OF.get(term[2])) or unit in terms:
            return {}
        terms[unit], position = _number(term[1]), term.end()
    return terms


def _number(text: str) -> Fraction:
    if text.startswith("a"):
        return Fraction(1)
    return Fraction(re.sub(r"[,_' ]", "", text))


def exact_duration(seconds: float | Fraction) -> str:
    """Formats a length of time to the millisecond: 5400 is "1 hour and 30 minutes"."""
    parts, left = [], Fraction(round(seconds * 1000), 1000)
    for unit in ("days", "hours", "minutes", "seconds", "milliseconds"):
        number, left = divmod(left, SECONDS_IN[unit])
        if number:
            parts.append(f"{number:,} {unit[:-1] if number == 1 else unit}")
    *first, last = parts or ["0 seconds"]
    return f"{', '.join(first)} and {last}" if first else last


def duration(seconds: float) -> str:
    """Formats a length of time roughly, in one unit."""
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 2 * DAY else f"{seconds / DAY:.0f} days"


def measured(seconds: float) -> str:
    """Formats a measurement, in which parts of a second count."""
    if round(seconds, 3) < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 120 else duration(seconds)
