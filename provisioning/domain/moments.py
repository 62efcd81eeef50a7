"""Moved to controlplane.times.moments."""

from controlplane.times.moments import shown as shown
