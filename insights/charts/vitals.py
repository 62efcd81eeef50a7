"""The small charts and the storage figure on a database's Overview, from stored samples in three queries."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from statistics import fmean

from django.conf import settings
from django.utils import timezone

from insights.charts.catalogue import OPERATIONS
from insights.charts.growth import plan_limit
from insights.history.figures import MEMBER_FIGURES, Summary
from insights.history.query import Grid
from insights.history.tiers import MINUTE, RAW
from insights.latest import latest_readings
from insights.models import Point
from insights.readings import DeploymentReading
from provisioning.domain import cluster
from provisioning.domain.text import megabytes
from provisioning.models import Database, DeploymentState, Member

MINUTES, SHORTEST_STEP = 30, 30
# Of the SVG's view box.
WIDTH, HEIGHT = 120, 30
NEARLY_FULL = 0.9

# A slot of the grid, the member, and what it reported.
Sample = tuple[int, Member, Summary]


@dataclass(frozen=True)
class Measure:
    title: str
    # The stored figures that are added up.
    figures: Sequence[str]
    show: Callable[[float], str]
    # The scale reaches at least this, so that the noise of an idle server stays flat.
    least_top: float
    # The sum over the primaries. Otherwise, the value of the member that has the highest.
    of_primaries: bool = False


TRAFFIC = Measure("Operations", list(OPERATIONS), "{:,.0f} /s".format, 20, of_primaries=True)
CONNECTIONS = Measure("Connections", ["connections"], "{:,.0f}".format, 20)
CPU = Measure("CPU", ["cpu_share"], "{:.0%}".format, 0.25)
LAG = Measure("Replication lag", ["lag"], "{:,.1f} s".format, 10)
MEMORY = Measure("Memory", ["resident_memory"], lambda size: megabytes(round(size)), 2**28)


@dataclass(frozen=True)
class Sparkline:
    measure: Measure
    # One for each slot, oldest first. None where nothing was sampled.
    values: Sequence[float | None]

    @property
    def latest(self) -> str:
        """The present value, or "" if there is none. The last slot may have only just begun."""
        recent = [value for value in self.values[-2:] if value is not None]
        return self.measure.show(recent[-1]) if recent else ""

    @property
    def highest(self) -> float:
        return max(value for value in self.values if value is not None)

    @property
    def peak(self) -> str:
        return self.measure.show(self.highest)

    @property
    def path(self) -> str:
        """The line, as SVG path data. It breaks at a gap, and `h0` draws a lone value as a dot."""
        across, top = WIDTH / (len(self.values) - 1), max(self.highest, self.measure.least_top)
        points = [
            "" if value is None else f"{slot * across:.1f},{HEIGHT * (1 - value / top):.1f}"
            for slot, value in enumerate(self.values)
        ]
        return "".join(f"M{' '.join(run)}h0" for is_known, run in groupby(points, bool) if is_known)


@dataclass(frozen=True)
class Storage:
    used: int
    limit: int | None

    @property
    def tone(self) -> str:
        if not self.limit or self.used < NEARLY_FULL * self.limit:
            return "good"
        return "bad" if self.used > self.limit else "warning"


@dataclass(frozen=True)
class Vitals:
    # None until it has been measured.
    storage: Storage | None
    sparklines: list[Sparkline]
    has_no_data: bool
    minutes: int = MINUTES


def vitals_of(database: Database) -> Vitals:
    now = timezone.now()
    reading = latest_readings([database.deployment_id]).get(database.deployment_id)
    # A shared server's figures include the sandbox's neighbours.
    has_charts = database.state == DeploymentState.READY and not database.is_sandbox
    sparklines = _sparklines(list(database.deployment.members.all()), now) if has_charts else []
    return Vitals(_storage(database, reading), sparklines, _has_no_data(database, reading, now))


def _has_no_data(database: Database, reading: DeploymentReading | None, now: datetime) -> bool:
    if reading:
        # A new member that awaits its first sample casts no doubt on the others.
        return any(
            m.is_unmonitored or m.is_stale(now, settings.SAMPLE_STALE_SECONDS) for m in reading.members
        )
    return (now - database.created_at).total_seconds() > settings.SAMPLE_STALE_SECONDS


def _storage(database: Database, reading: DeploymentReading | None) -> Storage | None:
    if database.is_sandbox:
        return Storage(database.stored_bytes, database.quota_bytes)
    if not reading or reading.sizes is None:
        return None
    return Storage(sum(size.on_disk for size in reading.sizes), plan_limit(database))


def _sparklines(members: Sequence[Member], now: datetime) -> list[Sparkline]:
    # A slot holds at least one sample, or the line would have gaps.
    grid = Grid.ending(
        now.timestamp(), MINUTES * MINUTE, max(SHORTEST_STEP, round(2 * settings.SAMPLE_SECONDS))
    )
    by_id = {member.pk: member for member in members}
    points = Point.objects.filter(series__in=list(by_id), step=RAW.step, at__gte=grid.start)
    samples = [
        (grid.slot_of(at), by_id[pk], Summary.unpack(RAW.step, packed))
        for pk, at, packed in points.values_list("series", "at", "figures")
    ]
    measures = (TRAFFIC, CONNECTIONS, CPU, LAG if len(members) > 1 else MEMORY)
    lines = (Sparkline(measure, _values(measure, samples, grid)) for measure in measures)
    return [line for line in lines if any(value is not None for value in line.values)]


def _values(measure: Measure, samples: Sequence[Sample], grid: Grid) -> list[float | None]:
    places = [MEMBER_FIGURES.index(figure) for figure in measure.figures]
    slots: dict[int, dict[Hashable, list[float]]] = defaultdict(lambda: defaultdict(list))
    for slot, member, summary in samples:
        counts = not measure.of_primaries or (summary.as_primary and member.part != cluster.CONFIG)
        if counts and all(map(summary.knows, places)):
            # By replica set, so that the two primaries of an election's slot are not added up.
            source = member.part if measure.of_primaries else member.number
            slots[slot][source].append(sum(summary.means[place] for place in places))
    combine: Callable[[list[float]], float] = sum if measure.of_primaries else max
    return [
        combine([fmean(own) for own in slots[slot].values()]) if slot in slots else None
        for slot in range(grid.slots)
    ]
