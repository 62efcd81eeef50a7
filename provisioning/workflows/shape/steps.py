"""Importing this registers every step of a change of shape."""

from provisioning.workflows.shape import bounds, converting, joining, leaving, resizing, resyncing, seating

__all__ = ["bounds", "converting", "joining", "leaving", "resizing", "resyncing", "seating"]
