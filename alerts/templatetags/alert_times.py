from datetime import datetime, timedelta

from django import template
from django.utils import dateformat, timezone
from django.utils.html import format_html
from django.utils.timesince import timesince

register = template.Library()


@register.filter
def clock(at: datetime, hour: str = "H:i") -> str:
    """Renders a time as 21:40 UTC, with the day where the hour alone could be misread."""
    is_near = abs(at - timezone.now()) <= timedelta(hours=12)
    text = dateformat.format(at, hour if is_near else f"j M Y, {hour}")
    return format_html('<time datetime="{}">{} UTC</time>', at.isoformat(), text)


@register.filter
def duration_until(start: datetime, end: datetime) -> str:
    seconds = (end - start).total_seconds()
    return f"{seconds:.0f} seconds" if seconds < 120 else timesince(start, end)


@register.filter
def span(seconds: int) -> str:
    for unit, length in (("h", 3600), ("min", 60)):
        if seconds and seconds % length == 0:
            return f"{seconds // length} {unit}"
    return f"{seconds} s"
