"""What `changeover up` and `changeover agent` check before they change anything."""

import errno
import os
import socket
import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import redis
from django.conf import settings
from django.db import DatabaseError, connection
from django.db.migrations.loader import MigrationLoader

from controlplane import heartbeats
from controlplane.refusals import Refusal

# Leases and deadlines are written by one host and read by another.
MAX_CLOCK_ERROR_SECONDS = 2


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
    if settings.SECURE_SSL_REDIRECT and url.scheme != "https":
        raise Refusal("not_https", "CHANGEOVER_HSTS_SECONDS needs a CHANGEOVER_URL that begins with https.")


def require_redis(ask: Callable[[], object] = heartbeats.forget) -> None:
    """Refuses unless Redis answers. By default it clears the last run's heartbeats, which look alive."""
    if settings.PRIVATE_REDIS:
        return
    try:
        if "@" in "".join(urlsplit(settings.REDIS_URL)[2:]):
            raise ValueError("A part of the password would be taken for the host.")
        _require_redis_files()
        ask()
    except redis.RedisError as error:
        raise Refusal("redis_unusable", f"Cannot use the Redis that REDIS_URL names: {error}") from None
    except (TypeError, ValueError):
        # The cause could quote the password.
        raise Refusal(
            "invalid_redis_url",
            "REDIS_URL must look like redis://:password@host:6379/0, rediss://... or unix:///path, "
            "with special characters percent-encoded.",
        ) from None


def _require_redis_files() -> None:
    """Refuses if a file that REDIS_URL names is unusable. The client would blame the connection."""
    for name, path in parse_qsl(urlsplit(settings.REDIS_URL).query):
        if name in ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile") and not (
            Path(path).is_absolute() and os.access(path, os.R_OK)
        ):
            cause = f"{name} in REDIS_URL must be the absolute path of a file that this user can read."
            raise Refusal("invalid_redis_url", cause)


def note_kind_of_sql() -> None:
    if connection.vendor == "postgresql":
        settings.HOME.postgresql_mark.touch()
    else:
        settings.HOME.postgresql_mark.unlink(missing_ok=True)


def require_database_url() -> None:
    """Refuses if DATABASE_URL is missing, or a command would use an empty or outdated SQLite file."""
    if not settings.DATABASE_URL and (mark := settings.HOME.postgresql_mark).exists():
        raise Refusal(
            "database_url_missing",
            f"{settings.HOME.root} keeps its state in PostgreSQL, and DATABASE_URL is not set. Set it as "
            f"for `changeover up`. To use SQLite from now on, remove {mark}.",
        )


def require_sql() -> None:
    require_database_url()
    if connection.vendor == "sqlite" and not Path(connection.settings_dict["NAME"]).is_absolute():
        raise Refusal(
            "sql_unusable", "DATABASE_URL needs an absolute path, as in sqlite:////srv/state.sqlite3."
        )
    try:
        connection.ensure_connection()
    except DatabaseError as error:
        cause = str(error).partition("\n")[0]
        raise Refusal("sql_unusable", f"Cannot use the metadata database (DATABASE_URL): {cause}") from None


def require_no_agent() -> None:
    if settings.IS_AGENT:
        raise Refusal(
            "agent_home",
            f"{settings.HOME.root} is an agent's home folder. Run `changeover agent`. To use it in place of "
            f"a lost control plane, remove {settings.HOME.agent_mark} first.",
        )


def require_shared_services() -> None:
    if connection.vendor != "postgresql":
        cause = "An agent needs the control plane's PostgreSQL, since SQLite cannot be shared between hosts."
        raise Refusal("sql_not_shared", f"{cause} Give both the same DATABASE_URL.")
    if settings.PRIVATE_REDIS:
        cause = "An agent needs the control plane's Redis, and a private one cannot be shared between hosts."
        raise Refusal("redis_not_shared", f"{cause} Give both the same REDIS_URL.")


def require_same_schema() -> None:
    """Refuses unless SQL's migrations match this release. Only `up` migrates."""
    loader = MigrationLoader(connection)
    ours, applied = set(loader.graph.nodes), set(loader.applied_migrations)
    replaced = {old for migration in loader.disk_migrations.values() for old in migration.replaces}
    if not applied:
        cause = "The metadata database is empty. Run `changeover up` on it first, or check DATABASE_URL."
    elif applied - ours - replaced:
        cause = "The control plane runs a later release than this agent. Install the same one here."
    elif ours - applied:
        cause = "The control plane runs an earlier release than this agent. Upgrade and start that first."
    else:
        return
    raise Refusal("other_release", cause)


def require_same_time() -> None:
    with connection.cursor() as cursor:
        before = time.time()
        cursor.execute("SELECT EXTRACT(EPOCH FROM clock_timestamp())")
        theirs = float(cursor.fetchone()[0])
    if (error := max(before - theirs, theirs - time.time())) > MAX_CLOCK_ERROR_SECONDS:
        cause = f"This machine's clock is {error:,.0f} s off the clock of the metadata database's server."
        raise Refusal("clock_differs", f"{cause} Keep every host's time with NTP.")
