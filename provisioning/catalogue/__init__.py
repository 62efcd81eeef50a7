"""Versions and plans."""
