"""Runs pytest with PostgreSQL in place of SQLite, in its own process and in every stack that it starts."""

import os
import secrets
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

import psycopg

from tests.support.servers import postgresql

SERVER_URL = os.environ.get("TEST_POSTGRESQL_URL", "")


@contextmanager
def fresh_database_url():
    """Empty on SQLite, where each home has a file of its own."""
    if not SERVER_URL:
        yield ""
        return
    name = f"home_{secrets.token_hex(6)}"
    _execute(f"CREATE DATABASE {name}")
    try:
        yield urlsplit(SERVER_URL)._replace(path=f"/{name}").geturl()
    finally:
        _execute(f"DROP DATABASE {name} WITH (FORCE)")


def _execute(statement):
    with psycopg.connect(SERVER_URL, autocommit=True, connect_timeout=30) as connection:
        connection.execute(statement)


if __name__ == "__main__":
    with postgresql() as server:
        env = os.environ | {"TEST_POSTGRESQL_URL": server.url}
        sys.exit(subprocess.run([sys.executable, "-m", "pytest", *sys.argv[1:]], env=env).returncode)
