"""Everything on a database's Charts page, for the page and the API alike."""

from dataclasses import dataclass
from datetime import UTC, datetime

from django.conf import settings
from django.utils import timezone

from controlplane.refusals import Refusal
from controlplane.text import bare
from insights.charts import lines
from insights.charts.forecast import Growth
from insights.charts.growth import growth_of
from insights.charts.marks import Mark, marks_since
from insights.charts.ranges import RANGES, range_named
from insights.history.query import Grid, on_grid, points_since
from insights.latest import latest_readings
from insights.models import Series
from insights.readings import DatabaseSize
from insights.sampling.probe import LONGEST_SURVEY_REST_SECONDS
from provisioning.models import Database


@dataclass(frozen=True)
class Report:
    range: str
    statistic: lines.Statistic
    member: str | None
    members: list[str]
    step: int
    times: list[int]
    charts: list[lines.DrawnChart]
    marks: list[Mark]
    growth: list[Growth]
    sizes: list[DatabaseSize]
    # Why the newest values may not be the truth.
    warning: str | None


def report(database: Database, range: str = "", statistic: str = "", member: str = "") -> Report:
    now = timezone.now()
    members = list(database.deployment.members.exclude(address=""))
    addresses = [row.address for row in members]
    range = _one_of("range", range_named(range), list(RANGES)) or "1h"
    chosen = lines.Statistic(_one_of("statistic", statistic, list(lines.Statistic)) or "mean")
    asked = _one_of("member", member, addresses)
    only = addresses[0] if len(addresses) == 1 else asked

    span = RANGES[range]
    grid = Grid.ending(now.timestamp(), span.length, span.step)
    if database.is_sandbox:
        return Report(range, chosen, asked, addresses, grid.step, [], [], [], *_own_size(database), None)
    series = Series.objects.filter(deployment=database.deployment_id).defer("latest").in_bulk()

    def slots(of: Series | None, bridge: float) -> lines.Slots:
        return on_grid(points_since(of, span.tier, grid.start) if of else [], grid, bridge)

    stale = settings.SAMPLE_STALE_SECONDS
    history = lines.History(
        {row.address: slots(series.get(row.id), stale) for row in members if only in (None, row.address)},
        slots(
            series.get(database.deployment_id),
            max(settings.SURVEY_SECONDS, LONGEST_SURVEY_REST_SECONDS) + stale,
        ),
        only,
        {row.address: row.part for row in members},
    )
    reading = latest_readings([database.deployment_id]).get(database.deployment_id)
    return Report(
        range=range,
        statistic=chosen,
        member=asked,
        members=addresses,
        step=grid.step,
        times=list(grid.times),
        charts=lines.draw(history, chosen),
        marks=marks_since(database, datetime.fromtimestamp(grid.start, UTC)),
        growth=growth_of(database, members, series, reading, now.timestamp()) if reading else [],
        sizes=sorted((reading and reading.sizes) or (), key=lambda size: -size.on_disk),
        warning=reading.why_no_data(now, stale) if reading else None,
    )


def _own_size(sandbox: Database) -> tuple[list[Growth], list[DatabaseSize]]:
    """Return a sandbox's own size. Every other figure is of the whole process, neighbours included."""
    reading = latest_readings([sandbox.deployment_id]).get(sandbox.deployment_id)
    sizes = [size for size in (reading and reading.sizes) or () if size.name == sandbox.namespace]
    return [Growth("plan", None, sandbox.stored_bytes, sandbox.quota_bytes, None)], sizes


def _one_of(name: str, typed: str, choices: list[str]) -> str | None:
    if not (wanted := bare(typed).lower()):
        return None
    if found := next((choice for choice in choices if choice.lower() == wanted), None):
        return found
    raise Refusal(
        f"unknown_{name}", f"There is no such {name}. Choose from {', '.join(choices)}.", field=name
    )
