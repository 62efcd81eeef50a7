"""A database's growth against its plan's storage, and against its members' disks."""

import math
from collections.abc import Mapping, Sequence
from uuid import UUID

from insights.charts.forecast import LOOK_BACK, Growth, bytes_per_day
from insights.history.figures import MEMBER_FIGURES, SIZE_FIGURES
from insights.history.query import points_since
from insights.history.tiers import HOURS
from insights.models import Series
from insights.readings import DeploymentReading
from provisioning.models import Database, Member
from provisioning.models.databases import quota_of

ON_DISK = (SIZE_FIGURES.index("storage"), SIZE_FIGURES.index("index"))
DISK_USED = (MEMBER_FIGURES.index("disk_used"),)


def growth_of(
    database: Database,
    members: Sequence[Member],
    series: Mapping[UUID, Series],
    reading: DeploymentReading,
    now: float,
) -> list[Growth]:
    """Return the growth of the databases together, and of the disk that will be full first."""
    found = []
    if reading.sizes is not None and (sizes := series.get(database.deployment_id)):
        used = sum(size.on_disk for size in reading.sizes)
        quota = plan_limit(database)
        found.append(Growth("plan" if quota else "databases", None, used, quota, _rate(sizes, ON_DISK, now)))
    holding_data = {m.address: series[m.id] for m in members if m.id in series and not m.conf.arbiter}
    disks = [
        Growth("disk", m.address, m.disk_used, m.disk_total, _rate(holding_data[m.address], DISK_USED, now))
        for m in reading.members
        if m.address in holding_data and m.disk_used is not None and m.disk_total
    ]
    return found + sorted(disks, key=_urgency)[:1]


def plan_limit(database: Database) -> int | None:
    """Return the plan's storage in bytes. A shared deployment has none: its plan's is one sandbox's quota."""
    return quota_of(database.plan) if database.plan and not database.holds_sandboxes else None


def _urgency(disk: Growth) -> tuple[float, float]:
    days = disk.days_until_full
    return math.inf if days is None else days, -disk.used / (disk.limit or 1)


def _rate(series: Series, places: Sequence[int], now: float) -> int | None:
    points = points_since(series, HOURS, int(now - LOOK_BACK))
    # One point an hour, or the finer ones of the last hour would outweigh the rest of the day.
    hourly = {HOURS.start_of(at): point for at, point in reversed(points) if point.knows(places[0])}
    return bytes_per_day(sorted((at, sum(p.means[place] for place in places)) for at, p in hourly.items()))
