import httpx
import psycopg
import pytest
import redis

from controlplane.home import Home
from tests.fixtures.stack import BRISK
from tests.support.databases import Hosted
from tests.support.servers import PASSWORD, postgresql, redis_server
from tests.support.stack import Stack
from tests.support.waiting import until
from tests.support.writer import Writer

pytestmark = [pytest.mark.real, pytest.mark.slow]


def assert_keeps_the_password(stack):
    arguments = " ".join(word for process in stack.control_plane() for word in process.cmdline())
    assert PASSWORD[-6:-2] not in stack.log + arguments


def assert_previews(database):
    """A dry run is the one thing that waits for an answer through Redis."""
    checks = database.post("change-version", version="8.0.23", dry_run=True).json()["checks"]
    assert {check["name"]: check["result"] for check in checks}["trial_start"] == "passed"


def test_a_version_change_on_postgresql_and_a_redis_with_a_password():
    with (
        postgresql() as sql,
        redis_server() as broker,
        Stack(BRISK | {"DATABASE_URL": f'"{sql.url}"\r', "REDIS_URL": f" {broker.url}\n"}) as stack,
    ):
        database = Hosted.create(stack, "7.0.34")
        assert_previews(database)
        with Writer(database.uri) as writer:
            assert database.change("8.0.23")["state"] == "succeeded"
        assert (database.versions, writer.errors, writer.lost) == (["8.0.23"] * 3, [], [])
        assert stack.api.patch("versions/7.0.34/", json={"is_default": True}).status_code == 200
        browser = stack.browser()
        for page in ("/", f"/databases/{database.id}/", "/versions/", "/activity/"):
            assert browser.get(page).status_code == 200
        with psycopg.connect(sql.url) as connection:
            assert connection.execute("SELECT count(*) FROM provisioning_member").fetchone() == (3,)
        home = Home(stack.home)
        assert [*home.private.glob("*.sqlite3"), *home.private.glob("*.sock")] == [home.access_record]
        assert "Traceback" not in stack.log

        for part, server in (("sql", sql), ("redis", broker)):
            server.stop()
            until(lambda part=part: stack.health().get(part) is False)
            assert httpx.get(f"{stack.url}/healthz", timeout=30, trust_env=False).status_code == 503
            server.start()
            stack.await_health()
        assert database.run("step-down")["state"] == "succeeded"
        assert_keeps_the_password(stack)
        stack.down()
        assert [server.process for server in database.servers] == [None] * 3


def test_two_homes_share_one_redis_and_take_none_of_each_others_work():
    with redis_server() as broker, redis.Redis.from_url(broker.url) as client:
        env = BRISK | {"REDIS_URL": broker.url}
        with Stack(env) as first, Stack(env) as second:
            database = Hosted.create(second, "7.0.34", "single")
            assert len({key.split(b":")[0] for key in client.scan_iter()}) == 2
            assert not list(Home(first.home).members.iterdir())
            first.down()
            assert database.change("8.0.23")["state"] == "succeeded"


def test_redis_over_tls_needs_a_trusted_certificate():
    with redis_server(tls=True) as broker, Stack(BRISK | {"REDIS_URL": broker.url}, autostart=False) as stack:
        assert "certificate verify failed" in stack.run("up", "--port", stack.port).stderr
        stack.env["SSL_CERT_FILE"] = str(broker.folder / "cert.pem")
        stack.start()
        assert_previews(Hosted.create(stack, "7.0.34", "single"))
        assert "insecure" not in stack.log
        assert_keeps_the_password(stack)
