"""The engine's and the roll's timings."""

from controlplane.settings.base import env
from controlplane.settings.numbers import number

LEASE_SECONDS = number("CHANGEOVER_LEASE_SECONDS", 15, minimum=1)
MEMBER_DEADLINE_SECONDS = number("CHANGEOVER_MEMBER_DEADLINE_SECONDS", 300, minimum=1)
DRAIN_SECONDS = number("CHANGEOVER_DRAIN_SECONDS", 15, minimum=0)
DRAIN_LIMIT_SECONDS = number("CHANGEOVER_DRAIN_LIMIT_SECONDS", 3600, minimum=0)
DRIVER_DISCOVERY_SECONDS = number("CHANGEOVER_DRIVER_DISCOVERY_SECONDS", 10.5, minimum=0)
FAST_HEARTBEATS = env.bool("CHANGEOVER_FAST_HEARTBEATS", True)
MIN_FREE_DISK_MB = int(number("CHANGEOVER_MIN_FREE_DISK_MB", 1024, minimum=0, whole=True))
