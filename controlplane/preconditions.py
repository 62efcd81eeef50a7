"""What `changeover up` checks before it changes anything."""

import errno
import os
import socket
from pathlib import Path

import redis
from django.conf import settings
from django.db import DatabaseError, connection

from controlplane.health import forget_pulse
from controlplane.refusals import Refusal

MAX_SOCKET_PATH_BYTES = 107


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


def require_redis() -> None:
    if settings.PRIVATE_REDIS:
        return _require_short_socket_path(settings.HOME.redis_socket)
    try:
        # The last run's pulse would make this one look ready.
        forget_pulse()
    except (redis.RedisError, ValueError) as error:
        raise Refusal("redis_unusable", f"Cannot use the Redis that REDIS_URL names: {error}") from None


def _require_short_socket_path(path: Path) -> None:
    if (excess := len(os.fsencode(path)) - MAX_SOCKET_PATH_BYTES) > 0:
        raise Refusal(
            "home_too_long",
            f"The path of Redis's socket, {path}, is too long for Linux. "
            f"Choose a CHANGEOVER_HOME that is at least {excess} bytes shorter, or set REDIS_URL.",
        )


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
