"""Changing a database's plan."""
