from datetime import datetime, timedelta

from django import template
from django.utils import dateformat, timezone
from django.utils.html import format_html

register = template.Library()


@register.filter
def clock(at: datetime) -> str:
    """21:40 UTC, with the day where the hour alone could be misread."""
    is_near = abs(at - timezone.now()) <= timedelta(hours=12)
    text = dateformat.format(at, "H:i" if is_near else "j M Y, H:i")
    return format_html('<time datetime="{}">{} UTC</time>', at.isoformat(), text)


@register.filter
def span(seconds: int) -> str:
    for unit, length in (("h", 3600), ("min", 60)):
        if seconds and seconds % length == 0:
            return f"{seconds // length} {unit}"
    return f"{seconds} s"
