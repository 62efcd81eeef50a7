"""Settings for property tests."""

from hypothesis import HealthCheck, settings

SEEDED = settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
