"""Made-up readings for autoscaling."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from fleet.rules.scaling import Load

MB, MINUTE, START = 2**20, timedelta(minutes=1), datetime(2027, 1, 1, tzinfo=UTC)
IDLE = Load(256 * MB, 200 * MB, 0, 0, 400 * MB, 0, 0.01, 0, 0)
BUSY = replace(IDLE, cache_size=4096 * MB, cache_used=3200 * MB, scanned=5000)
THRASHING = replace(IDLE, cache_reads=50 * MB)
