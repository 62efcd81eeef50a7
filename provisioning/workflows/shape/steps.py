"""Importing this registers every step of a change of shape."""

from provisioning.workflows.shape import (  # noqa: F401
    bounds,
    capturing,
    converting,
    joining,
    leaving,
    moving,
    resizing,
    resyncing,
    seating,
    settling,
)
