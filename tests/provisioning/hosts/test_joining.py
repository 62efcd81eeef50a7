"""What `changeover agent` refuses. test_three_hosts.py has agents that join."""

import pytest
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder
from django.utils import timezone

from controlplane import preconditions
from controlplane.home import Home
from controlplane.keys import Keys
from controlplane.refusals import Refusal
from provisioning.hosts import registration
from provisioning.models import Host
from tests.support.processes import free_port
from tests.support.rows.hosts import make_agent, make_on
from tests.support.stack import Stack

KEYS = Keys("a" * 64, "b" * 64)


@pytest.fixture
def home(db, settings, tmp_path):
    """A new machine's, beside a control plane that has KEYS."""
    Host.objects.create(pk="control", name="ash", keys_digest=KEYS.digest, seen_at=timezone.now())
    settings.HOME = Home(tmp_path)
    settings.HOME.create()
    return settings.HOME


def refusal(keys=KEYS, **typed):
    with pytest.raises(Refusal) as raised:
        registration.join(keys, typed)
    return raised.value


def test_pasted_keys_are_found_and_are_not_shown():
    assert Keys.parse(f'Welcome to ash.\r\n "{KEYS.line.upper()}"\r\n') == KEYS
    assert KEYS.secret not in repr(KEYS)
    with pytest.raises(Refusal, match="the line that `changeover keys` prints"):
        Keys.parse(KEYS.line[:-1])


@pytest.mark.parametrize("keys", [Keys(KEYS.secret, "c" * 64), Keys("c" * 64, KEYS.encryption)])
def test_either_wrong_key_is_refused_and_is_not_kept(home, keys):
    assert refusal(keys).code == "wrong_keys"
    assert [path.name for path in home.private.iterdir() if path.is_file()] == []
    assert Host.objects.count() == 1


@pytest.mark.parametrize("typed", [{}, {"address": "localhost"}])
def test_an_agent_needs_an_address_that_others_can_reach(home, typed):
    assert refusal(**typed).code == "address_required"


def test_an_agent_needs_the_control_planes_bucket(home):
    Host.objects.update(backup_store="s3://backups")
    assert "keeps backups in s3://backups" in str(refusal())


def test_the_keys_of_another_installation_are_not_overwritten(home):
    (home.run / "part-operations.process").touch()
    assert refusal().code == "home_in_use"


def test_the_control_planes_home_is_no_agent(home, settings):
    settings.HOST_ID = "control"
    assert refusal().code == "not_an_agent"


def test_an_agent_that_was_removed_does_not_come_back_by_being_started_again(home, settings):
    settings.HOST_ID = "agent1"
    registration.require_not_removed()
    home.agent_mark.touch()
    host = make_agent(1)
    registration.require_not_removed()
    host.delete()
    with pytest.raises(Refusal, match="To join again, give --keys"):
        registration.require_not_removed()


def test_a_host_keeps_the_address_that_its_members_have(home, team, settings, monkeypatch):
    monkeypatch.setattr(registration, "prepare_home", lambda: None)
    make_on(team, [make_agent(1)])
    settings.HOST_ID = "agent1"
    with pytest.raises(Refusal, match=r"use the address 10\.0\.0\.1"):
        registration.register_control_plane({"address": "127.0.0.1"})


def test_a_schema_of_another_release_is_refused(db):
    preconditions.require_same_schema()
    recorder = MigrationRecorder(connection)
    recorder.record_applied("provisioning", "9999_future")
    with pytest.raises(Refusal, match="a later release than this agent"):
        preconditions.require_same_schema()
    recorder.migration_qs.filter(app="provisioning").exclude(name="0001_initial").delete()
    with pytest.raises(Refusal, match="an earlier release than this agent"):
        preconditions.require_same_schema()


@pytest.mark.real
@pytest.mark.parametrize(
    ("sql", "cause"),
    [("", "SQLite cannot be shared"), ("postgres://me@127.0.0.1:{}/state", "a private one cannot be shared")],
)
def test_an_agent_refuses_sqlite_and_a_private_redis(sql, cause):
    with Stack({"DATABASE_URL": sql.format(free_port())}, versions=None, autostart=False) as stack:
        result = stack.run("agent")
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (1, "", 1)
    assert cause in result.stderr
