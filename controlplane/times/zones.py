"""Parses time zones as people type them."""

import re
from datetime import timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from controlplane.text import folded

_OFFSET = re.compile(r"(?:utc|gmt)?([+-])(\d{1,2})(?::?([0-5]\d))?", re.ASCII)
_REGIONS = ("Africa", "America", "Antarctica", "Asia", "Atlantic", "Australia", "Europe", "Indian", "Pacific")


def zone_named(typed: str) -> tzinfo | None:
    """Parses UTC, +5:30, Asia/Kolkata or Kolkata into a zone whose `str` names it. None if it is unknown."""
    text = folded(typed)
    if offset := _OFFSET.fullmatch(text.replace(" ", "")):
        size = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0)) * (-1 if offset[1] == "-" else 1)
        return timezone(size) if timedelta(hours=-12) <= size <= timedelta(hours=14) else None
    name = _zones_by_spelling().get(text.replace(" / ", "/").replace(" ", "_"))
    return ZoneInfo(name) if name else None


@cache
def zone_names() -> list[str]:
    return ["UTC", *sorted(name for name in available_timezones() if name.partition("/")[0] in _REGIONS)]


@cache
def _zones_by_spelling() -> dict[str, str]:
    cities = {name.rpartition("/")[2].lower(): name for name in zone_names()}
    whole = {name.lower(): name for name in available_timezones() if "/" in name}
    return cities | whole | dict.fromkeys(["gmt", "z", "etc/utc"], "UTC")
