"""Sandboxes on a real server of each series, with their steps run in this process."""

from contextlib import ExitStack

import pymongo
import pytest
from django.conf import settings
from pymongo.errors import ExecutionTimeout, OperationFailure

from controlplane.accounts.models import Event
from controlplane.refusals import Conflict
from insights.as_customer import as_customer
from provisioning.databases import adoption, create, failed_delete
from provisioning.databases import services as databases
from provisioning.domain.limits import Restriction
from provisioning.drivers import logins as login_driver
from provisioning.drivers import restrictions as roles
from provisioning.drivers import sandboxes
from provisioning.drivers.unix_users import UnixUser
from provisioning.engine import runner
from provisioning.engine.outcomes import Wait
from provisioning.limits import restrictions
from provisioning.models import Database, Deployment, Member, Version
from provisioning.models.logins import RotationState
from provisioning.runtime.members import leader
from provisioning.runtime.operations import Requester
from provisioning.users import connection_strings, sync
from tests.support.database_users import tend_after
from tests.support.plain_set import PlainSet
from tests.support.processes import free_port
from tests.support.programs import shared_mongod
from tests.support.rows.databases import make_underway
from tests.support.rows.sandboxes import open_all, request_sandbox, set_plan

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("sandboxes")]

UNAUTHORIZED = 13
OTHER_SERIES = [pytest.param(version, marks=pytest.mark.slow) for version in ("6.0.16", "7.0.34", "8.3.7")]


@pytest.fixture(scope="module", params=["8.0.23", *OTHER_SERIES])
def server(request):
    with PlainSet(shared_mongod(request.param), None, auth=True) as servers:
        yield servers


def finish(operation):
    runner.advance(operation.pk, settings.WORKERS["operations"])
    operation.refresh_from_db()
    return operation


@pytest.fixture
def make(server, team):
    """A sandbox's row, and its database as its connection string opens it."""
    with ExitStack() as clients:

        def make_one(name):
            creation = request_sandbox(team, name)
            open_all(server.members[0].address, server.key)
            assert finish(creation).state == "succeeded", creation.reason
            sandbox = Database.objects.get(pk=creation.database_id)
            client = pymongo.MongoClient(
                connection_strings.connection_uri(sandbox), timeoutMS=60_000, maxPoolSize=1
            )
            return sandbox, clients.enter_context(client).get_default_database()

        yield make_one


def allowed(attempts):
    """The names of those that the server did not refuse for lack of rights."""

    def is_refused(attempt):
        try:
            attempt()
        except OperationFailure as error:
            return error.code == UNAUTHORIZED
        return False

    return [name for name, attempt in attempts.items() if not is_refused(attempt)]


def test_a_sandbox_can_neither_see_nor_touch_its_neighbour(make):
    (_, ours), (_, theirs) = make("ours"), make("theirs")
    for data in (ours, theirs):
        data.people.insert_one({"_id": data.name})
    client, other = ours.client, {"db": theirs.name, "coll": "people"}
    across, admin = client[theirs.name], client.admin
    assert not allowed(
        {
            "find": across.people.find_one,
            "insert": lambda: across.people.insert_one({}),
            "listCollections": lambda: across.command("listCollections"),
            "dbStats": lambda: across.command("dbStats"),
            "usersInfo": lambda: across.command("usersInfo"),
            "drop": lambda: client.drop_database(theirs.name),
            "$out": lambda: ours.people.aggregate([{"$out": other}]),
            "$merge": lambda: ours.people.aggregate([{"$merge": {"into": other}}]),
            "rename in": lambda: admin.command(
                "renameCollection", across.people.full_name, to=f"{ours.name}.x"
            ),
            "rename out": lambda: admin.command(
                "renameCollection", ours.people.full_name, to=f"{theirs.name}.x"
            ),
            "all databases": lambda: admin.command("listDatabases", authorizedDatabases=False),
            "currentOp": lambda: admin.command("currentOp"),
            "$currentOp": lambda: admin.aggregate([{"$currentOp": {"allUsers": True}}]),
            "sessions": lambda: admin.aggregate([{"$listLocalSessions": {"allUsers": True}}]),
            "top": lambda: admin.command("top"),
            "getLog": lambda: admin.command("getLog", "global"),
            "serverStatus": lambda: admin.command("serverStatus"),
            "users": admin["system.users"].find_one,
        }
    )
    with pytest.raises(OperationFailure):
        ours.people.aggregate([{"$lookup": {"from": other, "pipeline": [], "as": "theirs"}}])
    assert client.list_database_names() == [ours.name]
    with theirs.people.find(batch_size=2) as cursor:
        theirs.people.insert_many({} for _ in range(5))
        next(cursor)
        running = list(admin.aggregate([{"$currentOp": {"idleConnections": True, "idleCursors": True}}]))
    assert running
    assert theirs.name not in str(running)


def test_neither_a_sandbox_nor_its_console_sets_anything_for_the_whole_process(make):
    sandbox, data = make("ours")
    admin = data.client.admin
    assert not allowed(
        {
            "slowms": lambda: data.command("profile", -1, slowms=0),
            "sampleRate": lambda: data.command("profile", 0, sampleRate=0.1),
            "setParameter": lambda: admin.command("setParameter", notablescan=True),
            "fsync": lambda: admin.command("fsync"),
            "createUser": lambda: data.command("createUser", "more", pwd="x", roles=[]),
        }
    )
    with as_customer(sandbox, writes=True, timeout=60) as console:
        assert not allowed({"slowms": lambda: console.command("profile", 0, slowms=0)})


def test_over_its_quota_it_only_shrinks_and_then_writes_again_on_the_same_connection(make):
    set_plan(storage_gb=2**-10)
    (sandbox, data), (_, neighbour) = make("full"), make("neighbour")
    data.spare.create_index("a")
    data.blobs.insert_many({"_id": n, "filler": bytes(2**16)} for n in range(24))
    # As the sampler would, with a figure for the neighbour that has since become false.
    Database.objects.sandboxes().update(stored_bytes=2**21)
    assert restrictions.enforce()
    with as_customer(sandbox, writes=True, timeout=60) as console:
        assert not allowed(
            {
                "insert": lambda: data.blobs.insert_one({}),
                "update": lambda: data.blobs.update_one({}, {"$set": {"more": 1}}),
                "findAndModify": lambda: data.blobs.find_one_and_update({}, {"$set": {"more": 1}}),
                "$out": lambda: data.blobs.aggregate([{"$out": "twin"}]),
                "$merge": lambda: data.blobs.aggregate([{"$merge": "twin"}]),
                "index": lambda: data.blobs.create_index("more"),
                "collection": lambda: data.command("create", "another"),
                "system.js": lambda: data["system.js"].insert_one({}),
                "console": lambda: console.blobs.insert_one({}),
            }
        )
    neighbour.notes.insert_one({})
    assert data.blobs.count_documents({}) == 24
    data.spare.drop_index("a_1")
    data.spare.drop()
    assert data.blobs.find_one_and_delete({"_id": 0})
    assert restrictions.enforce(only_recent=True)
    assert data.blobs.delete_many({"_id": {"$gt": 2}}).deleted_count == 21
    assert not restrictions.enforce(only_recent=True)
    data.blobs.insert_one({})
    assert not allowed({"slowms": lambda: data.command("profile", 0, slowms=0)})
    told = Event.objects.filter(kind__endswith="_quota").order_by("pk").values_list("database_id", "kind")
    assert list(told) == [(sandbox.pk, "sandbox.over_quota"), (sandbox.pk, "sandbox.under_quota")]


def test_a_sandbox_that_cannot_be_measured_lifts_no_neighbours_quota(make, monkeypatch):
    set_plan(storage_gb=2**-10)
    for _, data in (make("one"), make("two")):
        data.blobs.insert_one({"filler": bytes(2**21)})
    Database.objects.sandboxes().update(stored_bytes=2**21)
    measure = roles.usage

    def too_slow_once(*_):
        monkeypatch.setattr(roles, "usage", measure)
        raise ExecutionTimeout("operation exceeded time limit")

    monkeypatch.setattr(roles, "usage", too_slow_once)
    restrictions.enforce()
    assert Database.objects.filter(restriction="quota").count() == 1


def test_a_sandbox_stays_lost_after_its_owner_has_looked_for_its_data(make, server):
    (sandbox, _), (full, _) = make("lost"), make("full")
    endpoint = leader(sandbox.deployment)
    roles.apply(server.client(), full.namespace, Restriction.QUOTA, is_sandbox=True)
    sandboxes.drop(endpoint, sandbox.namespace)
    with as_customer(sandbox, timeout=60) as console:
        assert console.notes.find_one() is None
    with pytest.raises(Conflict, match="no longer has this sandbox"), as_customer(sandbox, writes=True):
        pass
    assert adoption.lost_sandboxes(sandbox.deployment) == [sandbox]


@pytest.fixture
def recover(server, monkeypatch):
    """`server` stands in for the restored backup. The lost one gives each of `answers`, and then the last."""

    def run(old, *answers):
        Member.objects.update(address="")
        set_plan(topology="standalone", members=[{}])
        heir = databases.new_shared(old.database.plan, old.version)
        operation = make_underway(heir, "restore", "shared_adopt", params={"recovers": str(old.pk)})
        heir.deployment.members.update(address=server.members[0].address)
        Deployment.objects.update(key=server.key)
        said, readiness = iter(answers), iter([Wait("a member is starting", 0)])
        monkeypatch.setattr(adoption, "_still_there", lambda _: next(said, answers[-1]))
        monkeypatch.setattr(create, "open_deployment", lambda _: next(readiness, None))
        assert finish(operation).state == "succeeded", operation.reason
        return list(heir.deployment.databases.sandboxes())

    return run


@pytest.mark.parametrize("looks", ["yes no", "yes yes no", "no no no yes"])
def test_a_sandbox_that_its_server_had_at_any_look_is_not_moved(make, recover, looks):
    (lost, _), (kept, _) = make("lost"), make("kept")
    answers = [{kept.namespace} if look == "yes" else None for look in looks.split()]
    assert recover(lost.deployment, *answers) == [lost]
    assert kept.deployment.members.get().should_run


def test_with_every_sandbox_within_its_quota_a_round_is_one_query(make, django_assert_num_queries):
    make("small")
    with django_assert_num_queries(1):
        assert not restrictions.enforce()


def test_a_delete_leaves_nothing_of_the_sandbox_and_all_of_its_neighbour(make, server):
    (sandbox, data), (_, neighbour) = make("old"), make("neighbour")
    for each in (data, neighbour):
        each.notes.insert_one({})
    with as_customer(sandbox, timeout=60):
        server.client()[data.name].command("profile", 2)
    deletion = finish(databases.delete_database(Requester(None), sandbox, backup=False))
    assert deletion.state == "succeeded", deletion.reason
    assert not allowed({"an open connection": lambda: data.notes.insert_one({})})
    root = server.client()
    traces = [root.admin[name].distinct("db") for name in ("system.users", "system.roles")]
    traces.append([role.partition(".")[0] for role in root.admin["system.roles"].distinct("role")])
    for names in (root.list_database_names(), *traces):
        assert (data.name in names, neighbour.name in names) == (False, True)
    assert neighbour.notes.count_documents({}) == 1
    sandbox.refresh_from_db()
    assert (sandbox.state, sandbox.deployment.state, sandbox.users.count()) == ("deleted", "ready", 0)


@pytest.mark.parametrize("rights", ["read_write", "read"])
def test_an_attempt_that_outlasts_the_delete_leaves_no_user_and_no_role(make, server, monkeypatch, rights):
    def left():
        own = {"_id": {"$regex": sandbox.namespace}}
        return [server.client().admin[name].distinct("_id", own) for name in ("system.users", "system.roles")]

    def ensure_late(*arguments):
        assert finish(databases.delete_database(Requester(None), sandbox, backup=False)).state == "succeeded"
        ensure(*arguments)

    (sandbox, _), ensure = make("old"), login_driver.ensure
    sandbox.users.create(username="late", password="secret", rights=rights, standing=RotationState.NEW)
    monkeypatch.setattr(login_driver, "ensure", ensure_late)
    monkeypatch.setattr(sync, "ATTEMPT_SECONDS", 120)
    sync.apply_pending(sandbox)
    assert f"{sandbox.namespace}.customer" not in left()[1]
    tend_after(minutes=1)
    assert (left(), sandbox.removed_users.count()) == ([[], []], 0)


def test_a_delete_that_cannot_reach_the_server_leaves_the_sandbox_as_it_was(make, settings, monkeypatch):
    sandbox, data = make("kept")
    address = Member.objects.get().address
    Member.objects.update(address=f"127.0.0.1:{free_port()}")
    settings.MEMBER_DEADLINE_SECONDS = 0
    monkeypatch.setattr(failed_delete, "DEADLINE_SECONDS", 0)
    deletion = finish(databases.delete_database(Requester(None), sandbox, backup=False))
    assert (deletion.state, "Nothing was removed" in deletion.reason) == ("failed", True)
    Member.objects.update(address=address)
    sandbox.refresh_from_db()
    assert sandbox.state == "ready"
    data.notes.insert_one({})


def test_a_delete_that_has_begun_to_remove_data_does_not_serve_the_rest(make, settings, monkeypatch):
    def fail(*_):
        raise ExecutionTimeout("it took too long")

    sandbox, _ = make("going")
    settings.MEMBER_DEADLINE_SECONDS = 0
    monkeypatch.setattr(sandboxes, "revoke_access", fail)
    deletion = finish(databases.delete_database(Requester(None), sandbox, backup=False))
    sandbox.refresh_from_db()
    assert (deletion.state, sandbox.state) == ("failed", "deleting")


def test_a_sandbox_whose_server_could_not_start_fails_and_can_be_deleted(team):
    creation = request_sandbox(team, "early")
    Deployment.objects.update(state="failed")
    assert finish(creation).state == "failed"
    assert creation.reason.startswith("No shared server could be started on MongoDB 8.0.23.")
    sandbox = Database.objects.get(pk=creation.database_id)
    assert sandbox.state == "failed"
    assert finish(databases.delete_database(Requester(None), sandbox)).state == "succeeded"


def test_a_shared_server_whose_version_is_deleted_as_it_is_asked_for_fails_at_once(team, monkeypatch):
    # Only `up` makes the home's Unix user.
    monkeypatch.setattr("provisioning.runtime.members.member_user", lambda: UnixUser.named("nobody"))
    shared = request_sandbox(team, "early", "7.0.34").deployment
    Version.objects.filter(version="7.0.34").delete()
    opening = finish(shared.database.operations.get())
    assert (opening.state, "deleted from the catalogue" in opening.reason) == ("failed", True)
