"""Turns stored history into the lines of each chart."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from insights.charts.catalogue import CHARTS, Chart, Subject, Unit
from insights.history.figures import MEMBER_FIGURES, SIZE_FIGURES, Summary
from provisioning.domain import cluster

# One entry per slot of the grid; None where nothing is known.
Slots = Sequence[Summary | None]
Values = list[float | None]


class Statistic(StrEnum):
    MEAN = "mean"
    PEAK = "peak"


@dataclass(frozen=True)
class Line:
    label: str
    figure: str
    # None for a line that is not one member's.
    member: str | None
    values: Values


@dataclass(frozen=True)
class DrawnChart:
    key: str
    title: str
    unit: Unit
    # Whose figures these are, if the lines' labels do not say.
    of: str
    lines: list[Line]


@dataclass(frozen=True)
class History:
    # By address.
    members: Mapping[str, Slots]
    sizes: Slots
    # Set if only one member is asked for, or there is only one.
    only: str | None = None
    # Of a cluster, by address.
    parts: Mapping[str, str] = field(default_factory=dict)

    @property
    def shards(self) -> list[list[str]]:
        names = cluster.in_order(filter(cluster.is_shard, self.parts.values()))
        return [[address for address, part in self.parts.items() if part == name] for name in names]


def draw(history: History, statistic: Statistic) -> list[DrawnChart]:
    """Build the charts from history, leaving out lines with no value and charts with no line."""
    if history.only:
        leaders = [history.members.get(history.only, ())]
    else:
        sets = history.shards or [list(history.members)]
        leaders = [_primary({address: history.members[address] for address in own}) for own in sets]
    drawn = []
    for chart in CHARTS:
        lines = [line for line in _lines(chart, history, leaders, statistic) if _has_values(line)]
        if lines:
            drawn.append(DrawnChart(chart.key, chart.title, chart.unit, _whose(chart, history), lines))
    return drawn


def _has_values(line: Line) -> bool:
    return any(value is not None for value in line.values)


def _whose(chart: Chart, history: History) -> str:
    if chart.subject is Subject.PRIMARY:
        return history.only or ("the shards' primaries" if history.shards else "primary")
    return (history.only or "") if chart.subject is Subject.ALL_MEMBERS else ""


def _lines(chart: Chart, history: History, leaders: Sequence[Slots], statistic: Statistic) -> Iterator[Line]:
    for figure, label in chart.figures.items():
        if chart.subject is Subject.SIZES:
            yield Line(label, figure, None, _column(history.sizes, SIZE_FIGURES.index(figure), statistic))
            continue
        place = MEMBER_FIGURES.index(figure)
        if chart.subject is Subject.PRIMARY:
            yield Line(label, figure, history.only, _sum([_column(own, place, statistic) for own in leaders]))
        elif chart.subject is Subject.ALL_MEMBERS:
            yield Line(label, figure, history.only, _total(history.members, place))
        else:
            for address, slots in history.members.items():
                name = f"{address} {history.parts.get(address, '')}".strip()
                yield Line(name, figure, address, _column(slots, place, statistic))


def _column(slots: Slots, place: int, statistic: Statistic) -> Values:
    peak = statistic is Statistic.PEAK
    return [
        _short((slot.peaks if peak else slot.means)[place]) if slot and slot.knows(place) else None
        for slot in slots
    ]


def _total(members: Mapping[str, Slots], place: int) -> Values:
    """Sum a figure's means over the members. A peak of "up" would hide every outage."""
    return _sum([_column(slots, place, Statistic.MEAN) for slots in members.values()])


def _sum(columns: Sequence[Values]) -> Values:
    if len(columns) == 1:
        return columns[0]
    known = ([value for value in slot if value is not None] for slot in zip(*columns, strict=True))
    return [_short(sum(values)) if values else None for values in known]


def _primary(members: Mapping[str, Slots]) -> Slots:
    """Combine, in each slot, the samples that members took while they were primary."""

    def leader(slots: Sequence[Summary | None]) -> Summary | None:
        led = [own for slot in slots if slot and (own := slot.as_primary)]
        return Summary.of(led) if led else None

    return [leader(slots) for slots in zip(*members.values(), strict=True)]


def _short(number: float) -> float:
    """Round a number for JSON, which would spell out seventeen digits of a 32-bit float's seven."""
    return round(number) if number >= 1000 else round(number * 1e4) / 1e4
