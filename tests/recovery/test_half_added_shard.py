"""A shard that was being added when the archive was taken, or since."""

import importlib

import pytest
from django.apps import apps
from django.utils import timezone

from controlplane.home import Home
from provisioning.drivers.last_start import LastStart
from provisioning.drivers.unix_users import UnixUser
from provisioning.engine import runner
from provisioning.models import Deployment
from provisioning.runtime import members
from tests.support.clusters import Cluster, small_plan
from tests.support.old_rows import folder_of, restore
from tests.support.recovery import back_up, stack_on
from tests.support.rows.clusters import make_cluster
from tests.support.rows.databases import make_host, make_operation
from tests.support.waiting import until


@pytest.fixture
def big(owner, team, settings, tmp_path, monkeypatch):
    settings.HOME = Home(tmp_path)
    settings.HOME.create()
    monkeypatch.setattr(members, "member_user", lambda: UnixUser(0, 0))
    make_host()
    database = make_cluster(owner, team)
    database.deployment.members.exclude(part="shard1").update(should_run=True)
    for m in database.deployment.members.all():
        LastStart(str(m.deployment_id), m.number, m.part, m.config, m.address, "", m.spec).keep_in(
            folder_of(m)
        )
    return database


def being_added(big):
    Deployment.objects.update(joining_shard="shard1")
    make_operation(big, "add_shard", "create_install", state="running", memory={"shard": "shard1"})


def added_since(big):
    big.deployment.members.filter(part="shard1").delete()


@pytest.mark.parametrize("archived", [being_added, added_since])
def test_no_version_is_changed_until_the_shard_is_finished(big, archived, api_as, owner):
    archived(big)
    assert "Adding shard1 may not have finished" in restore()
    route = f"/api/v1/deployments/{big.deployment_id}/change-version/"
    assert api_as(owner).post(route, {"version": "8.0"}).json()["code"] == "shard_unfinished"


@pytest.mark.parametrize("archived", [being_added, added_since])
def test_a_shard_that_may_hold_data_is_not_removed_when_finishing_it_fails(big, archived, settings):
    settings.MEMBER_DEADLINE_SECONDS = 0
    archived(big)
    restore()
    again = make_operation(big, "add_shard", "shard_seat", due_at=timezone.now())
    runner.advance(again.pk, ["operations", make_host().queue])
    again.refresh_from_db()
    assert (again.state, "members keep running" in again.reason) == ("failed", True)
    kept = big.deployment.members.filter(part="shard1", should_run=True)
    assert [folder_of(member).exists() for member in kept] == [True] * 3


@pytest.mark.parametrize(
    ("state", "shard", "joining"),
    [
        ("failed", "shard1", "shard1"),
        ("running", "shard1", "shard1"),
        ("cancelled", "shard1", "shard1"),
        ("succeeded", "shard1", ""),
        ("failed", "shard2", ""),
    ],
)
def test_the_migration_finds_the_shard_in_the_last_attempt(big, state, shard, joining):
    make_operation(big, "add_shard", state="failed", memory={"shard": "shard1"})
    make_operation(big, "add_shard", state=state, memory={"shard": shard})
    make_operation(big, "add_shard", state="cancelled")
    importlib.import_module("provisioning.migrations.0020_find_joining_shards").find_joining_shards(
        apps, None
    )
    assert Deployment.objects.get().joining_shard == joining
    assert big.deployment.members.filter(part="shard1", should_run=True).exists() == (state == "cancelled")


@pytest.mark.real
@pytest.mark.slow
def test_a_shard_that_joined_after_the_archive_is_finished_and_keeps_its_process():
    with stack_on("sqlite") as stack:
        cluster = Cluster.create(stack, plan=small_plan(stack))
        archive = back_up(stack)
        cluster.do("shards")
        cluster.forget_servers()
        (process,) = (server.process for server in cluster.part("shard2"))
        stack.stop()
        stack.manage("restore", archive, "--replace")
        stack.start()
        assert cluster.post("change-version", version="8.0.23").json()["code"] == "shard_unfinished"
        assert cluster.do("shards")["reason"] == "The cluster has 3 shards."
        assert [server.process for server in cluster.part("shard2")] == [process]
        until(lambda: cluster.post("change-version", version="8.0.23", dry_run=True).status_code == 200)
