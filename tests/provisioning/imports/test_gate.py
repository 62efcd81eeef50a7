"""The write gate, judged by what a real server lets each login do."""

from contextlib import ExitStack

import pytest
from django.urls import reverse
from django.utils import timezone

from insights.as_customer import as_customer, page_clients
from insights.indexes import usage
from insights.indexes.models import IndexUse
from provisioning.backups import policies
from provisioning.domain.limits import Restriction
from provisioning.drivers import restrictions as driver
from provisioning.drivers import role_guards
from provisioning.engine.steps import Task
from provisioning.hosts import after_restore
from provisioning.imports import gate
from provisioning.limits import restrictions
from provisioning.models import BackupPolicy, Database, Host, Operation
from tests.support.database_users import UNAUTHORIZED, Users, data_at
from tests.support.inside import database_on
from tests.support.migrating import refusal_of, run_tasks
from tests.support.plain_set import PlainSet
from tests.support.programs import shared_mongod
from tests.support.rows.databases import make_operation

pytestmark = pytest.mark.real

CHANGES = {
    "insert": lambda db: db.orders.insert_one({}),
    "update": lambda db: db.orders.update_one({}, {"$set": {"a": 1}}),
    "delete": lambda db: db.orders.delete_many({}),
    "create": lambda db: db.create_collection("new"),
    "index": lambda db: db.orders.create_index("b"),
    "drop index": lambda db: db.orders.drop_indexes(),
    "collMod": lambda db: db.command("collMod", "orders", validator={"a": 1}),
    "$out": lambda db: db.orders.aggregate([{"$out": "other"}]),
    "rename": lambda db: db.orders.rename("renamed"),
    "bucket": lambda db: db["system.buckets.series"].insert_one({}),
    "script": lambda db: db["system.js"].insert_one({}),
    "profile": lambda db: db.command("profile", 2),
    "compact": lambda db: db.command("compact", "orders"),
    "drop views": lambda db: db["system.views"].drop(),
    "drop": lambda db: db.orders.drop(),
    "drop database": lambda db: db.command("dropDatabase"),
}


@pytest.fixture(scope="module")
def servers():
    with PlainSet(shared_mongod("8.0.23"), None, auth=True) as running:
        yield running
        page_clients.close_idle()


@pytest.fixture
def database(servers, team):
    database = database_on(servers, team)
    BackupPolicy.objects.create(database=database)
    servers.client()[database.namespace].orders.insert_one({})
    yield database
    run_tasks(database, Task(gate.open_writes))


def privileges(servers, roles):
    found = servers.client().admin.command("rolesInfo", roles, showPrivileges=True)["roles"]
    return {
        (role["role"], str(sorted(({"db": ""} | each["resource"]).items())), action)
        for role in found
        for each in role["inheritedPrivileges"]
        for action in each["actions"]
    }


def test_no_login_changes_anything_until_the_gate_opens(servers, database, api_as, member):
    users = Users(api_as(member), database)
    uris = [users.add("app"), users.add("boss", "admin")]
    roles = list(servers.client().admin["system.roles"].find({}, {"_id": 0, "role": 1, "db": 1}))
    before = privileges(servers, roles)
    run_tasks(database, Task(gate.hold_writes), Task(gate.hold_writes))
    # These need roles that do not exist yet.
    late = users.post("", 201, name="late", rights="admin", databases=[database.namespace, "other"])
    uris += [late["uri"], users.post("app/rotate/", 200)["uri"]]
    driver.apply(servers.client(), database.namespace, Restriction.NONE, is_sandbox=False)
    driver.apply(servers.client(), database.namespace, Restriction.FILES, is_sandbox=False)
    assert restrictions.reconcile(database)
    with ExitStack() as stack:
        opened = [stack.enter_context(data_at(uri)) for uri in uris]
        opened.append(stack.enter_context(as_customer(database, writes=True, timeout=120)))
        for db in opened:
            assert db.orders.count_documents({}) == 1
            refusals = {
                name: refusal_of(lambda change=change, db=db: change(db)) for name, change in CHANGES.items()
            }
            assert refusals == dict.fromkeys(CHANGES, UNAUTHORIZED)
        assert refusal_of(lambda: opened[2].client.other.notes.insert_one({})) == UNAUTHORIZED
        run_tasks(database, Task(gate.open_writes), Task(gate.open_writes))
        assert [refusal_of(lambda db=db: db.orders.insert_one({})) for db in opened] == [None] * 5
        opened[2].client.other.command("dropDatabase")
        assert refusal_of(lambda: CHANGES["bucket"](opened[1])) != UNAUTHORIZED
    assert privileges(servers, roles) == before


def test_the_pages_say_why_and_lead_to_the_migration(database, api_as, member, client):
    Users(api_as(member), database).add("app")
    run_tasks(database, Task(gate.hold_writes))
    operation = make_operation(database, "migrate")
    client.force_login(member)
    for page in ("database", "users"):
        text = client.get(reverse(f"provisioning:{page}", args=[database.pk])).text
        notice = text.partition('id="write-gate"')[2].partition("</div>")[0]
        assert "has not been cut over" in notice
        assert reverse("provisioning:operation", args=[operation.pk]) in notice
        assert "At a limit" not in text
    operation.delete()


def test_backups_and_the_count_of_index_use_begin_at_the_cutover(database):
    run_tasks(database, Task(gate.hold_writes))
    policies.replan(database)
    usage.count(database)
    policy = BackupPolicy.objects.get(database=database)
    assert (policy.next_backup_at, policy.backup_due_at, IndexUse.objects.count()) == (None, None, 0)
    run_tasks(database, Task(gate.open_writes))
    usage.count(database)
    assert BackupPolicy.objects.get(database=database).next_backup_at <= timezone.now()
    assert {use.since for use in IndexUse.objects.all()} == {database.cut_over_at}


@pytest.mark.parametrize("cutover", ["none", "since the archive", "decided in the archive"])
def test_a_restored_control_plane_finds_out_whether_it_was_cut_over(
    cutover, servers, database, api_as, member, monkeypatch
):
    uri = Users(api_as(member), database).add("app")
    run_tasks(database, Task(gate.hold_writes))
    Operation.objects.all().delete()
    Database.objects.update(has_served=False)
    migration = make_operation(database, "migrate")
    if cutover == "since the archive":
        role_guards.open_writes(servers.client())
    elif cutover == "decided in the archive":
        Operation.objects.update(memory=migration.memory | {"is_ending": True})
    gate.finish_cutovers()
    assert Database.objects.get().is_migrating, "That is the operation's to do, while it runs."
    monkeypatch.setattr(after_restore, "review_access", list)
    after_restore.cancel_stale_work()
    assert Database.objects.get().has_served, "A delete would take no last backup."
    Host.objects.update(awaits_inventory=False)
    gate.finish_cutovers()
    with data_at(uri) as data:
        refusal = refusal_of(lambda: data.orders.insert_one({}))
    is_backed_up = bool(BackupPolicy.objects.get(database=database).next_backup_at)
    expected = (UNAUTHORIZED, True, False) if cutover == "none" else (None, False, True)
    assert (refusal, Database.objects.get().is_migrating, is_backed_up) == expected
