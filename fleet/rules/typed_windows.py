"""Days, times and time zones as people type them."""

import re
import unicodedata
from datetime import time

from controlplane.refusals import Refusal
from controlplane.text import bare, one_line
from fleet.rules.windows import DAYS, SHORTEST, Window
from provisioning.domain import time_zones

_CLOCK = re.compile(r"(\d{1,2})(?:[:.h]?(\d\d))?(?::00)?h?(?:([ap])\.?m?\.?)?", re.ASCII)
_NAMED_TIMES = {"midnight": "0:00", "noon": "12:00", "24:00": "0:00", "2400": "0:00", "24": "0:00"}


def window_from(day: str, start: str, end: str, time_zone: str) -> Window:
    day, opens = day_from(day), clock_from(start, "start")
    if _plain(start).startswith("24") and opens == time(0):
        day = DAYS[(DAYS.index(day) + 1) % 7]  # 24:00 is the end of the day that is named.
    window = Window(day, opens, clock_from(end, "end"), zone_from(time_zone))
    if window.length < SHORTEST:
        cause = f"A window lasts at least {SHORTEST.seconds // 60} minutes. Let it end later."
        raise Refusal("window_too_short", cause, field="end")
    return window


def day_from(typed: str) -> str:
    text = _plain(typed).rstrip(".")
    for day in DAYS:
        if len(text) >= 2 and f"{day}s".startswith(text):
            return day
    raise _refusal("day", typed, "a day of the week", "Write it like Sunday or sun.")


def clock_from(typed: str, field: str) -> time:
    text = _plain(typed).replace(" ", "")
    if match := _CLOCK.fullmatch(_NAMED_TIMES.get(text, text)):
        hour, minute, half = int(match[1]), int(match[2] or 0), match[3]
        if minute < 60 and (1 <= hour <= 12 if half else hour < 24):
            return time(hour % 12 + 12 * (half == "p") if half else hour, minute)
    raise _refusal(field, typed, "a time of day", "Write it like 22:30 or 10:30 pm.")


def zone_from(typed: str) -> str:
    if zone := time_zones.zone_named(typed):
        return str(zone)
    # EST is in the database, but without the summer time that whoever types it expects.
    advice = "Name a city, like Europe/Berlin or New York, or give UTC or an offset like UTC+5:30."
    raise _refusal("time_zone", typed, "a time zone that is known here", advice)


def _plain(typed: str) -> str:
    letters = unicodedata.normalize("NFKD", bare(one_line(typed)))
    return "".join(letter for letter in letters if not unicodedata.combining(letter)).lower()


def _refusal(field: str, typed: str, what: str, advice: str) -> Refusal:
    cause = f"“{one_line(typed)[:40]}” is not {what}." if bare(typed) else f"The window needs {what}."
    return Refusal(f"invalid_{field}", f"{cause} {advice}", field=field)
