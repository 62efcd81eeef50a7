"""Plans, sub-workflows, undo, approvals and second deployments, with steps of the test's own."""

import random
from dataclasses import replace
from datetime import timedelta

import pytest
from bson import Int64
from django.utils import timezone

from controlplane.accounts.models import Event
from provisioning.databases import services as databases
from provisioning.engine import workflows
from provisioning.engine.memory import Memory, State
from provisioning.engine.outcomes import INTERNAL_ERROR, Ask, Call, Done, Fail, Next, OnHost, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import STEPS, Task
from provisioning.models import Operation, OperationKind, OperationState
from provisioning.operations import controls
from provisioning.runtime.operations import Requester
from tests.support.engine import advanced, later
from tests.support.rows.databases import make_database, make_operation

pytestmark = pytest.mark.django_db


class Named(State):
    name: str = ""
    looks: int = 0


class Total(State):
    count: int = 0


@pytest.fixture
def database(team):
    return make_database(team)


def planned(database, *tasks, **fields):
    memory = Memory()
    memory.push(Call(tasks))
    return make_operation(database, "backup", memory.task.step, memory=memory.as_json(), **fields)


@pytest.fixture
def log():
    return []


@pytest.fixture
def say(define, log):
    """`say(name)` is a task that logs its name. It fails if that begins with "!"."""

    def action(run: Run[Named]):
        log.append(run.state.name)
        return Fail(run.state.name) if run.state.name.startswith("!") else Done()

    step = define(say=action)
    return lambda name, *undo: Task(step, Named(name), undo)


def test_every_kind_has_a_workflow():
    assert sorted(workflows.kinds(lambda workflow: True)) == sorted(OperationKind.values)


def test_a_failure_runs_its_tasks_undo_in_place_of_the_rest_and_is_the_result(database, say, log):
    tasks = [say("a", say("undo a")), say("!b", say("undo b"), say("then")), say("c")]
    operation = advanced(planned(database, *tasks))
    assert (log, operation.state, operation.reason) == (["a", "!b", "undo b", "then"], "failed", "!b")


def test_an_undo_that_fails_ends_at_once_with_its_own_reason(database, say, log):
    operation = advanced(planned(database, say("!a", say("!undo", say("never")), say("nor this"))))
    assert (log, operation.reason) == (["!a", "!undo"], "!undo")


@pytest.mark.parametrize(
    ("name", "expected"), [("x", ["x", "then", "last"]), ("!x", ["!x", "otherwise !x", "last"])]
)
def test_a_caller_goes_on_by_how_its_sub_workflow_ended(database, define, say, log, name, expected):
    then = define(then=lambda run: log.append("then") or Done())
    otherwise = define(otherwise=lambda run: log.append(f"otherwise {run.memory.returned.reason}") or Done())
    caller = define(caller=lambda run: Call([say(name)], then, otherwise))
    assert advanced(planned(database, Task(caller), say("last"))).state == "succeeded"
    assert log == expected


def test_a_failure_that_nobody_handles_runs_each_callers_undo(database, define, say, log):
    caller = define(caller=lambda run: Call([say("!x", say("inner"))]))
    operation = advanced(planned(database, Task(caller, undo=[say("outer")]), say("never")))
    assert (log, operation.reason) == (["!x", "inner", "outer"], "!x")


def test_each_task_has_its_own_state_and_reaches_its_callers_across_workers(database, define):
    def count(run: Run[Named]):
        run.state.looks += 1
        run.enclosing(Total).count += 1
        return Done() if run.state.looks == 2 else Wait("it is slow", 30)

    def call(run: Run[Total]):
        return Call([Task(STEPS["count"])] * 2, then=STEPS["report"])

    def report(run: Run[Total]):
        return Done(reason=f"{run.state.count} looks")

    operation = planned(database, Task(define(call=call, count=count, report=report)))
    for minutes in range(3):
        with later(60 * minutes):
            advanced(operation)
    assert operation.reason == "4 looks"


def test_state_may_hold_a_64_bit_number_as_pymongo_gives_it(database, define):
    def count(run: Run[Total]):
        run.state.count = Int64(2**40)
        return Wait("later", 5)

    operation = advanced(planned(database, Task(define(count=count))))
    assert Memory.of(operation).task.state == {"count": 2**40}


def test_tasks_side_by_side_take_turns_with_their_own_timeline_entries_across_hosts(database, define, log):
    def work(run: Run[Named]):
        run.begin("work", run.state.name)
        log.append(run.state.name)
        run.state.looks += 1
        if run.state.looks < len(run.state.name):
            return Wait("it is slow", 0)
        run.end(f"{run.state.name} has ended")
        return Done()

    step = replace(define(work=work), on=lambda run: f"host.{run.state.name[0]}")
    STEPS[step.name] = step
    both = define(
        both=lambda run: Call([Task(step, Named("aaa")), Task(step, Named("bb"))], side_by_side=True)
    )
    operation = advanced(planned(database, Task(both)), ["operations"])
    while not operation.is_finished:
        advanced(operation, [operation.queue])
    assert (operation.state, log) == ("succeeded", ["aaa", "bb", "aaa", "bb", "aaa"])
    entries = [(entry.title, entry.detail, entry.state) for entry in operation.steps.all()]
    assert entries == [("aaa", "aaa has ended", "done"), ("bb", "bb has ended", "done")]


def test_a_task_that_keeps_passing_its_turn_still_meets_its_deadline(database, define):
    def stuck(run):
        run.begin("work", f"Task {id(run.memory.task)}")
        return Wait("it is stuck", 0.02)

    step = define(deadline=0.3, stuck=stuck)
    operation = advanced(
        planned(database, Task(define(both=lambda run: Call([Task(step)] * 2, side_by_side=True))))
    )
    assert (operation.state, operation.reason) == ("failed", "Late: it is stuck")
    assert [entry.state for entry in operation.steps.all()] == ["failed", "failed"]


def test_a_step_cannot_hand_its_state_to_one_of_another_type(database, define, say):
    other = say("x").step
    operation = advanced(planned(database, Task(define(first=lambda run: Next(other)))))
    assert operation.reason == f"Waiting: {INTERNAL_ERROR}"


def test_a_first_step_goes_to_its_host_before_it_runs(database, define):
    operation = advanced(planned(database, Task(define(on=lambda run: "host.b", there=lambda run: Done()))))
    assert (operation.state, operation.queue) == ("running", "host.b")
    assert advanced(operation, ["host.b"]).state == "succeeded"


def random_plan(rng, depth=0):
    """Pairs of a name or a called plan, and an undo."""
    return [
        (
            random_plan(rng, depth + 1)
            if depth < 2 and rng.random() < 0.3
            else f"{rng.choice('!...')}{rng.random()}",
            random_plan(rng, depth + 1) if depth < 2 and rng.random() < 0.5 else [],
        )
        for _ in range(rng.randint(1, 3))
    ]


def by_recursion(plan, log, is_undoing=False):
    """Returns the failure, if there is one."""
    for work, undo in plan:
        if isinstance(work, list):
            failure = by_recursion(work, log)
        else:
            failure = log.append(work) or (work if work.startswith("!") else None)
        if failure:
            return failure if is_undoing else by_recursion(undo, log, True) or failure
    return None


@pytest.mark.parametrize("seed", range(40))
def test_the_stored_stack_runs_any_plan_as_plain_recursion_would(say, seed):
    plan, calls, expected, log = random_plan(random.Random(seed)), {}, [], []

    def tasks(pairs):
        calls.update({str(work): work for work, _ in pairs if isinstance(work, list)})
        return [say(str(work), *tasks(undo)) for work, undo in pairs]

    memory, result = Memory(), None
    memory.push(Call(tasks(plan)))
    while not result:
        memory = Memory.of(Operation(memory=memory.as_json()))
        if (name := memory.task.state["name"]) in calls:
            memory.push(Call(tasks(calls[name])))
        else:
            log.append(name)
            result = memory.end_task(Done(OperationState.FAILED, name) if name.startswith("!") else Done())
    assert (result.reason or None, log) == (by_recursion(plan, expected), expected)


@pytest.fixture
def asking(database, define):
    def ask(run):
        if run.operation.cancel_requested:
            return Done(OperationState.CANCELLED)
        if not run.is_approved:
            return Ask("the copy is ready", "Cut over", 3600)
        return Done() if run.operation.queue == "host.b" else OnHost("host.b")

    return advanced(planned(database, *[Task(define(deadline=1, ask=ask))] * 2))


def test_a_step_waits_for_a_person_for_days_and_says_so_once(asking):
    for days in range(1, 4):
        with later(days * 86400):
            assert timezone.now() - advanced(asking).progressed_at < timedelta(seconds=5)
    assert (asking.state, asking.asks, asking.reason) == ("running", "Cut over", "Waiting: the copy is ready")
    assert Event.objects.filter(kind="operation.awaiting_approval").count() == 1


def test_an_approval_wakes_the_step_lasts_across_hosts_and_serves_no_later_step(
    asking, api_as, member, viewer
):
    url = f"/api/v1/operations/{asking.pk}/approve/"
    shown = api_as(viewer).get(f"/api/v1/operations/{asking.pk}/").json()
    assert (shown["awaiting"], shown["is_rolling_back"]) == ("cut_over", False)
    assert api_as(viewer).post(url, {"action": "cut_over"}, format="json").status_code == 403
    refused = api_as(member).post(url, {"action": "go_ahead_anyway"}, format="json")
    assert refused.json()["code"] == "cannot_approve"
    approved = api_as(member).post(url, {"action": "cut_over"}, format="json")
    assert (approved.status_code, approved.json()["awaiting"]) == (202, None)

    advanced(asking, ["operations", "host.b"])
    assert (len(Memory.of(asking).frames[0].tasks), asking.is_approved, asking.asks) == (1, False, "Cut over")


def test_the_page_offers_the_approval_and_a_cancel_is_heard_at_once(asking, browse_as, member):
    client, page = browse_as(member), f"/operations/{asking.pk}/"
    assert 'value="cut_over">Cut over</button>' in client.get(page).text
    client.post(f"{page}cancel/")
    assert advanced(asking).state == "cancelled"
    assert ">Cut over</button>" not in client.get(page).text


def test_a_cancel_withdraws_the_question_and_the_rollback_may_ask_its_own(database, define, member):
    undo = define(undo=lambda run: Done() if run.is_approved else Ask("a cursor is open", "Go ahead"))
    wait = define(
        wait=lambda run: Fail("No.") if run.operation.cancel_requested else Ask("ready", "Go ahead")
    )
    operation = advanced(planned(database, Task(wait, undo=[Task(undo)])))
    Operation.objects.filter(pk=operation.pk).update(kind="change_version")
    assert controls.cancel(member, operation).awaiting is None
    assert (advanced(operation).can_approve, operation.due_at > timezone.now()) == (True, True)
    controls.approve(member, operation, "go_ahead")
    assert advanced(operation).reason == "No."


def test_an_operation_with_two_deployments_waits_for_both_and_holds_both(team, database, define):
    define(slow=lambda run: Wait("it is slow", 30), quick=lambda run: Done())
    other = make_database(team, "other")
    before = advanced(make_operation(other, step="slow"))
    both = make_operation(database, step="slow", second_deployment=other.deployment)
    behind = [make_operation(each, step="quick") for each in (database, other)]
    assert [advanced(each).state for each in (both, *behind)] == ["queued"] * 3

    Operation.objects.filter(pk=before.pk).update(state="failed")
    # Even if another host's clock has put it first.
    assert advanced(both).state == "running"
    Operation.objects.filter(pk=behind[1].pk).update(created_at=timezone.now() - timedelta(hours=1))
    assert [advanced(each).state for each in behind] == ["queued"] * 2

    Operation.objects.filter(pk=both.pk).update(state="succeeded")
    assert [advanced(each).state for each in behind] == ["succeeded"] * 2


def test_deleting_its_second_database_pre_empts_it(team, database, owner):
    other = make_database(team, "other")
    both = make_operation(database, state="running", second_deployment=other.deployment)
    databases.delete_database(Requester(owner), other)
    assert Operation.objects.get(pk=both.pk).state == "cancelled"
