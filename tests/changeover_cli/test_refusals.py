import socket

import pytest
from django.core.management import CommandError, call_command

from changeover_cli.management.commands.up import Command
from controlplane import heartbeats, preconditions
from controlplane.home import Home
from controlplane.processes import Process, start_detached
from controlplane.refusals import Refusal
from tests.support.processes import free_port
from tests.support.stack import Stack


@pytest.fixture
def unstarted():
    with Stack(versions=None, autostart=False) as stack:
        yield stack


def refusal_of(stack, port=None):
    result = stack.run("up", "--port", port or stack.port)
    assert (result.returncode, result.stdout) == (1, "")
    assert len(result.stderr.splitlines()) == 1, result.stderr
    return result.stderr


@pytest.mark.real
def test_a_busy_port_is_refused_before_anything_is_installed(unstarted):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        assert f"Port {port} on 127.0.0.1 is taken. Choose another with --port." in refusal_of(
            unstarted, port
        )
    assert not list(Home(unstarted.home).programs.iterdir())


@pytest.mark.real
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("REDIS_URL", "redis://:hunter2@127.0.0.1:{closed}/0"),
        ("DATABASE_URL", "postgres://me:hunter2@127.0.0.1:{closed}/state"),
        ("DATABASE_URL", "postgres://me:hunter2/x@127.0.0.1:{closed}/state"),
        ("DATABASE_URL", "me:hunter2@127.0.0.1:{closed}/state"),
        ("DATABASE_URL", "sqlite:///state.sqlite3"),
        ("CHANGEOVER_MEMBER_DEADLINE_SECONDS", "10m"),
        ("CHANGEOVER_URL", "db.example.com"),
        ("CHANGEOVER_URL", "https://[db.example.com"),
        ("CHANGEOVER_HSTS_SECONDS", "600"),
        ("CHANGEOVER_WORKER_PROCESSES", "17"),
        ("CHANGEOVER_HOME", "{home}/up.log/home"),
    ],
)
def test_a_setting_that_cannot_work_is_named_and_its_password_is_not(unstarted, name, value):
    unstarted.env[name] = value.format(closed=free_port(), home=unstarted.home)
    said = refusal_of(unstarted)
    assert name in said
    assert "hunter2" not in said


@pytest.mark.real
def test_down_in_a_home_that_was_never_up_has_nothing_to_do(unstarted):
    assert unstarted.down() == f"Changeover is down in {unstarted.home}."


@pytest.mark.real
@pytest.mark.parametrize("url", ["sqlite:///{home}/other.sqlite3", "postgres://me@127.0.0.1:{closed}/state"])
def test_down_stops_the_members_when_sql_is_another_or_away(unstarted, url):
    unstarted.env["DATABASE_URL"] = url.format(closed=free_port(), home=unstarted.home)
    home = Home(unstarted.home)
    home.create()
    record = home.run / "member-stand-in"
    start_detached(["sleep", "120"], record=record, output=home.root / "output.log")
    assert Process.recorded_in(record)
    assert "DATABASE_URL" in unstarted.down()
    assert not Process.recorded_in(record)


@pytest.mark.parametrize(
    "url",
    ["127.0.0.1:6379", "redis://:hunter2/x@127.0.0.1/0", "redis://:1#hunter2@127.0.0.1", "redis://[hunter2"],
)
def test_a_malformed_redis_url_is_refused_without_connecting(settings, url):
    settings.PRIVATE_REDIS, settings.REDIS_URL = False, url
    heartbeats._redis.cache_clear()
    with pytest.raises(Refusal, match="REDIS_URL must look like") as refused:
        preconditions.require_redis()
    assert "hunter2" not in str(refused.value)


@pytest.mark.parametrize("path", ["/nowhere/ca.pem", "pyproject.toml"])
def test_an_authority_that_the_workers_could_not_read_is_refused_without_connecting(settings, path):
    settings.PRIVATE_REDIS, settings.REDIS_URL = (
        False,
        f"rediss://127.0.0.1:{free_port()}?ssl_ca_certs={path}",
    )
    with pytest.raises(Refusal, match="ssl_ca_certs in REDIS_URL must be the absolute path"):
        preconditions.require_redis()


@pytest.mark.parametrize("url", ["ftp://a", "https://", "https://a/panel", "https://a:port", "https://me@a"])
def test_a_public_url_is_a_scheme_and_a_host(settings, url):
    settings.PUBLIC_URL = url
    with pytest.raises(Refusal, match="CHANGEOVER_URL must look like"):
        preconditions.require_public_url()


@pytest.mark.parametrize(
    "argument", ["--port=0", "--port=65536", "--port=http", "--port=", "--bind=example.com"]
)
def test_a_bad_argument_is_refused(argument):
    with pytest.raises(CommandError, match=r"is not (a port|an IP address)"):
        call_command("up", argument)


@pytest.mark.parametrize(
    ("typed", "meant"), [("LocalHost", "127.0.0.1"), ("[::1]", "::1"), (" 0.0.0.0\r", "0.0.0.0")]
)
def test_arguments_are_taken_as_pasted(typed, meant):
    given = Command().create_parser("changeover", "up").parse_args(["--bind", typed, "--port", "\u00a08001 "])
    assert (given.bind, given.port) == (meant, 8001)
