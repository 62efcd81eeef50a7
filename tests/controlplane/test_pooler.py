import pytest

from controlplane.home import Home
from tests.support.servers import pgbouncer, postgresql
from tests.support.stack import Stack

pytestmark = [pytest.mark.real, pytest.mark.slow]
SHOW = """
from django.db import connection
names = ("tcp_keepalives_idle", "tcp_keepalives_interval", "tcp_user_timeout")
print(*[connection.cursor().execute(f"SHOW {name}").fetchone()[0] for name in names])
"""


def test_an_agent_reaches_postgresql_directly_and_through_pgbouncer_and_asks_for_keepalives():
    unstarted = Stack({"DATABASE_URL": ""}, versions=None, autostart=False)
    with postgresql() as sql, pgbouncer(sql) as pooler, unstarted as stack:
        Home(stack.home).create()
        Home(stack.home).agent_mark.touch()
        for url in (sql.url, pooler.url):
            stack.env["DATABASE_URL"] = url
            assert stack.manage("shell", "-v0", "-c", f"exec({SHOW!r}, {{}})") == "10 5 20000"
