"""Which shared deployment a new sandbox gets."""

from collections import Counter

import pytest
from django.utils import timezone

from controlplane.refusals import Conflict
from provisioning.databases import services as databases
from provisioning.domain.sandboxes import is_sandbox_namespace
from provisioning.models import Database, Deployment, Host, Member, Version
from provisioning.runtime.operations import Requester
from tests.support.rows.databases import make_operation
from tests.support.rows.sandboxes import make_sandbox, request_sandbox, set_plan

CHANGEOVER = Requester(None)


def test_sandboxes_of_one_name_share_a_deployment_that_is_being_opened_and_nothing_else(team, other_team):
    ours, theirs = (request_sandbox(owner, "shop").database for owner in (team, other_team))
    shared = Deployment.objects.get()
    assert (ours.deployment, theirs.deployment, shared.state) == (shared, shared, "creating")
    assert ours.namespace != theirs.namespace
    assert is_sandbox_namespace(ours.namespace)
    assert ours.users.get().password != theirs.users.get().password
    assert not shared.team.memberships.exists()


def test_each_version_gets_its_own_an_experimental_one_too(team):
    Version.objects.filter(version="8.3.7").update(channel="experimental")
    made = [make_sandbox(team, f"toy-{n}", v) for n, v in enumerate([None, "8.3.7", "8.0", "8.3.7"])]
    assert [sandbox.deployment.version for sandbox in made] == ["8.0.23", "8.3.7"] * 2
    assert Deployment.objects.count() == 2


def test_the_next_is_opened_before_the_last_is_full_and_none_is_overfilled(team):
    set_plan(sandboxes=10)
    opened = [make_sandbox(team, f"toy-{n}") and Deployment.objects.count() for n in range(12)]
    assert opened == [1] * 8 + [2] * 4
    assert sorted(Counter(Database.objects.sandboxes().values_list("deployment")).values()) == [2, 10]


def test_a_place_is_given_again_once_its_sandbox_is_deleted(team):
    set_plan(sandboxes=1)
    first = make_sandbox(team)
    Database.objects.filter(pk=first.pk).update(deleted_at=timezone.now())
    assert make_sandbox(team).deployment == first.deployment


def test_a_host_without_room_for_the_next_refuses_only_the_sandbox_that_finds_no_place(team):
    set_plan(sandboxes=2)
    Host.objects.filter(members__deployment=make_sandbox(team).deployment).update(capacity_mb=3 * 2048)
    make_sandbox(team, "second")
    with pytest.raises(Conflict) as refused:
        make_sandbox(team, "third")
    assert (refused.value.code, Deployment.objects.count()) == ("no_capacity", 1)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda shared: Deployment.objects.update(state="failed"),
        lambda shared: Deployment.objects.update(state="deleting"),
        lambda shared: Member.objects.update(role="down"),
        lambda shared: Member.objects.update(should_run=False),
        lambda shared: make_operation(shared.database, "change_version"),
        lambda shared: make_operation(shared.database, "restore", params={"recovers": "another"}),
        lambda shared: Host.objects.update(address="10.0.0.5"),
    ],
    ids=["failed", "deleting", "down", "given up", "changing version", "recovering", "left on loopback"],
)
def test_one_that_is_unfit_gets_no_more(team, spoil):
    shared = make_sandbox(team).deployment
    spoil(shared)
    assert request_sandbox(team, "next").deployment != shared


def test_a_name_that_is_taken_opens_nothing(team):
    make_sandbox(team, "toy")
    with pytest.raises(Conflict, match="already has a database named toy"):
        request_sandbox(team, "toy", "7.0.34")
    assert Deployment.objects.count() == 1


def test_a_delete_preempts_only_the_sandboxs_own_work(team, other_team):
    ours, theirs = make_sandbox(team), make_sandbox(other_team)
    work = [
        make_operation(d, "backup", on_sandbox=d.is_sandbox) for d in (ours, theirs, ours.deployment.database)
    ]
    their_delete = databases.delete_database(CHANGEOVER, make_sandbox(other_team, "old"))
    deletion = databases.delete_database(CHANGEOVER, ours)
    assert deletion != their_delete
    assert databases.delete_database(CHANGEOVER, ours) == deletion
    for row in (*work, ours, theirs):
        row.refresh_from_db()
    assert [operation.state for operation in work] == ["cancelled", "queued", "queued"]
    assert (ours.state, theirs.state, theirs.deployment.state) == ("deleting", "ready", "ready")
    assert [member.should_run for member in Member.objects.all()] == [True] * 3
