"""Chooses the control plane's archives that stay in the store."""

from collections.abc import Collection
from datetime import datetime, timedelta

NEWEST = 10
# For so long, the last archive of each such period stays.
PERIODS = {timedelta(days=2): timedelta(hours=1), timedelta(days=30): timedelta(days=1)}


def kept(moments: Collection[datetime], now: datetime) -> set[datetime]:
    in_order = sorted(moments)
    staying = set(in_order[-NEWEST:])
    for age, period in PERIODS.items():
        last_of = {at.timestamp() // period.total_seconds(): at for at in in_order if now - at <= age}
        staying.update(last_of.values())
    return staying
