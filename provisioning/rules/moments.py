"""A moment, as people type or paste it."""

import re
from datetime import UTC, datetime

from controlplane.refusals import Refusal
from controlplane.text import bare, one_line


def parse_moment(typed: str) -> datetime:
    """ISO 8601, which is UTC unless it says otherwise; also as the pages and MongoDB's shell show one."""
    text = bare(re.sub(r"^ISODate\((.*)\)$", r"\1", bare(one_line(typed)))).upper()
    text = re.sub(r" ?(?:UTC|GMT)$", "Z", re.sub(r" (?:UTC|GMT)? ?(?=[+-]\d\d:?\d\d$)", "", text))
    try:
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        cause = "Write the time like 2026-03-01 14:05:09, which is UTC, or 2026-03-01T15:05:09+01:00."
        raise Refusal("invalid_time", cause, field="at") from None


def shown(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S} UTC"
