"""What real members log and run. The slow tier repeats it on every other series."""

import html
import re
from contextlib import suppress
from types import SimpleNamespace

import pytest
from bson import Int64
from django.utils.html import strip_tags
from pymongo.errors import OperationFailure

from controlplane.accounts.models import Event
from insights import activity
from insights.as_customer import as_customer
from insights.churn import tally
from insights.churn.findings import current_churn
from insights.logs.maintenance import LogMaintenance
from provisioning.drivers.connections import Access, Endpoint, connected
from tests.support.inside import database_on, sandbox_beside
from tests.support.logs import Server, add_user, busy, client_of
from tests.support.plain_set import PlainSet
from tests.support.programs import shared_mongod
from tests.support.waiting import until

pytestmark = pytest.mark.real
OTHER_SERIES = [pytest.param(version, marks=pytest.mark.slow) for version in ("6.0.16", "7.0.34", "8.3.7")]


@pytest.fixture(scope="module", params=["8.0.23", *OTHER_SERIES])
def running_server(request, tmp_path_factory):
    every_operation_is_slow = {"operationProfiling.slowOpThresholdMs": -1}
    with Server(tmp_path_factory.mktemp("home"), request.param, every_operation_is_slow) as started:
        yield started


@pytest.fixture
def scene(running_server, settings, host, operator, team, other_team):
    """Two teams' sandboxes on one server."""
    settings.HOME, server = running_server.home, running_server
    shared = server.database(operator.memberships.get().team, host)
    mine, theirs = sandbox_beside(shared, team, "mine"), sandbox_beside(shared, other_team, "theirs")
    me, neighbour = add_user(server.endpoint, mine), add_user(server.endpoint, theirs, "neighbour")
    return SimpleNamespace(server=server, shared=shared, mine=mine, theirs=theirs, me=me, neighbour=neighbour)


def downloaded(api, database, **query):
    return b"".join(
        api.get(f"/api/v1/databases/{database.pk}/logs/download/", query).streaming_content
    ).decode()


def fill(server, database, collection):
    with connected(server.endpoint, 60) as client:
        client[database.namespace][collection].insert_many({} for _ in range(3000))


def test_a_sandbox_reads_its_own_lines_and_nothing_of_its_neighbour(scene, api_as, viewer, operator):
    address, namespace = scene.server.address, scene.mine.namespace
    with client_of(scene.me, address) as client:
        client[namespace].orders.insert_one({"total": 1})
        client[namespace].orders.create_index("total")
        client[namespace].orders.find_one({"note": "my own words"})
    with client_of(scene.neighbour, address, "neighbours-app") as client:
        client[scene.theirs.namespace].neighbours_orders.find_one({"ns": f"{namespace}.orders"})
        client[namespace].command("ping", comment="neighbour")
        client[namespace].command("killCursors", "orders", cursors=[Int64(1)], comment="neighbour")
        # As with a connection string that names the wrong database.
        with pytest.raises(OperationFailure):
            client[namespace].orders.find_one({"neighbour": 1})
        with suppress(OperationFailure):
            client[namespace].aggregate([{"$documents": [{"neighbour": 1}]}])
    with client_of(scene.neighbour, address, authSource=namespace) as client, pytest.raises(OperationFailure):
        client.admin.command("ping")
    with as_customer(scene.mine) as inside:
        inside.orders.find_one({"console": 1})
    api = api_as(viewer)
    shown = downloaded(api, scene.mine)
    for own in ("my own words", '"planSummary":"COLLSCAN"', "createCollection", "total_1", ':"app"'):
        assert own in shown
    for foreign in (
        "neighbour",
        scene.theirs.namespace,
        "changeover",
        "__system",
        "connectionCount",
        "ident",
    ):
        assert foreign not in shown
    assert downloaded(api, scene.mine, search="neighbour") == ""
    whole = downloaded(api_as(operator), scene.shared)
    assert "neighbours_orders" in whole
    assert api.get(f"/api/v1/databases/{scene.shared.pk}/logs/").status_code == 404


def test_a_sandbox_does_not_read_an_earlier_database_of_its_namespace(scene, api_as, viewer, team):
    with client_of(scene.me, scene.server.address) as client:
        client[scene.mine.namespace].orders.find_one()
    heir = sandbox_beside(scene.shared, team, "heir")
    heir.namespace = scene.mine.namespace
    heir.save()
    assert downloaded(api_as(viewer), scene.mine) != ""
    assert downloaded(api_as(viewer), heir) == ""


def test_keys_and_hashes_that_the_server_logs_are_withheld(scene, api_as, browse_as, operator):
    with connected(scene.server.endpoint, 60) as client:
        client[scene.mine.namespace].command("updateUser", "app", pwd=scene.me.password)
        user = client.admin["system.users"].find_one({"_id": f"{scene.mine.namespace}.app"})
    hashed = user["credentials"]["SCRAM-SHA-256"]["storedKey"]
    assert hashed in scene.server.mongod.log.read_text()
    shown = downloaded(api_as(operator), scene.shared)
    shown += "".join(summaries(browse_as(operator), scene.shared, "slow query"))
    assert [secret for secret in (hashed, scene.server.key, scene.me.password) if secret in shown] == []


def summaries(browser, database, search):
    """Returns what each line of the Logs page says before it is opened."""
    page = browser.get(f"/databases/{database.pk}/logs/", {"search": search}).text
    lines = re.findall(r"<summary><time(.*?)</summary>", page, re.DOTALL)
    return [" ".join(html.unescape(strip_tags(f"<time{line}")).split()) for line in lines]


def test_a_slow_query_shows_its_figures_before_it_is_opened(scene, browse_as, viewer, operator):
    with client_of(scene.me, scene.server.address) as client:
        orders = client[scene.mine.namespace].orders
        orders.insert_many({"_id": n, "kind": "<b>" if n < 3 else "b"} for n in range(10))
        orders.find_one({"_id": {"$gte": 8}})
        list(orders.find({"kind": "<b>"}, batch_size=2, sort=[("n", 1)]))
        list(orders.aggregate([{"$match": {"kind": "b"}}]))
        orders.update_many({"kind": "b"}, {"$set": {"n": 1}})
        orders.delete_many({"n": 1})
    scanned = "COLLSCAN 0 keys examined, 10 documents examined"
    expected = [
        ("find", '{"_id": {"$gte": 8}} IXSCAN { _id: 1 } 1 key examined, 1 document examined, 1 returned'),
        ("find", f'{{"kind": "<b>"}} sort {{"n": 1}} {scanned}, 2 returned'),
        (
            "getMore",
            '{"kind": "<b>"} sort {"n": 1} COLLSCAN 0 keys examined, 0 documents examined, 1 returned',
        ),
        ("aggregate", f'[{{"$match": {{"kind": "b"}}}}] {scanned}, 7 returned'),
        ("update", f'{{"kind": "b"}} {scanned}, 7 modified'),
        ("delete", f'{{"n": 1}} {scanned}, 7 deleted'),
    ]
    for reader, database in ((viewer, scene.mine), (operator, scene.shared)):
        shown = "\n".join(summaries(browse_as(reader), database, orders.full_name))
        for operation, rest in expected:
            assert re.search(
                rf"Slow query: [\d,]+ ms {re.escape(f'{operation} {orders.full_name} {rest}')}", shown
            ), shown


def test_a_client_for_each_job_is_found_and_a_pool_is_not(scene, monkeypatch):
    monkeypatch.setattr(tally, "LEAST_LOGINS", 10)
    address = scene.server.address
    with client_of(scene.neighbour, address, "pooled", minPoolSize=12) as pool:
        pool.admin.command("ping")
        logins = re.compile(f'(?i)(?:succeeded|authenticated)".*"{scene.theirs.namespace}"')
        until(lambda: len(logins.findall(scene.server.mongod.log.read_text())) >= 12)
    for user, name in ((scene.me, "per-job"), (scene.neighbour, "changeover")):
        for _ in range(12):
            with client_of(user, address, name) as client:
                client[user.database.namespace].orders.find_one()
    maintenance = LogMaintenance()
    (found,) = until(lambda: maintenance.run() or current_churn())
    assert (found.database, found.subject, found.addresses) == (
        scene.mine,
        "per-job (PyMongo)",
        ["127.0.0.1"],
    )
    assert 10 <= found.logins_per_minute <= 12


@pytest.mark.parametrize("allowed", [[], ["127.0.0.1/32"]], ids=["any address", "an allow-list"])
def test_only_the_databases_own_operations_are_listed_and_killed(scene, api_as, viewer, member, allowed):
    scene.mine.allow_list = allowed
    scene.mine.save()
    server, mine, theirs = scene.server, scene.mine, scene.theirs
    second = add_user(server.endpoint, mine, "reports")
    fill(server, mine, "orders")
    fill(server, theirs, "secrets")
    route, api = f"/api/v1/databases/{mine.pk}/running-operations/", api_as(member)
    system = SimpleNamespace(username="__system", password=server.key, database=mine)
    with (
        busy(client_of(scene.me, server.address), mine.namespace, "orders") as first_ended,
        busy(client_of(second, server.address, "charts"), mine.namespace, "orders") as second_ended,
        busy(client_of(scene.neighbour, server.address), theirs.namespace, "secrets") as neighbour_ended,
        busy(client_of(system, server.address, authSource="local"), mine.namespace, "orders") as system_ended,
    ):
        listed = api_as(viewer).get(route).json()
        assert [(one["user"], one["application"], one["kind"], one["plan"]) for one in listed["results"]] == [
            ("app", "mailer", "find", "COLLSCAN"),
            ("reports", "charts", "find", "COLLSCAN"),
        ]
        target = listed["results"][1]
        assert (target["collection"], "sleep(200)" in target["command"]) == ("orders", True)
        (neighbours,) = activity.of(theirs).operations
        for other in (neighbours.id, neighbours.opid, f"0-{neighbours.opid}"):
            assert api.post(f"{route}{other}/kill/").json()["code"] == "not_running"
        assert api_as(viewer).post(f"{route}{target['id']}/kill/").status_code == 403
        assert not Event.objects.filter(kind="running_operation.killed").exists()

        assert api.post(f"{route}{target['id']}/kill/").status_code == 202
        assert until(lambda: second_ended)[0].code == 11601
        assert api.post(f"{route}{target['id']}/kill/").status_code == 409
        assert first_ended == neighbour_ended == system_ended == []
    event = Event.objects.get(kind="running_operation.killed")
    assert (event.actor, event.database_id) == (member, mine.pk)
    assert event.message.startswith("Killed reports's find on orders in mine after")


def test_an_opid_that_has_passed_to_a_neighbour_kills_nothing(scene, member, monkeypatch):
    """Between the look and the kill, where only the server can tell."""
    server, theirs = scene.server, scene.theirs
    fill(server, theirs, "secrets")
    with busy(client_of(scene.neighbour, server.address), theirs.namespace, "secrets") as ended:
        (neighbours,) = activity.of(theirs).operations
        as_me = Endpoint(server.address, tuple(activity._logins(scene.mine)[0].items()))
        stale = activity.Running(**vars(neighbours) | {"endpoint": as_me})
        monkeypatch.setattr(activity, "_find", lambda *_: stale)
        with pytest.raises(activity.Conflict, match="No such operation"):
            activity.kill(member, scene.mine, stale.id)
        assert [one.is_ending for one in activity.of(theirs).operations] == [False]
        assert ended == []


def test_the_page_offers_kill_to_members_only(scene, browse_as, viewer, member):
    fill(scene.server, scene.mine, "orders")
    page = f"/databases/{scene.mine.pk}/activity/"
    with busy(client_of(scene.me, scene.server.address, "<b>"), scene.mine.namespace, "orders") as ended:
        (operation,) = activity.of(scene.mine).operations
        kill = f"{page}{operation.id}/kill/"
        read_only = browse_as(viewer).get(page).text
        assert ("find on orders" in read_only, kill in read_only, "<b>" in read_only) == (True, False, False)
        assert browse_as(viewer).post(kill).status_code == 403
        assert kill in browse_as(member).get(page).text
        assert "Killed the find on orders" in browse_as(member).post(kill, follow=True).text
        until(lambda: ended)


@pytest.mark.slow
def test_a_secondarys_operations_are_listed_and_a_member_that_is_down_is_named(team, member):
    layout = [{}, {"priority": 0}, {"priority": 0, "votes": 0}, {"arbiterOnly": True}]
    with PlainSet(shared_mongod("8.0.23"), layout, auth=True) as servers:
        database, (primary, secondary, lost, _) = database_on(servers, team), servers.members
        lost.kill()
        user = add_user(Access(servers.key, "").member(primary.address), database)
        servers.client()[database.namespace].orders.insert_many({} for _ in range(3000))
        until(lambda: servers.client(secondary)[database.namespace].orders.count_documents({}) == 3000)
        with busy(client_of(user, secondary.address), database.namespace, "orders") as ended:
            seen = activity.of(database)
            assert ([one.member for one in seen.operations], seen.silent) == (
                [secondary.address],
                [lost.address],
            )
            activity.kill(member, database, seen.operations[0].id)
            until(lambda: ended)
