"""Parses and formats dates and times, as people type or paste them.

dateparser and dateutil's parser are not used, since they guess at 03/04/2026 and in a repeated hour.
"""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from zoneinfo import ZoneInfo

from dateutil.relativedelta import relativedelta

from controlplane.refusals import Refusal
from controlplane.text import bare, folded, one_line
from controlplane.times.clocks import clock_of
from controlplane.times.durations import SECONDS_IN, require_clear_unit, terms_of
from controlplane.times.zones import zone_named

FORMS = "2026-03-01 14:05:09, 2026-03-01T15:05:09+01:00, 06:30 or 15 minutes ago"
_MONTHS = "january february march april may june july august september october november december"
_MONTH_OF = {name[:n]: number for number, name in enumerate(_MONTHS.split(), 1) for n in (3, 4, 9)}
_MONTH = f"(?:{'|'.join(_MONTH_OF)})"
_FORM = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? (?=.*\d{4}))?"
    r"(?P<date>\d{4}[-/]\d\d?[-/]\d\d?|\d{8}|today|yesterday"
    rf"|(?:\d\d? {_MONTH}|{_MONTH}\.? \d\d?),? \d{{4}})?"
    r"(?:(?(date)(?:t|,? (?:at )?))"
    r"(?P<clock>(?:\d\d?(?::\d\d){1,2}(?:[.,]\d+)?|\d{6}(?:\.\d+)?|\d{4}|\d\d?)(?: ?[ap]\.?m\b\.?)?"
    r"|noon|midnight)(?P<zone>[^\d:].*)?)?",
    re.ASCII,
)
_YEAR_LAST = re.compile(r"\d\d?[-/.]\d\d?[-/.]\d\d")
# A place where each abbreviation is used. Those in common use for several zones, as IST is, are left out.
_PLACES = {
    "America/New_York": "ET EST EDT",
    "America/Chicago": "CT CDT",
    "America/Denver": "MT MST MDT",
    "America/Los_Angeles": "PT PST PDT",
    "Europe/Lisbon": "WET WEST",
    "Europe/London": "BST",
    "Europe/Berlin": "CET CEST",
    "Europe/Athens": "EET EEST",
    "Europe/Moscow": "MSK",
    "Asia/Hong_Kong": "HKT",
    "Asia/Seoul": "KST",
    "Asia/Tokyo": "JST",
    "Australia/Sydney": "AEST AEDT",
    "Pacific/Auckland": "NZST NZDT",
}
_PLACE_OF = {short: place for place, names in _PLACES.items() for short in names.split()}
_ZONE_EXAMPLES = "an offset like +05:30, or a name like America/New_York"


def read_moment(typed: str, time_zone: str = "UTC", now: datetime | None = None) -> datetime:
    """Parses a time in the zone that it names, or else in `time_zone`. Refuses an ambiguous time.

    Every field for a time asks about the past, so "15 minutes" is that long ago, and "06:30" is the last one.
    """
    require_clear_unit(typed, "invalid_time", "at")
    text = _unwrapped(typed)
    default, now = _default_zone(time_zone), (now or datetime.now(UTC)).replace(microsecond=0)
    with suppress(ValueError, OverflowError):
        if moment := _relative(text, now, default) or _absolute(text, now, default):
            moment.astimezone(UTC)  # Raises OverflowError outside the years 1 to 9999.
            return moment
    if _YEAR_LAST.match(text):
        raise _refusal("The day and the month could be swapped. Write the time like 2026-03-01 14:05:09.")
    raise _refusal(f"Write the time like {FORMS}.")


def is_relative(typed: str) -> bool:
    """Returns whether a time that can be read depends on when it is read."""
    form = _FORM.fullmatch(_unwrapped(typed))
    return not form or form["date"] in (None, "today", "yesterday")


def _unwrapped(typed: str) -> str:
    return folded(re.sub(r"^(?:ISODate|new Date)\((.*)\)$", r"\1", bare(one_line(typed)))).rstrip(".,;")


def _relative(text: str, now: datetime, zone: tzinfo | None) -> datetime | None:
    length = re.sub(r"^in |^-| ago$| from now$", "", text)
    if not (terms := terms_of(length)) and text != "now":
        return None
    # Pages count months and years by the calendar.
    months = 12 * terms.pop("years", 0) + terms.pop("months", 0)
    seconds = months % 1 * SECONDS_IN["months"] + sum(n * SECONDS_IN[unit] for unit, n in terms.items())
    span = relativedelta(months=int(months)) + timedelta(seconds=float(seconds))
    is_ahead = text.startswith("in ") or text.endswith(" from now")
    return (now.astimezone(UTC) + (span if is_ahead else -span)).astimezone(zone or UTC)


def _absolute(text: str, now: datetime, default: tzinfo | None) -> datetime | None:
    if not (form := _FORM.fullmatch(text)) or (clock := clock_of(form["clock"] or "0")) is None:
        return None
    # What follows a zone only repeats it, as in "-0500 EST" or "-05:00[America/New_York]".
    named = re.sub(r"(?<=\d) [A-Z]{2,5}$| ?[(\[].*", "", (form["zone"] or "").upper().strip(" ()[]"))
    if form["date"] not in (None, "today", "yesterday"):
        day = _date(form["date"])
    elif form["clock"] and (form["date"] or not form["clock"].isdigit()):
        day = _recent_day(form["date"], clock, now.astimezone(_likely_zone(named, default, now)))
    else:
        return None  # "15" could be an hour or minutes ago, and "yesterday" is 24 hours long.
    return _with_zone(datetime.combine(day, clock), named, default)


def _date(text: str) -> date:
    numbers = [int(digits) for digits in re.findall(r"\d+", text)]
    if month := re.search(r"[a-z]+", text):
        return date(numbers[1], _MONTH_OF[month[0]], numbers[0])
    return date.fromisoformat(text) if text.isdigit() else date(*numbers)


def _recent_day(word: str | None, clock: time, now: datetime) -> date:
    is_yesterday = word == "yesterday" if word else clock > now.time()
    return now.date() - timedelta(days=is_yesterday)


def _likely_zone(named: str, default: tzinfo | None, now: datetime) -> tzinfo:
    """Returns the zone whose date is meant by "today". `_with_zone` refuses one that is unclear."""
    if default and now.astimezone(default).tzname() == named:
        return default
    if named in _PLACE_OF:
        return ZoneInfo(_PLACE_OF[named])
    return zone_named(named) or default or UTC


def _default_zone(typed: str) -> tzinfo | None:
    zone = zone_named(_PLACE_OF.get(bare(typed).upper(), typed))
    if bare(typed) and not zone:
        raise _refusal(
            f"{one_line(typed)!r} is no time zone that is known here. Give {_ZONE_EXAMPLES}.", "time_zone"
        )
    return zone


def _with_zone(wall: datetime, named: str, default: tzinfo | None) -> datetime:
    if not named:
        if not default:
            raise _refusal(f"Say which time zone {wall} is in: add Z for UTC, {_ZONE_EXAMPLES}.")
        return _unique_instant(wall, default)
    # WEST is Lisbon's summer time, and not Australia/West.
    if named not in _PLACE_OF and (zone := zone_named(named)):
        return _unique_instant(wall, zone)
    return _with_abbreviated_zone(wall, named, default)


def _with_abbreviated_zone(wall: datetime, short: str, default: tzinfo | None) -> datetime:
    place = ZoneInfo(_PLACE_OF[short]) if short in _PLACE_OF else None
    for zone in filter(None, (default, place)):
        if same := [moment for moment in _instants(wall, zone) if moment.tzname() == short]:
            return same[0]
    if not place:
        raise _refusal(f"{short!r} does not name one time zone. Give {_ZONE_EXAMPLES}.")
    moment = _unique_instant(wall, place)
    if len(short) > 2:
        raise _refusal(
            f"On that day {place} is on {moment.tzname()}, not {short}, so this could be an hour off. "
            f"Write {moment.tzname()}, or give an offset like {_offset(moment)}."
        )
    return moment


def _instants(wall: datetime, zone: tzinfo) -> list[datetime]:
    """Returns the instants that a wall time can mean: none in a skipped hour, two in a repeated one."""
    first, second = (wall.replace(tzinfo=zone, fold=fold) for fold in (0, 1))
    if first.astimezone(UTC).astimezone(zone).replace(tzinfo=None) != wall:
        return []
    return [first] if first.utcoffset() == second.utcoffset() else [first, second]


def _unique_instant(wall: datetime, zone: tzinfo) -> datetime:
    match _instants(wall, zone):
        case [moment]:
            return moment
        case [first, second]:
            raise _refusal(
                f"{wall} came twice in {zone}, where the clocks went back. "
                f"Write {wall} {_offset(first)} for the first time, or {_offset(second)} for the second."
            )
    raise _refusal(f"There was no {wall} in {zone}, where the clocks went forward. Choose another time.")


def _offset(moment: datetime) -> str:
    return f"{moment:%z}"[:3] + ":" + f"{moment:%z}"[3:5]


def _refusal(cause: str, field: str = "at") -> Refusal:
    return Refusal("invalid_time", cause, field=field)


def shown(moment: datetime, precision: str = "seconds") -> str:
    """Formats a time in UTC. Pages show this form, and only this one, in the reader's zone."""
    return shown_in(moment, UTC, precision)


def shown_in(moment: datetime, zone: tzinfo, precision: str = "seconds") -> str:
    """Formats a time in a zone, named so that it is read back as the same instant in any other zone."""
    local = moment.astimezone(zone)
    return f"{local.replace(tzinfo=None).isoformat(' ', precision)} {_zone_name(local)}"


def _zone_name(local: datetime) -> str:
    if not local.utcoffset():
        return "UTC"
    # Manila's PST is not the one that is read, and IST is three zones.
    if (short := local.tzname() or "") in _PLACE_OF:
        there = local.astimezone(ZoneInfo(_PLACE_OF[short]))
        if (there.tzname(), there.utcoffset()) == (short, local.utcoffset()):
            return short
    return f"UTC{_offset(local)}"


def shown_with_zone(moment: datetime) -> str:
    """Formats a time in its own zone, followed by UTC if that differs."""
    if not moment.utcoffset():
        return shown(moment)
    return f"{moment:%Y-%m-%d %H:%M:%S} {moment.tzname()} ({shown(moment)})"


def next_second(moment: datetime) -> datetime:
    """Rounds a period's start up for display, so that the second shown lies inside the period."""
    return moment + timedelta(microseconds=999_999)
