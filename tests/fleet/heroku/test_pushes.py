"""The calls that Changeover makes, to a server that plays Heroku and fails."""

import pytest
from django.db import connection

from controlplane.accounts.events import record_event
from controlplane.accounts.models import Event
from fleet import tasks
from fleet.heroku import drift, platform, resources, worker
from fleet.models import HerokuResource
from provisioning.databases import services as databases
from provisioning.engine import dispatch
from provisioning.hosts import after_restore
from provisioning.models import Deployment, Operation
from provisioning.models.logins import RotationState
from provisioning.runtime.operations import Requester
from provisioning.users import connection_strings
from tests.support.add_ons import database_of, end_operations, move_member, resource_of, uri_of
from tests.support.heroku import CLIENT_SECRET, Answer, error
from tests.support.rows.databases import make_operation

pytestmark = pytest.mark.usefixtures("wait")

DAY = 24 * 3600
FAILURES = [Answer(None), Answer(503, "<html>"), error(429, "rate_limit"), error(403, "forbidden")]


def change(add_on):
    move_member(add_on)
    record_event(database_of(add_on), "database_user.changed", "Something has happened.")


def test_a_change_that_nothing_announces_is_found_and_pushed_once(add_ons):
    add_on, other = add_ons.provisioned(), add_ons.provisioned()
    first = add_on.uri
    move_member(add_on)
    tasks.compare_heroku()
    tasks.compare_heroku()
    assert (add_on.pushes, len(other.pushes)) == ([first, uri_of(add_on)], 1)


def test_so_is_a_new_part_of_every_connection_string(add_ons, monkeypatch):
    add_on, before = add_ons.provisioned(), connection_strings.connection_uri
    monkeypatch.setattr(connection_strings, "connection_uri", lambda database: f"{before(database)}&new=true")
    tasks.compare_heroku()
    assert add_on.uri.endswith("&new=true")


def test_an_app_is_not_restarted_only_to_look_at_its_members_more_often(add_ons, wait, monkeypatch):
    present = connection_strings.connection_uri
    with monkeypatch.context() as released:
        old = lambda database: present(database).replace("&heartbeatFrequencyMS=2000", "")  # noqa: E731
        released.setattr(connection_strings, "connection_uri", old)
        add_on = add_ons.provisioned()
    tasks.compare_heroku()
    wait(2 * DAY)
    assert (len(add_on.pushes), "heartbeat" in add_on.uri) == (1, False)
    change(add_on)
    wait(60)
    assert (len(add_on.pushes), "heartbeatFrequencyMS=2000" in add_on.uri) == (2, True)


def test_a_large_fleet_is_compared_in_turns_and_in_few_queries(
    add_ons, wait, monkeypatch, django_assert_max_num_queries
):
    fleet = [add_ons.provisioned("single") for _ in range(5)]
    with django_assert_max_num_queries(7):
        drift.compare()
    monkeypatch.setattr(drift, "BATCH", 2)
    for add_on in fleet:
        move_member(add_on)
    for pushed in (2, 4, 5):
        wait(60)
        tasks.compare_heroku()
        assert sum(add_on.uri == uri_of(add_on) for add_on in fleet) == pushed


def request(database, kind):
    record_event(make_operation(database, kind), "operation.requested", "Requested.")


def test_an_operation_of_a_new_kind_is_followed_as_it_runs_and_no_longer(add_ons, heroku, wait):
    add_on = add_ons.provisioned()
    request(database_of(add_on), "of_a_later_release")
    wait()
    assert len(add_on.pushes) == 1
    move_member(add_on)
    wait(3)
    assert add_on.uri == uri_of(add_on)
    end_operations(add_on)
    wait(3)
    move_member(add_on)
    wait(3600)
    assert len(add_on.pushes) == 2


def test_an_operation_on_a_shared_deployment_reaches_its_sandboxes(add_ons, wait):
    first, second = add_ons.provisioned("sandbox"), add_ons.provisioned("sandbox")
    wait(3)
    request(database_of(first).deployment.database, "move_member")
    move_member(first)
    wait()
    assert [(add_on.uri, len(add_on.pushes)) for add_on in (first, second)] == [
        (uri_of(first), 2),
        (uri_of(second), 2),
    ]


def test_a_new_password_is_pushed_only_once_it_works(add_ons, wait):
    add_on = add_ons.provisioned()
    database = database_of(add_on)
    old = database.users.get()
    database.users.create(
        username="app-2", password="new", standing=RotationState.NEW, created_at=old.created_at
    )
    record_event(database, "database_user.rotated", "Rotated.")
    wait()
    assert len(add_on.pushes) == 1
    database.users.update(standing=RotationState.CURRENT)
    database.users.filter(pk=old.pk).update(standing=RotationState.OLD)
    wait(3)
    assert add_on.uri.startswith("mongodb://app-2:new@")


def test_a_worker_is_woken_after_the_commit(add_ons, monkeypatch, django_capture_on_commit_callbacks):
    add_on, sent = add_ons.provisioned(), []
    monkeypatch.setattr(dispatch, "send", lambda task, *_, **__: sent.append(task))
    with django_capture_on_commit_callbacks(execute=True):
        change(add_on)
        assert sent == []
    assert sent == ["tend_heroku"]


@pytest.mark.parametrize("call", ["token", "push", "provision"])
def test_a_provision_outlasts_each_failure_of_each_call(add_ons, heroku, wait, call):
    heroku.answers[call].extend(FAILURES)
    add_on = add_ons.created()
    for _ in FAILURES:
        wait(20)
        assert resource_of(add_on).failing_since
    wait(20)
    resource = resource_of(add_on)
    assert (add_on.state, add_on.pushes) == ("provisioned", [uri_of(add_on)])
    assert (resource.state, resource.problem, resource.failing_since) == ("provisioned", "", None)
    assert Event.objects.filter(kind="heroku.failing").count() == 1


@pytest.mark.parametrize(
    "body", ["<html>", [], {"access_token": "a\nb", "refresh_token": "c"}, "x" * 2**20], ids=range(4)
)
def test_an_answer_without_tokens_is_a_failure(add_ons, heroku, wait, body):
    heroku.answers["token"].append(Answer(200, body))
    add_on = add_ons.created()
    wait()
    assert resource_of(add_on).problem == "Exchanging the grant: Heroku's answer holds no token."
    wait(2)
    assert add_on.state == "provisioned"


def test_a_lost_answer_to_marking_it_provisioned_is_made_up_for(add_ons, heroku, wait):
    heroku.answers["provision"].append(Answer(None, takes=True))
    add_on = add_ons.created()
    wait()
    wait(2)
    assert (resource_of(add_on).state, resource_of(add_on).problem) == ("provisioned", "")


def test_an_expired_grant_is_reported_and_a_repeat_with_a_new_one_mends_it(add_ons, heroku, wait):
    add_on = add_ons.created()
    old_order = add_on.order
    wait(301)
    assert "The grant has expired" in resource_of(add_on).problem
    wait(3600)
    tasks.compare_heroku()
    assert heroku.calls == ["token"]
    add_on.new_grant()
    add_ons.provision(add_on)
    add_ons.send("post", body=old_order)
    wait()
    assert add_on.state == "provisioned"


@pytest.mark.parametrize(
    ("seconds", "calls"), [(9 * 3600, ["token", "push"]), (0, ["push", "token", "push"])]
)
def test_a_token_that_has_expired_or_was_revoked_is_refreshed(add_ons, heroku, wait, seconds, calls):
    add_on = add_ons.provisioned()
    add_on.access = None
    heroku.calls.clear()
    change(add_on)
    wait(seconds)
    assert (heroku.calls, add_on.uri) == (calls, uri_of(add_on))


def test_retries_back_off_never_end_and_send_the_latest_string(add_ons, heroku, wait):
    add_on, waits = add_ons.provisioned(), [0]
    heroku.standing["push"] = error(500, "internal_server_error")
    change(add_on)
    for _ in range(12):
        wait(waits[-1])
        resource = resource_of(add_on)
        waits.append((resource.due_at - resource.failing_since).total_seconds() - sum(waits))
        change(add_on)
        tasks.compare_heroku()
    assert waits[1:] == [2, 4, 8, 16, 32, 64, 128, 256, 300, 300, 300, 300]
    assert heroku.calls.count("push") == 13
    heroku.standing.clear()
    wait(300)
    assert add_on.pushes[1:] == [uri_of(add_on)]


def test_retry_after_is_obeyed_and_holds_up_no_other_add_on(add_ons, heroku, wait):
    first, second = add_ons.provisioned(), add_ons.provisioned()
    heroku.answers["push"].append(Answer(429, headers={"Retry-After": "90"}))
    change(first)
    wait()
    change(second)
    wait(89)
    assert (len(first.pushes), len(second.pushes)) == (1, 2)
    wait(1)
    assert first.uri == uri_of(first)


def test_a_push_that_only_seemed_to_fail_is_undone_when_the_string_changes_back(add_ons, heroku, wait):
    add_on = add_ons.provisioned()
    first, member = add_on.uri, database_of(add_on).deployment.members.first()
    heroku.answers["push"].append(Answer(504, takes=True))
    change(add_on)
    wait()
    assert add_on.uri != first
    member.save()
    wait(2)
    assert add_on.uri == first


def test_a_dead_workers_resource_is_taken_over_when_its_lease_ends(add_ons, wait):
    add_on = add_ons.provisioned()
    change(add_on)
    assert worker.take()
    change(add_on)
    wait(44)
    assert len(add_on.pushes) == 1
    wait(1)
    assert add_on.uri == uri_of(add_on)


@pytest.mark.parametrize("answer", [Answer(200, takes=True), Answer(504, takes=True)])
def test_a_stalled_workers_old_string_does_not_stay(add_ons, heroku, wait, monkeypatch, answer):
    add_on, call = add_ons.provisioned(), platform.call

    def stall(*request):
        monkeypatch.setattr(platform, "call", call)
        change(add_on)
        wait(60)
        heroku.answers["push"].append(answer)
        return call(*request)

    change(add_on)
    monkeypatch.setattr(platform, "call", stall)
    wait()
    assert [uri == uri_of(add_on) for uri in add_on.pushes] == [False, True, False, True]


def test_a_deprovision_during_the_exchange_leaves_no_token(add_ons, heroku, wait, monkeypatch):
    add_on, exchange = add_ons.created(), platform.exchange
    monkeypatch.setattr(platform, "exchange", lambda grant: (add_ons.deprovision(add_on), exchange(grant))[1])
    wait()
    assert (heroku.calls, resource_of(add_on).refresh_token) == (["token"], "")


def test_the_daily_review_mends_what_heroku_really_has_and_otherwise_only_reads(add_ons, heroku, wait):
    add_on = add_ons.provisioned()
    wait(DAY)
    assert (heroku.calls.count("config"), len(add_on.pushes)) == (2, 1)
    add_on.config["MONGODB_URI"] = "mongodb://late.invalid"
    wait(DAY)
    assert add_on.uri == uri_of(add_on)


def test_a_restored_control_plane_reports_a_newer_string_and_does_not_overwrite_it(add_ons, wait):
    rotated, unchanged = add_ons.provisioned(), add_ons.provisioned()
    rotated.config["MONGODB_URI"] = newer = "mongodb://app.2:unknown@db.invalid"
    wait(60)
    after_restore.cancel_stale_work()
    resources.review_all()
    for seconds in (1, 2 * DAY):
        wait(seconds)
        assert "Heroku has a newer connection string" in resource_of(rotated).problem
        assert (rotated.uri, resource_of(unchanged).problem, len(unchanged.pushes)) == (newer, "", 1)
    for add_on in (rotated, unchanged):
        change(add_on)
    wait()
    assert (rotated.uri, unchanged.uri, len(unchanged.pushes)) == (newer, uri_of(unchanged), 2)
    database_of(rotated).users.update(password="rotated-again")
    record_event(database_of(rotated), "database_user.rotated", "Rotated.")
    wait(300)
    assert (rotated.uri, resource_of(rotated).problem) == (uri_of(rotated), "")


def test_an_add_on_that_heroku_no_longer_knows_is_reported_and_keeps_its_data(add_ons, wait):
    add_on = add_ons.provisioned()
    add_on.state = "deprovisioned"
    wait(DAY)
    assert "If the add-on has been removed there" in resource_of(add_on).problem
    assert database_of(add_on).state == "ready"


def test_a_database_that_cannot_be_created_ends_the_add_on(add_ons, heroku, wait):
    add_on = add_ons.ordered()
    Deployment.objects.update(state="failed")
    end_operations(add_on, "failed", "The disk is full.")
    heroku.answers["deprovision"].append(Answer(503))
    wait()
    wait(2)
    assert (add_on.state, add_on.pushes, database_of(add_on).state) == ("deprovisioned", [], "deleting")
    assert resource_of(add_on).problem == "The database could not be created. The disk is full."


def test_one_that_has_been_in_use_is_never_given_up(add_ons):
    add_on = add_ons.provisioned()
    Deployment.objects.update(state="failed")
    tasks.compare_heroku()
    assert "no connection string" in resource_of(add_on).problem
    assert (add_on.state, Operation.objects.count()) == ("provisioned", 1)


@pytest.mark.parametrize("is_refused", [False, True])
def test_an_operators_delete_ends_the_add_on(add_ons, operator, wait, is_refused):
    add_on = add_ons.provisioned()
    if is_refused:
        add_on.access = add_on.refresh = None
    databases.delete_database(Requester(operator), database_of(add_on), backup=False)
    wait()
    resource = resource_of(add_on)
    assert (resource.state, add_on.state) == (
        "deprovisioned",
        "provisioned" if is_refused else "deprovisioned",
    )
    assert ("Check that Heroku no longer bills it" in resource.problem) == is_refused
    assert Operation.objects.get(kind="delete").step == "delete_members"


def test_no_secret_is_stored_or_logged_in_the_clear(add_ons, heroku, wait, caplog):
    caplog.set_level("DEBUG")
    add_on = add_ons.provisioned()
    heroku.standing["push"] = Answer(422, {"id": add_on.uri, "message": add_on.uri})
    change(add_on)
    wait()
    waiting = add_ons.ordered()
    with connection.cursor() as cursor:
        rows = []
        for model in (HerokuResource, Event):
            cursor.execute(f"SELECT * FROM {model._meta.db_table}")
            rows += cursor.fetchall()
    text = f"{rows} {caplog.text}"
    assert "Heroku answered HTTP 422" in text
    password = database_of(add_on).users.get().password
    assert [
        s for s in (password, add_on.access, add_on.refresh, waiting.grant, CLIENT_SECRET) if s in text
    ] == []
