"""Estimates how much of an operation is done, and how long the rest will take.

The evidence, best first: how fast the present step gets through its data, how long the same step took for
another member, and the outline: the steps that are expected, from a forecast or an earlier operation.
Without an outline there are only the plan's tasks to count.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import mean, median

from msgspec import Struct, structs

# Only success fills the bar.
MOST = 0.99
# A step that is not measured gets this far by the clock alone.
MOST_BY_CLOCK = 0.9
# A task may have further steps, so one measured step fills only this much of what is left of it.
MOST_OF_A_TASK = 0.8
# A rate counts once it has been watched for this long.
RATE_SECONDS = 2
# A step is overdue at this many times its expected time, plus the grace.
OVERDUE_FACTOR, OVERDUE_GRACE_SECONDS = 3, 20


class Expected(Struct, frozen=True, array_like=True):
    """A step of an outline. One for a certain member is never skipped."""

    name: str
    seconds: float
    member: str = ""


@dataclass(frozen=True)
class Entry:
    """An entry of the timeline."""

    id: int
    name: str
    member: str
    started_at: float
    finished_at: float | None


class Gauge(Struct, frozen=True):
    """How far an entry has got through its data, and its first reading."""

    share: float
    seconds_left: float | None
    first_share: float
    first_at: float


@dataclass(frozen=True)
class Position:
    """The present task's place in the plan."""

    # The shares of the plan before the task, and up to its end.
    start: float
    end: float
    # With the present one. None if any of them takes as long as the data needs.
    short_tasks_left: int | None


class Estimate(Struct, frozen=True, omit_defaults=True):
    fraction: float = 0
    seconds_left: float | None = None
    # The time leaves out steps of unknown length.
    is_minimum: bool = False
    at: float = 0
    # None until it has been looked for.
    outline: list[Expected] | None = None
    # By running entry.
    gauges: dict[int, Gauge] = {}
    # The entries that waited for a person, whose length tells nothing.
    held: list[int] = []


@dataclass(frozen=True)
class _Span:
    """A step of the timeline, with the time that it added to the operation."""

    name: str
    member: str
    seconds: float
    ids: tuple[int, ...]
    is_running: bool


def gauged(earlier: Gauge | None, share: float, now: float) -> Gauge:
    """Returns a gauge at a new reading, with the time left at the mean rate since the first."""
    share = min(max(share, 0), 1)
    if not earlier or share < earlier.first_share:
        return Gauge(share, None, share, now)
    gained, seconds = share - earlier.first_share, now - earlier.first_at
    # At 100% the work goes on with something that is not counted.
    has_rate = gained > 0 and seconds >= RATE_SECONDS and share < 1
    left = (1 - share) * seconds / gained if has_rate else None
    return Gauge(share, left, earlier.first_share, earlier.first_at)


def outline_of(entries: Sequence[Entry], held: Collection[int] = ()) -> list[Expected]:
    """Turns a finished operation's timeline into an outline for the next. A binary is installed only once."""
    spans = (span for span in _spans(entries, 0) if span.name != "install")
    return [Expected(span.name, span.seconds) for span in spans if set(span.ids).isdisjoint(held)]


def calibrated(forecast: Sequence[Expected], earlier: Sequence[Expected]) -> list[Expected]:
    """Scales a forecast, so that each kind of step takes as long on average as it did in `earlier`."""
    factors = {}
    for name in {step.name for step in forecast} & {step.name for step in earlier}:
        guess, real = (mean(s.seconds for s in steps if s.name == name) for steps in (forecast, earlier))
        factors[name] = real / guess if guess else 1
    return [structs.replace(step, seconds=step.seconds * factors.get(step.name, 1)) for step in forecast]


def renewed(
    last: Estimate, entries: Sequence[Entry], gauges: dict[int, Gauge], position: Position, now: float
) -> Estimate:
    """Returns the estimate that follows `last`. Its fraction is never lower, and never 1."""
    gauges = {e.id: gauges[e.id] for e in entries if e.finished_at is None and e.id in gauges}
    spans = _spans(entries, now)
    if last.outline:
        fraction, left, is_minimum = _by_outline(last, spans, gauges)
    else:
        fraction, left, is_minimum = _by_tasks(last, spans, gauges, position)
    # Nothing tells how long a wait between two steps lasts, such as that for an index build.
    waits = (entry for entry in entries if entry.name == "wait" and entry.finished_at is None)
    is_minimum |= any(now - entry.started_at > RATE_SECONDS for entry in waits)
    fraction = min(max(fraction, last.fraction), MOST)
    return Estimate(fraction, left, is_minimum, now, last.outline, gauges, last.held)


def _spans(entries: Sequence[Entry], now: float) -> list[_Span]:
    """Counts each second once, though steps can overlap. A step that is tried again stays one step."""
    spans: list[_Span] = []
    clock = entries[0].started_at if entries else 0
    for entry in entries:
        seconds = max(0, (now if entry.finished_at is None else entry.finished_at) - clock)
        clock += seconds
        if entry.name == "wait":
            continue
        ids: tuple[int, ...] = (entry.id,)
        if spans and (spans[-1].name, spans[-1].member) == (entry.name, entry.member):
            earlier = spans.pop()
            seconds, ids = seconds + earlier.seconds, earlier.ids + ids
        spans.append(_Span(entry.name, entry.member, seconds, ids, entry.finished_at is None))
    return spans


def _matched(outline: Sequence[Expected], spans: Sequence[_Span]) -> dict[int, _Span]:
    """Returns the spans by their place in the outline, without those that it does not have."""
    found: dict[int, _Span] = {}
    for span in spans:
        alike = (n for n, s in enumerate(outline) if s.name == span.name and s.member in ("", span.member))
        if (place := next((n for n in alike if n not in found), None)) is not None:
            found[place] = span
    return found


def _by_outline(
    last: Estimate, spans: Sequence[_Span], gauges: dict[int, Gauge]
) -> tuple[float, float | None, bool]:
    outline = last.outline or []
    found = _matched(outline, spans)
    timed = {n: span for n, span in found.items() if set(span.ids).isdisjoint(last.held)}
    done, ahead = 0.0, 0.0
    for place, step in enumerate(outline):
        span = found.get(place)
        if span and span.is_running:
            done += step.seconds * _share(span, gauges, _paced(step, outline, timed))
        elif span or (not step.member and place < max(found, default=0)):
            done += step.seconds
        else:
            ahead += _paced(step, outline, timed)
    expected = {span: _paced(outline[place], outline, timed) for place, span in found.items()}
    running = [_left(span, gauges, expected.get(span, 0)) for span in spans if span.is_running]
    known = [seconds for seconds in running if seconds is not None]
    left = ahead + max(known, default=0) if len(known) == len(running) else None
    is_unforeseen = any(
        span.is_running and span not in expected and span.seconds > RATE_SECONDS for span in spans
    )
    return done / (sum(step.seconds for step in outline) or 1), left, is_unforeseen


def _paced(step: Expected, outline: Sequence[Expected], timed: dict[int, _Span]) -> float:
    """Returns a step's expected time, at the pace of the members that have had the same step."""
    same = [n for n, span in timed.items() if span.name == step.name and not span.is_running]
    planned = sum(outline[n].seconds for n in same)
    if not (step.member and planned):
        return step.seconds
    return step.seconds * sum(timed[n].seconds for n in same) / planned


def _share(span: _Span, gauges: dict[int, Gauge], expected: float) -> float:
    if gauge := gauges.get(span.ids[-1]):
        return gauge.share
    return min(span.seconds / expected, MOST_BY_CLOCK) if expected else 0


def _left(span: _Span, gauges: dict[int, Gauge], expected: float) -> float | None:
    """Returns a running step's time left, or None if it is overdue and not measured."""
    if (gauge := gauges.get(span.ids[-1])) and gauge.seconds_left is not None:
        return gauge.seconds_left
    if span.seconds > OVERDUE_FACTOR * expected + OVERDUE_GRACE_SECONDS:
        return None
    return max(expected - span.seconds, (1 - MOST_BY_CLOCK) * max(expected, span.seconds))


def _by_tasks(
    last: Estimate, spans: Sequence[_Span], gauges: dict[int, Gauge], position: Position
) -> tuple[float, float | None, bool]:
    fraction = max(last.fraction, position.start)
    if gauges:
        before = MOST_OF_A_TASK * mean(last.gauges[n].share if n in last.gauges else 0 for n in gauges)
        after = MOST_OF_A_TASK * mean(gauge.share for gauge in gauges.values())
        fraction += max(0, position.end - fraction) * max(0, after - before) / (1 - before)
    if measured := [gauge.seconds_left for gauge in gauges.values() if gauge.seconds_left is not None]:
        return fraction, max(measured), True
    ended = [span.seconds for span in spans if not span.is_running]
    if position.short_tasks_left is None or len(ended) < 2:
        return fraction, None, False
    usual = median(ended)
    present = _left(spans[-1], {}, usual) if spans[-1].is_running else usual
    return fraction, None if present is None else present + usual * (position.short_tasks_left - 1), False


def rounded(seconds: float) -> int:
    """Rounds a time left to what an estimate can know, so that it does not flicker."""
    unit = 1 if seconds < 10 else 5 if seconds < 60 else 10 if seconds < 120 else 60
    return max(1, round(seconds / unit) * unit)
