"""Sandboxes: many databases in one shared server."""
