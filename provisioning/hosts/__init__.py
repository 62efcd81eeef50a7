"""Registering, draining and decommissioning hosts."""
