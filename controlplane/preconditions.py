"""What `changeover up` checks before it changes anything."""

import errno
import os
import socket
from pathlib import Path
from urllib.parse import urlsplit

import redis
from django.conf import settings
from django.db import DatabaseError, connection

from controlplane import pulses
from controlplane.refusals import Refusal


def require_free_port(address: str, port: int) -> None:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        socket.create_server((address, port), family=family).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise Refusal(
                "port_taken", f"Port {port} on {address} is taken. Choose another with --port."
            ) from None
        cause = os.strerror(error.errno or errno.EINVAL)
        raise Refusal("cannot_listen", f"Cannot listen on {address}, port {port}: {cause}.") from None


def require_public_url() -> None:
    try:
        url = urlsplit(settings.PUBLIC_URL)
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        usable = False
    if not usable or url.path or url.query or url.fragment or url.username:
        raise Refusal(
            "invalid_public_url",
            "CHANGEOVER_URL must look like https://db.example.com or http://10.0.0.5:8000, with no path.",
        )


def require_redis() -> None:
    if settings.PRIVATE_REDIS:
        return
    try:
        if "@" in "".join(urlsplit(settings.REDIS_URL)[2:]):
            raise ValueError("A part of the password would be taken for the host.")
        # The last run's pulses would make this one look ready.
        pulses.forget()
    except redis.RedisError as error:
        raise Refusal("redis_unusable", f"Cannot use the Redis that REDIS_URL names: {error}") from None
    except (TypeError, ValueError):
        # The cause could quote the password.
        raise Refusal(
            "invalid_redis_url",
            "REDIS_URL must look like redis://:password@host:6379/0, rediss://... or unix:///path, "
            "with special characters percent-encoded.",
        ) from None


def require_sql() -> None:
    if connection.vendor == "sqlite" and not Path(connection.settings_dict["NAME"]).is_absolute():
        raise Refusal(
            "sql_unusable", "DATABASE_URL needs an absolute path, as in sqlite:////srv/state.sqlite3."
        )
    try:
        connection.ensure_connection()
    except DatabaseError as error:
        cause = str(error).partition("\n")[0]
        raise Refusal("sql_unusable", f"Cannot use the SQL database (DATABASE_URL): {cause}") from None
