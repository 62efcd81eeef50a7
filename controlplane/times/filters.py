"""The filters that print times and durations. Every page has them, without `load`."""

from datetime import datetime

from django import template

from controlplane.times import durations, moments, reader

register = template.Library()
register.filter("duration", durations.duration)
register.filter("exact_duration", durations.exact_duration)
register.filter("measured", durations.measured)
register.filter("next_second", moments.next_second)
register.simple_tag(reader.reader_zone)


@register.filter
def moment(at: datetime | None, precision: str = "seconds") -> str:
    """Prints a time in UTC, which `reader` then turns into the reader's zone."""
    return moments.shown(at, precision) if at else ""


@register.filter
def duration_until(start: datetime, end: datetime) -> str:
    return durations.duration((end - start).total_seconds())
