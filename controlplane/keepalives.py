"""Turns on TCP keepalives, or PostgreSQL would keep a cut-off agent's locks for two hours."""

from typing import Any

from django.conf import settings
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created
from django.dispatch import receiver


@receiver(connection_created)
def _ask_for_keepalives(connection: BaseDatabaseWrapper, **_: Any) -> None:
    if settings.IS_AGENT and connection.vendor == "postgresql":
        # Not as startup options, which PgBouncer refuses.
        connection.connection.execute(
            "SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_user_timeout = 20000"
        )
