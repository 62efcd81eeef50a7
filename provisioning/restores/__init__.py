"""Restores and clones."""
