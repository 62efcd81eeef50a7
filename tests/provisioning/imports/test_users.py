"""Users that a migration brings, judged by logging in to real servers."""

import secrets

import pytest
from django.db import transaction

from controlplane.accounts.models import Event
from provisioning.databases import create
from provisioning.domain.limits import Restriction
from provisioning.drivers import customers, restrictions, source_users
from provisioning.engine.steps import Task
from provisioning.imports import gate
from provisioning.imports.users import BringState, bring
from provisioning.models import Database, DatabaseUser
from provisioning.models.logins import RotationState
from provisioning.recovery import users as recovery
from provisioning.runtime import members
from provisioning.users import brought, inventory, services, sync
from tests.support.database_users import (
    LOGIN_REFUSED,
    UNAUTHORIZED,
    Users,
    data_at,
    refusal_of_write,
    tend_after,
)
from tests.support.inside import database_on
from tests.support.migrating import logged_in, refusal_of, run_tasks
from tests.support.plain_set import PASSWORD, PlainSet
from tests.support.programs import shared_mongod
from tests.support.rows.databases import make_database

pytestmark = pytest.mark.real

ANN = "Ann.Lee@example.com"
SHOP = {"role": "readWrite", "db": "shop"}
THEIRS = {
    ("admin", ANN): [SHOP, {"role": "read", "db": "logs"}],
    ("shop", "app"): [SHOP],
    ("admin", "app"): [{"role": "read", "db": "shop"}],
    ("shop", "app.2"): [SHOP],
    ("admin", "saver"): ["backup", "readAnyDatabase"],
    ("shop", "owner"): ["dbOwner"],
}


@pytest.fixture(scope="module")
def source():
    with PlainSet(shared_mongod("6.0.16"), None, auth=True) as servers:
        for (home, name), roles in THEIRS.items():
            servers.client()[home].command("createUser", name, pwd=PASSWORD, roles=roles)
        yield servers


@pytest.fixture(scope="module")
def target():
    with PlainSet(shared_mongod("8.0.23"), None, auth=True) as servers:
        yield servers


class Move:
    def __init__(self, source, target, database, api):
        self.source, self.target, self.database = source, target, database
        self.users, self.address = Users(api, database), target.members[0].address

    def bring(self, *before, uri="", **state):
        task = Task(bring, BringState(**state))
        return (
            run_tasks(self.database, *before, task, secret=uri or self.source.uri("saver"))
            .steps.last()
            .detail
        )

    def client(self, name, home="admin", password=PASSWORD, **options):
        return logged_in(self.address, name, password, home, **options)

    def write(self, name, home="admin", password=PASSWORD, into="shop", **options):
        with self.client(name, home, password, **options) as client:
            return refusal_of(lambda: client[into].notes.insert_one({}))

    def wipe(self):
        self.target.client().admin["system.users"].delete_many({})
        self.target.client().admin["system.roles"].delete_many({})


@pytest.fixture
def move(source, target, team, api_as, member, settings):
    settings.COPY_ALLOWED_NETWORKS = ["127.0.0.1/32"]
    database = database_on(target, team)
    database.namespace = "shop"
    database.save()
    database.users.create(username="app", password=secrets.token_hex(20))
    move = Move(source, target, database, api_as(member))
    move.wipe()
    create.add_users(members.leader(database.deployment), database)
    move.summary = move.bring()
    return move


def privileges(servers, home, name):
    (user,) = servers.client()[home].command("usersInfo", name, showPrivileges=True)["users"]
    return {(str(p["resource"]), action) for p in user["inheritedPrivileges"] for action in p["actions"]}


def test_users_log_in_as_on_the_source_and_get_no_more(move):
    assert "Copied 7 users" in move.summary
    assert "Not copied: monitor." in move.summary
    for mechanism in ("SCRAM-SHA-1", "SCRAM-SHA-256"):
        assert move.write(ANN, authMechanism=mechanism) is None
    assert [move.write("app", "shop"), move.write("app"), move.write(ANN, into="logs")] == [None, 13, 13]
    assert refusal_of_write(move.users.get("connection/")["uri"]) is None
    move.target.add_user("twin", *THEIRS["admin", ANN])
    assert privileges(move.target, "admin", ANN) == privileges(move.target, "admin", "twin")
    listed = {
        u["name"]: (u["username"], u["auth_source"], u["is_brought"])
        for u in move.users.get("users/")["results"]
    }
    assert (
        listed.items()
        >= {
            "default": ("default", "shop", False),
            "app": ("app", "shop", True),
            "app-admin": ("app", "admin", True),
            "ann-lee-example-com": (ANN, "admin", True),
        }.items()
    )
    assert move.users.get("users/app/connection/")["code"] == "password_unknown"
    stored_key = (
        move.target.client()
        .admin["system.users"]
        .find_one({"user": ANN})["credentials"]["SCRAM-SHA-1"]["storedKey"]
    )
    assert stored_key not in str([*Event.objects.values(), *move.database.operations.values()])


@pytest.mark.slow
def test_a_brought_user_is_rotated_removed_and_bound_by_the_allow_list(move):
    rotated = move.users.post("app/rotate/", 200)
    assert (rotated["username"], rotated["old_username"]) == ("app.3", "app")
    assert [refusal_of_write(rotated["uri"]), move.write("app", "shop"), move.write("app.2", "shop")] == [
        None
    ] * 3
    assert privileges(move.target, "shop", "app.3") == privileges(move.target, "shop", "app")
    move.users.post("app/retire/", 200, username="app")
    assert [move.users.remove(name) for name in ("app", "default", "owner")] == [204, 409, 204]
    assert [move.write("app", "shop"), move.write("owner", "shop"), move.write("app")] == [18, 18, 13]
    for networks, refusal in ((["203.0.113.0/24"], LOGIN_REFUSED), ([], None)):
        move.database.allow_list = networks
        move.database.save()
        sync.match_rows(members.leader(move.database.deployment), move.database)
        assert move.write(ANN) == refusal


@pytest.mark.slow
def test_the_second_pass_brings_passwords_and_undoes_nothing(move):
    theirs = move.source.client().admin
    theirs.command("createUser", "changing", pwd=PASSWORD, roles=[SHOP])
    theirs.command("createUser", "dropped", pwd=PASSWORD, roles=[SHOP])
    move.bring(Task(gate.hold_writes))
    assert move.write("changing") == UNAUTHORIZED
    assert move.users.remove("ann-lee-example-com") == 204
    move.users.add("bob")
    theirs.command("updateUser", "changing", pwd="another", roles=[{"role": "read", "db": "shop"}])
    theirs.command("dropUser", "dropped")
    move.source.client().shop.command("createUser", "bob", pwd=PASSWORD, roles=["readWrite"])
    try:
        with move.client("changing") as connected:
            connected.shop.notes.find_one()
            summary = move.bring(Task(gate.open_writes), is_cut_over=True)
            connected.shop.notes.insert_one({})
    finally:
        theirs.command("dropUser", "changing")
        move.source.client().shop.command("dropUser", "bob")
    assert summary == (
        "New passwords: changing. Not copied, since a user here has the same name: bob. "
        "Kept as they were, though the source no longer offers them: dropped."
    )
    tries = [move.write("changing"), move.write("changing", password="another"), move.write(ANN)]
    assert [*tries, move.write("dropped"), move.write("bob", "shop")] == [18, None, 18, None, 18]
    assert "as they were" in move.bring(uri=move.source.uri("saver", "wrong"), is_cut_over=True)


@pytest.mark.slow
def test_no_admin_reads_a_hash_while_a_password_is_a_persons(move):
    def looks(client):
        reads = (client.admin["system.users"].find_one, lambda: client.admin.command("getLog", "global"))
        return list(map(refusal_of, reads))

    with move.client("root") as root, data_at(move.users.add("boss", "admin")) as boss:
        assert looks(root) == looks(boss.client) == [UNAUTHORIZED] * 2
        assert refusal_of(lambda: root.admin.command("createUser", "x", pwd="x", roles=[])) == UNAUTHORIZED
        for row in move.database.users.exclude(login_name=""):
            assert move.users.remove(row.name) == 204
        assert looks(boss.client) == [None] * 2


@pytest.mark.slow
def test_brought_users_outlast_lost_rows_lost_servers_and_a_failed_delete(move, team):
    database, primary = move.database, members.leader(move.database.deployment)
    columns = ("username", "login_name", "auth_source", "rights", "databases", "read_databases", "standing")
    before = set(map(str, database.users.values_list(*columns)))
    database.users.exclude(login_name="").delete()
    inventory.schedule_for_all()
    assert inventory.take(database)
    assert set(map(str, database.users.values_list(*columns))) == before

    move.wipe()
    inventory.prepare_recovery(database)
    assert recovery._settle(primary, database, is_outdated=False)
    assert move.write(ANN) is None

    customers.suspend_users(primary, "shop", [row.username for row in database.users.all()])
    assert move.write(ANN) == UNAUTHORIZED
    sync.match_rows(primary, database)
    assert move.write(ANN) is None

    restrictions.apply(move.target.client(), "shop", Restriction.FILES, is_sandbox=False)
    with move.client(ANN) as client:
        assert [refusal_of(lambda n=name: client.shop[n].insert_one({})) for name in ("notes", "new")] == [
            None,
            13,
        ]

    copy = Database.objects.create(team=team, name="copy", namespace="shop", deployment=database.deployment)
    with transaction.atomic():
        services.copy_users(database, copy)
    move.wipe()
    create.add_users(primary, copy)
    assert [move.write(ANN), move.write("app", "shop")] == [None, None]
    assert DatabaseUser.objects.filter(database=copy).count() == len(before)


@pytest.mark.parametrize(
    ("login", "coming", "unseen"),
    [
        (("app", "shop"), ["app"], "other users in admin, shop and logs"),
        (("owner", "shop"), ["app", "app.2", "owner"], "other users in admin and logs"),
    ],
)
def test_a_login_brings_those_it_can_see_and_is_told_the_right_it_lacks(source, login, coming, unseen):
    with logged_in(source.members[0].address, login[0], PASSWORD, login[1]) as client:
        found = source_users.survey(client, ["shop", "logs"])
    assert [user.name for user in found.coming] == coming
    assert unseen in found.unseen
    assert "find on admin.system.users" in found.unseen


@pytest.mark.slow
def test_the_cutover_repeats_what_a_source_of_our_own_did_to_its_users(target, team, api_as, member):
    source, database = make_database(team, "old"), database_on(target, team)
    source.users.all().delete()
    for name in ("app", "kept", "unwanted"):
        source.users.create(username=name, password=f"{name}-password")
    with transaction.atomic():
        services.copy_users(source, database)
        brought.remember(database)
    create.add_users(members.leader(database.deployment), database)
    assert Users(api_as(member), database).remove("unwanted") == 204
    source.users.filter(username="app").delete()
    source.users.filter(username="kept").update(standing=RotationState.OLD)
    for name in ("app.2", "kept.2", "new"):
        source.users.create(username=name, password=f"{name}-password")
    run_tasks(database, Task(bring, BringState(is_cut_over=True)), source=source.pk)
    tend_after(minutes=1)

    def works(name):
        with logged_in(target.members[0].address, name, f"{name}-password", database.namespace) as client:
            return not refusal_of(lambda: client[database.namespace].notes.insert_one({}))

    names = ("app", "app.2", "kept", "kept.2", "new", "unwanted")
    assert list(filter(works, names)) == ["app.2", "kept", "kept.2", "new"]
