"""Importing this registers every step of a sandbox."""

from provisioning.workflows.sandboxes import creating, deleting  # noqa: F401
