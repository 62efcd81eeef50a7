"""Parses sizes as people type them."""

import re
from collections.abc import Mapping

from controlplane.text import bare

_AMOUNT = re.compile(r"(\d{1,12}(?:\.\d{1,6})?)([a-z]*)", re.ASCII)
_THOUSANDS = re.compile(r"(?<=\d)[,_'\s](?=\d{3}(?!\d))")
MEGABYTES = dict.fromkeys(("", "m", "mb", "mib"), 1) | dict.fromkeys(("g", "gb", "gib"), 1024)


def amount(typed: str, units: Mapping[str, int]) -> int | None:
    """Parses "2 GB" into the smallest of `units`. Returns None for any other form or unit."""
    text = re.sub(r"\s+(?=[a-z])", "", _THOUSANDS.sub("", bare(typed).lower()))
    match = _AMOUNT.fullmatch(text)
    return round(float(match[1]) * units[match[2]]) if match and match[2] in units else None
