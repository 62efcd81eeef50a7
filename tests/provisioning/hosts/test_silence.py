from datetime import timedelta

import pytest
from django.utils import timezone

from provisioning import tasks
from provisioning.backups import locations, schedule
from provisioning.databases import create
from provisioning.domain.layout import MemberConfig
from provisioning.engine import runner
from provisioning.engine.memory import Memory
from provisioning.engine.outcomes import Call, Done
from provisioning.engine.steps import Task
from provisioning.hosts.host_heartbeat import HostHeartbeat
from provisioning.membership import place
from provisioning.membership import workflows as shape
from provisioning.membership.state import ChangeState, MemberTask
from provisioning.models import BackupPolicy, Database, Host, Operation, OperationState
from provisioning.runtime import hosts
from tests.support.rows.databases import make_backup, make_operation, make_underway
from tests.support.rows.hosts import fall_silent, make_control, make_on

MEMORY = {"hops": [{"version": "8.0.23"}], "move": {"address": ""}, "backup": {"occasion": "requested"}}


def write_off(host):
    Host.objects.filter(pk=fall_silent(host).pk).update(written_off_at=timezone.now())


def test_a_host_reports_at_few_of_its_ticks(db, django_assert_num_queries):
    host, presence = fall_silent(make_control(seen_at=timezone.now())), HostHeartbeat()
    assert list(Host.objects.silent()) == [host]
    with django_assert_num_queries(1):
        presence.report()
        presence.report()
    assert not Host.objects.get().is_silent


def test_only_the_operation_on_the_silent_host_waits_and_it_says_why(agents, team, sent):
    stuck, free = (
        make_operation(make_on(team, agents, host.name), state="running", queue=host.queue)
        for host in agents[:2]
    )
    fall_silent(agents[0])
    tasks.sweep()
    assert [queue for task, queue in sent if task == "advance"] == [free.queue]
    assert agents[0].queue not in {queue for _, queue in sent}
    stuck.refresh_from_db()
    assert stuck.reason.startswith("Waiting: the host at 10.0.0.1 has been silent since")


@pytest.mark.parametrize(
    ("kind", "step", "advice"),
    [
        ("change_version", "roll_stop", "a restart brings every member to 7.0.34"),
        ("delete", "delete_members", "Delete the database again"),
        ("backup", "backup_copy", "Try again"),
        ("finalize_version", "roll_raise_fcv", "Try again"),
    ],
)
def test_an_operation_on_a_host_that_is_written_off_ends(agents, team, sent, kind, step, advice):
    operation = make_underway(
        make_on(team, agents), kind, step, MEMORY, state="running", queue=agents[0].queue
    )
    write_off(agents[0])
    tasks.sweep()
    runner.advance(operation.pk, ["operations"])
    operation.refresh_from_db()
    assert operation.state == "failed"
    assert advice in operation.reason


def test_an_operation_that_was_sent_to_a_removed_host_ends(agents, team, sent):
    operation = make_operation(make_on(team, agents[1:]), "backup", state="running", queue=agents[0].queue)
    agents[0].delete()
    tasks.sweep()
    runner.advance(operation.pk, ["operations"])
    operation.refresh_from_db()
    assert (operation.state, "decommissioned or removed" in operation.reason) == ("failed", True)
    assert set(hosts.served_queues()) == {"operations", hosts.own_queue(), "host.agent2", "host.agent3"}


def test_a_change_of_plan_that_loses_its_host_ends_with_the_price_of_its_size(agents, team, sent, settings):
    settings.MEMBER_DEADLINE_SECONDS = 1
    Host.objects.update(capacity_mb=None)
    database = make_on(team, agents[:1], topology="replica_set")
    operation = make_underway(database, "change_plan", "plan_store", params={"plan": "large"})
    runner.advance(operation.pk, ["operations"])
    write_off(agents[0])
    tasks.sweep()
    runner.advance(operation.pk, ["operations"])
    database = Database.objects.get()
    assert (Operation.objects.get().state, database.plan.size) == ("failed", database.deployment.size)
    assert Operation.objects.get().reason.startswith("The plan has changed, but the database is unavailable")


@pytest.mark.parametrize("step", ["delete_members", "delete_choose_copy"])
def test_a_dead_hosts_standalone_is_deleted_only_without_a_last_backup(agents, team, sent, step):
    database = make_on(team, agents[:1])
    database.has_served = True
    database.save()
    write_off(agents[0])
    operation = make_underway(database, "delete", step)
    runner.advance(operation.pk, ["operations"])
    operation.refresh_from_db()
    if step == "delete_members":
        assert (operation.state, agents[0].members.count()) == ("succeeded", 0)
    else:
        assert (operation.state, agents[0].members.count()) == ("failed", 1)
        assert "Its host is decommissioned" in operation.reason


@pytest.mark.parametrize(
    ("lost", "next_step", "state"),
    [("shape_discard", "shape_discard", None), ("shape_sync", "shape_seat", "rolled_back")],
)
def test_a_change_of_shape_goes_on_elsewhere_or_is_undone(agents, team, sent, lost, next_step, state):
    undo = {"step": "shape_seat", "number": 0, "seat": None, "leaves": "", "undo": []}
    memory = {"shape": {"tasks": [undo | {"step": lost, "undo": [undo]}]}}
    operation = make_underway(
        make_on(team, agents), "move_member", lost, state="running", queue=agents[0].queue, memory=memory
    )
    write_off(agents[0])
    tasks.sweep()
    runner.advance(operation.pk, ["operations"])
    operation.refresh_from_db()
    assert (operation.step, operation.queue) == (next_step, agents[1].queue)
    change = Memory.of(operation).frames[0].tasks[0].state
    assert (change["state"] if change["failure"] else None) == state


def test_a_new_member_whose_chosen_host_is_written_off_gets_another(agents, team, sent):
    Host.objects.update(capacity_mb=None)
    database = make_on(team, agents[1:], topology="replica_set")
    memory = Memory()
    memory.push(Call([Task(shape.check, ChangeState(""))]))
    memory.push(Call([Task(place.place, MemberTask(number=7, conf=MemberConfig(), host=agents[0].pk))]))
    operation = make_operation(
        database,
        "add_member",
        place.place.name,
        memory=memory.as_json(),
        state="running",
        queue=agents[0].queue,
    )
    write_off(agents[0])
    tasks.sweep()
    runner.advance(operation.pk, ["operations"])
    operation.refresh_from_db()
    assert operation.step == place.place.name
    assert operation.queue not in ("operations", agents[0].queue)


def test_the_clean_up_of_a_failed_create_goes_on_without_a_host_that_is_written_off(agents, team, sent):
    memory = Memory()
    memory.push(Call([Task(create.verify, undo=[Task(create.abandon)])]))
    memory.end_task(Done(OperationState.FAILED, "It did not start."))
    operation = make_operation(
        make_on(team, agents),
        "create",
        memory.task.step,
        memory=memory.as_json(),
        state="running",
        queue=agents[0].queue,
    )
    write_off(agents[0])
    tasks.sweep()
    runner.advance(operation.pk, ["operations"])
    operation.refresh_from_db()
    assert (operation.state, operation.step, operation.queue) == (
        "running",
        create.abandon.name,
        agents[1].queue,
    )


def test_the_next_members_host_takes_over_a_sets_chores(agents, team, settings):
    deployment = make_on(team, agents).deployment
    settings.HOST_ID = "agent2"
    assert (hosts.first_queue(deployment), list(hosts.deployments_coordinated_here())) == ("host.agent1", [])
    fall_silent(agents[0])
    assert (hosts.first_queue(deployment), list(hosts.deployments_coordinated_here())) == (
        "host.agent2",
        [deployment],
    )


def test_backups_that_wait_for_a_silent_host_take_no_turn_from_others(agents, team, sent):
    for name in ("one", "two"):
        make_operation(make_on(team, agents, name), "backup", state="running", queue=agents[0].queue)
    for name in ("three", "four"):
        make_on(team, agents[:1], name)
    BackupPolicy.objects.update(next_backup_at=timezone.now() - timedelta(days=1))
    healthy = make_on(team, agents[1:2], "five")
    BackupPolicy.objects.filter(pk=healthy.pk).update(next_backup_at=timezone.now())
    fall_silent(agents[0])
    schedule.start_due()
    assert [operation.database for operation in Operation.objects.filter(state="queued")] == [healthy]


def test_a_backup_in_an_agents_home_is_read_and_removed_only_there(agents, team, settings, api_as, owner):
    database = make_on(team, agents)
    far = make_backup(database, member="10.0.0.2:20001", download={"folder": "f", "parts_sha256": ""})
    near = make_backup(database, member="127.0.0.1:20001")
    assert locations.reading_queue(far, database.deployment) == "host.agent2"
    assert locations.reading_queue(near, database.deployment) == hosts.own_queue()
    assert api_as(owner).get(f"/api/v1/backups/{far.pk}/download/").json()["code"] == "backup_on_agent"
    assert list(locations.removable_here(database.backups.all())) == [near]
    settings.HOST_ID, settings.IS_AGENT = "agent2", True
    assert list(locations.removable_here(database.backups.all())) == [far]
