"""Importing this registers every step of a sandbox."""

from provisioning.workflows.sandboxes import adopting, creating, deleting  # noqa: F401
