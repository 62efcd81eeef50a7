import signal
from itertools import pairwise
from unittest.mock import patch

import pytest

from provisioning.drivers import switched_version
from provisioning.drivers.mongod import Mongod
from provisioning.models import Database, Member
from provisioning.runtime import members
from provisioning.runtime.auto_restart import BACKOFF, keep_members_running, release_leftover_loans
from tests.support.databases import STARTING
from tests.support.rows.databases import make_database, make_operation
from tests.support.sabotage import sabotaged
from tests.support.waiting import until


def test_the_back_off_doubles_up_to_fifteen_seconds():
    assert [BACKOFF.seconds_after(restarts) for restarts in (0, 1, 2, 3, 9, 10**6)] == [
        0,
        2,
        4,
        8,
        15,
        15,
    ]


@pytest.fixture
def started(monkeypatch):
    """The addresses that members were started on."""
    addresses = []
    monkeypatch.setattr(members, "member_user", lambda: None)
    monkeypatch.setattr(Mongod, "start", lambda self, launch: addresses.append(launch.address))
    return addresses


def dead_members(team, **fields):
    make_database(team, **fields)
    Member.objects.update(should_run=True)
    return list(Member.objects.all())


@pytest.mark.parametrize(
    "damage",
    [
        lambda mongod: (mongod.folder / "log.offset").write_text(""),
        lambda mongod: (mongod.folder / "output.log").mkdir(),
        lambda mongod: (mongod.home.run / f"member-{mongod.name}").write_text("1\n\0\0"),
    ],
    ids=["empty offset", "unreadable output", "torn record"],
)
def test_a_member_with_a_damaged_side_file_is_started(team, started, damage):
    rows = dead_members(team)
    mongod = members.mongod_of(rows[0])
    mongod.log.parent.mkdir(parents=True)
    mongod.log.touch()
    damage(mongod)
    keep_members_running()
    assert started == [row.address for row in rows]


def test_one_members_trouble_does_not_keep_the_others_down(team, started):
    _, *others = dead_members(team)
    with patch.object(Mongod, "last_error", side_effect=[ValueError, "", ""]):
        keep_members_running()
    assert started == [row.address for row in others]


@pytest.mark.parametrize(("step", "starts"), [("create_start", 0), ("create_initiate", 3)])
def test_a_new_deployments_members_are_kept_once_their_ports_are_settled(team, started, step, starts):
    dead_members(team, state="creating")
    make_operation(Database.objects.get(), "create", step)
    keep_members_running()
    assert len(started) == starts


def test_forgotten_loans_are_returned_in_a_set_that_has_no_member_0(team):
    deployment = make_database(team).deployment
    deployment.members.filter(number=0).delete()
    deployment.loans.create(kind="freeze", details={"addresses": []})
    release_leftover_loans()
    assert not deployment.loans.exists()


@pytest.mark.real
def test_a_member_that_crashes_is_started_again_with_back_off_and_one_that_hangs_is_left(host, stack):
    hosted = host()
    crashing, hung = hosted.secondaries
    frozen = hung.process
    frozen.send(signal.SIGSTOP)
    with sabotaged("7.0.34", [crashing], "exits"):
        crashing.kill()
        until(lambda: len(crashing.logged(STARTING)) == 4)
    assert hung.process == frozen
    frozen.send(signal.SIGCONT)
    hosted.await_healthy()

    starts = [at for at, _ in crashing.logged(STARTING)][1:]
    # The third wait is 8 s, less however much longer one start took than the next.
    assert [later - earlier for earlier, later in pairwise(starts)][2] > 6
    events = stack.api.get("events/", params={"database": hosted.id, "kind": "member.restarted"}).json()
    assert [crashing.address in event["message"] for event in events["results"]] == [True]


@pytest.mark.parametrize(("state", "is_switched"), [("running", True), ("failed", False)])
def test_a_member_whose_files_were_just_switched_starts_on_their_version(
    team, started, monkeypatch, state, is_switched
):
    versions = []
    monkeypatch.setattr(Mongod, "start", lambda self, launch: versions.append(launch.spec.version))
    first, *others = dead_members(team)
    operation = make_operation(first.deployment.databases.get(), "change_version", state=state)
    (folder := members.mongod_of(first).folder).mkdir(parents=True)
    switched_version.note(folder, str(operation.pk), "8.3.7")
    keep_members_running()
    assert versions == [
        "8.3.7" if is_switched else first.wanted_version,
        *(row.wanted_version for row in others),
    ]
