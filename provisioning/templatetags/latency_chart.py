"""Lays out the chart of write latency over a roll. Places are percentages, so that it fits any width."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from math import ceil, floor, log10
from typing import Any

from django import template

from provisioning.models import TimelineEntry
from provisioning.rolling.rules.latency import Buckets, worst

register = template.Library()

# Two numbers that are closer than this overlap on a phone.
LABEL_PERCENT = 6


@dataclass(frozen=True)
class Mark:
    number: int
    title: str
    seconds: float
    x: float
    width: float
    worst_ms: float | None
    has_label: bool


@register.inclusion_tag("provisioning/operations/latency.html")
def latency_chart(latency: dict[str, Any] | None, steps: Sequence[TimelineEntry]) -> dict[str, Any]:
    if not latency or (peak := worst(latency["worst_ms"])) is None:
        return {}
    values, top = latency["worst_ms"], _round_up(peak)
    seconds = len(values) * latency["bucket_seconds"]
    return {
        "path": _path(values, top),
        "buckets": len(values),
        "bucket_seconds": latency["bucket_seconds"],
        "peak": peak,
        "top": top,
        "seconds": seconds,
        "middle": seconds / 2,
        "marks": _marks(latency, seconds, steps),
    }


def _round_up(milliseconds: float) -> int:
    unit = 10 ** floor(log10(max(milliseconds, 10)))
    return next(unit * factor for factor in (1, 2, 4, 6, 8, 10) if unit * factor >= milliseconds)


def _path(values: Buckets, top: float) -> str:
    """Outlines the area under each unbroken run of buckets. A bucket is 1 wide, and the chart 100 high."""
    outlines = []
    for is_known, run in groupby(enumerate(values), lambda bucket: bucket[1] is not None):
        if is_known:
            buckets = list(run)
            stairs = "".join(f"V{100 - 100 * (value or 0) / top:.1f}h1" for _, value in buckets)
            outlines.append(f"M{buckets[0][0]} 100{stairs}V100")
    return "".join(outlines)


def _marks(latency: dict[str, Any], seconds: float, steps: Sequence[TimelineEntry]) -> list[Mark]:
    marks: list[Mark] = []
    size = latency["bucket_seconds"]
    for step in steps:
        began = step.started_at.timestamp() - latency["began_at"]
        began, ended = max(began, 0.0), min(began + step.seconds, seconds)
        if ended >= began:
            during = latency["worst_ms"][floor(began / size) : ceil(ended / size)]
            x, width = round(100 * began / seconds, 2), round(100 * (ended - began) / seconds, 2)
            marks.append(Mark(len(marks) + 1, step.title, began, x, width, worst(during), False))
    # Where numbers would overlap, that of the longer step is shown.
    labelled: list[Mark] = []
    for mark in sorted(marks, key=lambda mark: -mark.width):
        if all(abs(mark.x - other.x) >= LABEL_PERCENT for other in labelled):
            labelled.append(mark)
    return [replace(mark, has_label=mark in labelled) for mark in marks]
