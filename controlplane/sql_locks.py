"""Locks on something that is no single row."""

from django.db import connection


def take(number: int, shared: bool = False) -> None:
    """Takes a lock until the transaction ends. On SQLite, transactions run one at a time anyway."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(f"SELECT pg_advisory_xact_lock{'_shared' if shared else ''}(%s)", [number])
