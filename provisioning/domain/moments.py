"""Parses and formats dates and times, as people type or paste them."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

from controlplane.refusals import Refusal
from controlplane.text import bare, one_line
from provisioning.domain.time_zones import zone_named

_FORM = re.compile(
    r"(?P<date>\d{4}[-/]\d\d?[-/]\d\d?|\d{8})"
    r"(?:(?:T|,? (?:AT )?)(?P<clock>\d\d?(?::\d\d){1,2}(?:[.,]\d+)?|\d{6}(?:\.\d+)?|\d{4}|\d\d?)"
    r"(?: ?(?P<half>[AP])\.?M\b\.?)?(?P<zone>[^\d:].*)?)?",
    re.ASCII,
)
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


def parse_moment(typed: str) -> datetime:
    """Parses a time and returns it in UTC. A time without a zone is read as UTC."""
    return read_moment(typed, "UTC").astimezone(UTC)


def read_moment(typed: str, time_zone: str = "") -> datetime:
    """Parses a time in the zone that it names, or else in `time_zone`. Refuses an ambiguous time."""
    text = bare(re.sub(r"^(?:ISODate|new Date)\((.*)\)$", r"\1", bare(one_line(typed)))).rstrip(".,;")
    default = _default_zone(time_zone)
    if form := _FORM.fullmatch(text.upper()):
        with suppress(ValueError, OverflowError):
            moment = _with_zone(_wall_time(form), (form["zone"] or "").strip(" ()[]"), default)
            moment.astimezone(UTC)  # Raises OverflowError outside the years 1 to 9999.
            return moment
    raise _refusal("Write the time like 2026-03-01 14:05:09, or 2026-03-01T15:05:09+01:00.")


def _default_zone(typed: str) -> tzinfo | None:
    zone = zone_named(_PLACE_OF.get(bare(typed).upper(), typed))
    if bare(typed) and not zone:
        raise _refusal(
            f"{one_line(typed)!r} is no time zone that is known here. Give {_ZONE_EXAMPLES}.", "time_zone"
        )
    return zone


def _wall_time(form: re.Match[str]) -> datetime:
    date, clock = (
        re.sub(r"(?<![\d.,])(\d)(?![\d])", r"0\1", form[part] or "0") for part in ("date", "clock")
    )
    wall = datetime.fromisoformat(f"{date.replace('/', '-')}T{clock}")
    if not form["half"]:
        return wall
    if not 1 <= wall.hour <= 12:
        raise ValueError
    return wall.replace(hour=wall.hour % 12 + 12 * (form["half"] == "P"))


def _with_zone(wall: datetime, named: str, default: tzinfo | None) -> datetime:
    if not named:
        if not default:
            raise _refusal(f"Say which time zone {wall} is in: add Z for UTC, {_ZONE_EXAMPLES}.")
        return _unique_instant(wall, default)
    # What follows only repeats it, as in "-0500 EST" or "-05:00[America/New_York]".
    named = re.sub(r"(?<=\d) [A-Z]{2,5}$| ?[(\[].*", "", named)
    if zone := zone_named(named):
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


def shown(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S} UTC"


def shown_with_zone(moment: datetime) -> str:
    """Formats a time in its own zone, followed by UTC if that differs."""
    if not moment.utcoffset():
        return shown(moment)
    return f"{moment:%Y-%m-%d %H:%M:%S} {moment.tzname()} ({shown(moment.astimezone(UTC))})"


def next_second(moment: datetime) -> datetime:
    """Rounds a period's start up for display, so that the second shown lies inside the period."""
    return moment + timedelta(microseconds=999_999)
