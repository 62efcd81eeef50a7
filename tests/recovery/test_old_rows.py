"""Rows from a backup, beside folders that have moved on. test_with_servers.py has real members."""

import shutil
import uuid
from dataclasses import replace
from datetime import timedelta

import pytest
import time_machine
from django.core.files.storage import storages
from django.utils import timezone

from controlplane.home import Home
from controlplane.refusals import Refusal
from fleet.campaigns import controls
from fleet.models import Campaign
from provisioning.backups import retention
from provisioning.backups import services as backups
from provisioning.domain.spec import Spec
from provisioning.drivers import store
from provisioning.drivers.last_start import LastStart
from provisioning.drivers.unix_users import UnixUser
from provisioning.engine import leases
from provisioning.hosts import inventory
from provisioning.models import Deployment, Host
from provisioning.runtime import members, processes
from provisioning.runtime.operations import Requester
from tests.support.old_rows import folder_of, restore
from tests.support.rows.databases import make_backup, make_database, make_operation
from tests.support.rows.hosts import make_agent

OLD, NEW = Spec("7.0.34"), Spec("8.0.23", {"net.maxIncomingConnections": 99}, 3, "required")


@pytest.fixture
def database(team, settings, tmp_path, monkeypatch):
    settings.HOME = Home(tmp_path)
    settings.HOME.create()
    monkeypatch.setattr(members, "member_user", lambda: UnixUser(0, 0))
    database = make_database(team)
    database.deployment.members.update(should_run=True)
    for member in database.deployment.members.all():
        started(member, OLD)
    return database


def started(member, spec, **changes):
    start = LastStart(str(member.deployment_id), member.number, "", member.config, member.address, "rs", spec)
    replace(start, **changes).keep_in(folder_of(member))


def rows(database):
    return list(database.deployment.members.all())


def deployment(database):
    return Deployment.objects.get(pk=database.deployment_id)


def test_rows_that_are_still_true_stay_as_they_are(database):
    before = list(database.deployment.members.values())
    assert restore() == "The host test found 0 of its 3 members running."
    assert list(database.deployment.members.values()) == before
    assert inventory.take_if_due() == []


def test_version_options_and_tls_follow_the_last_start(database):
    for member in rows(database):
        started(member, NEW)
    assert "It runs 8.0.23, and not 7.0.34" in restore()
    assert [member.spec for member in rows(database)] == [NEW] * 3
    assert deployment(database).spec == replace(NEW, generation=0)


def test_after_half_a_roll_each_keeps_its_own_and_a_restart_leads_forwards(database):
    started(rows(database)[1], NEW)
    assert "A restart brings them all to 8.0.23" in restore()
    assert [member.spec for member in rows(database)] == [OLD, NEW, OLD]
    assert deployment(database).version == "8.0.23"


def test_until_its_host_has_looked_no_member_starts_and_no_operation_begins(database, owner, settings):
    agent, member = make_agent(1), rows(database)[2]
    database.deployment.members.filter(pk=member.pk).update(host=agent)
    started(member, NEW)
    restore()
    scheduled = make_operation(database, "backup")
    assert not processes.start(member)
    assert not leases.take(scheduled.pk, ["operations"])
    with pytest.raises(Refusal, match=r"the host at 10\.0\.0\.1 has not yet reported"):
        backups.back_up(Requester(owner), database)
    settings.HOST_ID = agent.pk
    assert "It runs 8.0.23" in " ".join(inventory.take_if_due())
    assert leases.take(scheduled.pk, ["operations"])


def test_a_member_whose_files_are_gone_is_not_started_empty(database):
    shutil.rmtree(folder_of(member := rows(database)[0]))
    assert f"{member} will not be started. Its files are gone." in restore()
    assert not processes.start(member)
    assert [member.should_run for member in rows(database)] == [False, True, True]


def test_a_member_that_has_lost_its_note_is_not_started_on_a_guess(database):
    folder = folder_of(rows(database)[0])
    (folder / "last-start.json").rename(folder / f"mongod-{OLD.stamp.digest}-0.conf")
    assert "that it last ran with are unknown" in restore()
    assert not rows(database)[0].should_run


def test_an_added_member_is_taken_over_but_no_removed_one_and_no_stranger(database):
    Deployment.objects.update(highest_removed_number=3)
    removed, added, stranger = (rows(database)[0] for _ in range(3))
    for number, member in enumerate((removed, added, stranger), 3):
        member.pk, member.number, member.address = uuid.uuid4(), number, f"127.0.0.1:{number}"
        started(member, OLD, **{"deployment": str(uuid.uuid4())} if member is stranger else {})
    restore()
    assert [(member.pk, member.should_run) for member in rows(database)[3:]] == [(added.pk, True)]
    assert set(inventory.unknown_member_folders()) == {str(removed.pk), str(stranger.pk)}


def test_a_converted_standalone_is_never_started_outside_its_set(database):
    Deployment.objects.update(topology="standalone", replica_set="")
    assert restore().count("It is a replica set now.") == 1
    assert deployment(database).set_name() == "rs"


@pytest.mark.parametrize(("has_files", "state"), [(True, "ready"), (False, "failed")])
def test_a_create_is_judged_by_its_files(database, settings, has_files, state):
    Deployment.objects.update(state="creating")
    database.deployment.members.update(address="", should_run=False)
    make_operation(database, "create", "create_install")
    if not has_files:
        shutil.rmtree(settings.HOME.members)
        settings.HOME.create()
    restore()
    assert deployment(database).state == state
    assert {bool(member.address and member.should_run) for member in rows(database)} == {has_files}
    assert type(database).objects.get(pk=database.pk).has_served == has_files


def test_nothing_that_was_about_to_happen_does(database):
    resync = make_operation(database, "resync_member", "shape_wipe", state="running")
    database.users.update(retire_at=timezone.now())
    database.removed_users.create(username="reused")
    Host.objects.update(draining_since=timezone.now())
    campaign = Campaign.objects.create(version="7.0.34", from_versions=[], notice_hours=0, state="running")
    said = restore()
    assert controls.halt_all("Restored.") == [campaign]
    resync.refresh_from_db(), campaign.refresh_from_db()
    assert (resync.state, resync.due_at, campaign.state) == ("cancelled", None, "paused")
    assert (database.users.get().retire_at, database.removed_users.count()) == (None, 0)
    assert Host.objects.get().state == "active"
    assert "Cancelled on shop: resync_member." in said


def test_no_login_to_the_pages_comes_back(database, owner, browse_as):
    browser = browse_as(owner)
    assert browser.get("/runbook/").wsgi_request.user == owner
    restore()
    assert browser.get("/runbook/").wsgi_request.user.is_anonymous


def test_no_backup_is_removed_on_the_word_of_old_rows_for_a_week(database):
    expired = make_backup(database, timedelta(days=9), kept_until=timezone.now() - timedelta(days=1))
    finished_since = make_backup(database, state="taking")
    names = [f"{backup.folder}/part" for backup in (expired, finished_since)]
    for name in names:
        store.put(name, b"data")
    restore()
    retention.prune()
    assert list(map(storages["backups"].exists, names)) == [True, True]
    with time_machine.travel(timezone.now() + timedelta(days=8)):
        retention.prune()
    assert list(map(storages["backups"].exists, names)) == [False, True]


@pytest.mark.parametrize(("was", "now"), [("paused", "paused"), ("pausing", "ready"), ("resuming", "ready")])
def test_a_pause_is_kept_unless_it_was_under_way(database, was, now):
    Deployment.objects.update(state=was)
    database.paused_periods.create(since=database.created_at, stored_bytes=0)
    restore()
    assert deployment(database).state == now
    assert database.paused_periods.filter(until=None).exists() == (now == "paused")
    assert all(member.should_run for member in rows(database))


def test_a_database_that_was_resumed_since_is_in_service(database, monkeypatch):
    Deployment.objects.update(state="paused")
    monkeypatch.setattr(inventory, "_reclaim_processes", lambda: {str(rows(database)[0].pk)})
    assert "It was paused in the backup, and is in service now." in restore()
    assert deployment(database).state == "ready"
