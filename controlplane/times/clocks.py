"""Parses times of day."""

import re
from datetime import time

from controlplane.text import folded

_CLOCK = re.compile(
    r"(\d{1,2})(?:[:.h]?(\d\d)(?::?(\d\d)(?:[.,](\d+))?)?)?h?(?:([ap])\.?m?\.?)?",
    re.ASCII,
)
_NAMED = {"midnight": "0:00", "noon": "12:00"}


def clock_of(typed: str) -> time | None:
    """Parses 22:30, 2230, 10:30 pm or noon. Returns None for what is no time of day."""
    text = folded(typed).replace(" ", "")
    if not (match := _CLOCK.fullmatch(_NAMED.get(text, text))):
        return None
    hour, minute, second = (int(digits or 0) for digits in match.group(1, 2, 3))
    half = match[5]
    if minute > 59 or second > 59 or not (1 <= hour <= 12 if half else hour < 24):
        return None
    microsecond = int((match[4] or "")[:6].ljust(6, "0"))
    return time(hour % 12 + 12 * (half == "p") if half else hour, minute, second, microsecond)


def is_end_of_day(typed: str) -> bool:
    return folded(typed) in ("24", "2400", "24:00")
