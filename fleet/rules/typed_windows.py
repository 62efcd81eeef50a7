"""Days, times and time zones as people type them."""

from datetime import time

from controlplane.refusals import Refusal
from controlplane.text import bare, folded, one_line
from controlplane.times.clocks import clock_of, is_end_of_day
from controlplane.times.zones import zone_named
from fleet.rules.windows import DAYS, SHORTEST, Window


def window_from(day: str, start: str, end: str, time_zone: str) -> Window:
    day, opens = day_from(day), clock_from(start, "start")
    if is_end_of_day(start):
        day = DAYS[(DAYS.index(day) + 1) % 7]  # 24:00 is the end of the day that is named.
    window = Window(day, opens, clock_from(end, "end"), zone_from(time_zone))
    if window.length < SHORTEST:
        cause = f"A window lasts at least {SHORTEST.seconds // 60} minutes. Choose a later end."
        raise Refusal("window_too_short", cause, field="end")
    return window


def day_from(typed: str) -> str:
    text = folded(typed).rstrip(".")
    for day in DAYS:
        if len(text) >= 2 and f"{day}s".startswith(text):
            return day
    raise _refusal("day", typed, "a day of the week", "Write it like Sunday or sun.")


def clock_from(typed: str, field: str) -> time:
    clock = time(0) if is_end_of_day(typed) else clock_of(typed)
    if clock is not None and not (clock.second or clock.microsecond):
        return clock
    raise _refusal(field, typed, "a time of day", "Write it like 22:30 or 10:30 pm.")


def zone_from(typed: str) -> str:
    if zone := zone_named(typed):
        return str(zone)
    # EST is in the database, but without the summer time that whoever types it expects.
    advice = "Name a city, like Europe/Berlin or New York, or give UTC or an offset like UTC+5:30."
    raise _refusal("time_zone", typed, "a time zone that is known here", advice)


def _refusal(field: str, typed: str, what: str, advice: str) -> Refusal:
    cause = f"“{one_line(typed)[:40]}” is not {what}." if bare(typed) else f"The window needs {what}."
    return Refusal(f"invalid_{field}", f"{cause} {advice}", field=field)
