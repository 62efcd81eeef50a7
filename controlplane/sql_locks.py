"""Locks on something that is no single row."""

from django.db import connection


def take(number: int, shared: bool = False) -> None:
    """Until the transaction ends. On SQLite, transactions take turns anyway."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(f"SELECT pg_advisory_xact_lock{'_shared' if shared else ''}(%s)", [number])
