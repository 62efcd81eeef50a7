"""Reads and prints every time and duration. Only `forms`, `api`, `filters` and `reader` need Django."""
