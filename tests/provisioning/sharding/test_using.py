"""What a customer does with a cluster. Its sets have one member each, except in test_rolling.py."""

import signal
from contextlib import suppress
from datetime import UTC, datetime

import pymongo
import pytest
from pymongo.errors import DuplicateKeyError, OperationFailure

from provisioning.drivers import activity
from provisioning.drivers.connections import Access
from tests.support.backups import back_up, data_of, made_by, succeeded
from tests.support.browser import DESKTOP, PHONE, log_in, scrolls_sideways
from tests.support.clusters import ACCOUNTS, Cluster, open_accounts, small_plan, total, transferring
from tests.support.databases import Hosted
from tests.support.rolls import start_change
from tests.support.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("small-cluster")]


@pytest.fixture(scope="module")
def cluster(stack):
    with Cluster.create(stack, "8.0.23", small_plan(stack)) as created:
        created.shard("hashed")
        with data_of(created) as data:
            data.hashed.insert_many([{"_id": n, "n": n % 100} for n in range(1000)], ordered=False)
        yield created


def test_a_collection_is_sharded_by_hash_or_range_and_its_spread_is_shown(cluster):
    with data_of(cluster) as data:
        data.ranged.insert_many([{"customer": n % 50, "day": n} for n in range(500)], ordered=False)
        data.plain.insert_one({})
    cluster.do("shard-collection", collection=" ranged\n", key=["customer", " day"], strategy="Range")
    assert cluster.spread_of("ranged")["key"] == [["customer", 1], ["day", 1]]
    assert sorted(cluster.documents_by_shard("ranged").values()) == [0, 500]
    assert cluster.spread_of("plain")["key"] is None
    assert cluster.documents_by_shard("plain") == {cluster.distribution["primary_shard"]: 1}
    with data_of(cluster) as data:
        namespace = data.name
    for shard, documents in cluster.documents_by_shard("hashed").items():
        with cluster.primary_of(shard).client() as client:
            assert client[namespace].hashed.count_documents({}) == documents > 400


def test_a_key_that_cannot_work_is_refused_and_leaves_nothing_behind(cluster):
    with data_of(cluster) as data:
        data.people.create_index("email", unique=True)
        data.create_collection("recent", capped=True, size=4096)
        data.tagged.insert_one({"tags": ["secret", "b"]})
        for name, words in (("people", "email_1"), ("recent", "capped"), ("hashed", "sharded already")):
            response = cluster.post("shard-collection", collection=name, key=["n"], strategy="hash")
            assert (response.status_code, words in response.json()["detail"]) == (409, True)
        misspelt = cluster.post("shard-collection", collection="tagged", key=["tag"], strategy="hash")
        assert misspelt.json()["detail"].startswith("No document of tagged has the field tag,")
        for strategy in ("range", "hash"):
            failed = cluster.run("shard-collection", collection="tagged", key=["tags"], strategy=strategy)
            assert failed["reason"].startswith("MongoDB does not shard tagged by that key"), failed["reason"]
            assert ("secret" in failed["reason"], list(data.tagged.index_information())) == (False, ["_id_"])


def test_a_customer_cannot_steer_the_cluster_and_a_removed_user_is_gone_from_both_routers(cluster):
    with data_of(cluster) as data:
        for command in ("balancerStop", "listShards"):
            with pytest.raises(OperationFailure, match="not authorized"):
                data.client.admin.command(command)
    users = f"databases/{cluster.id}/users/"
    assert cluster.api.post(users, json={"name": "reports", "rights": "read"}).status_code == 201
    uri = cluster.api.get(f"{users}reports/connection/").json()["uri"]
    routers = [router.address for router in cluster.part("routers")]

    def can_read(address):
        with pymongo.MongoClient(uri.replace(",".join(routers), address), timeoutMS=20_000) as client:
            try:
                return bool(client.get_default_database().hashed.find_one())
            except OperationFailure:
                return False

    assert ",".join(routers) in uri
    assert all(map(can_read, routers))
    assert cluster.api.delete(f"{users}reports/").is_success
    until(lambda: not any(map(can_read, routers)), timeout=20)


@pytest.mark.slow
def test_a_routers_restart_waits_only_for_transactions_that_are_open(cluster):
    routers = cluster.part("routers")
    endpoint = Access((routers[0].folder / "key").read_text(), "").router(routers[0].address)
    with pymongo.MongoClient(cluster.uri.replace(f",{routers[1].address}", ""), timeoutMS=30_000) as client:
        data = client.get_default_database()
        committed, aborted, unfinished = sessions = [client.start_session() for _ in range(3)]
        data.notes.insert_one({})
        for session in sessions:
            session.start_transaction()
            data.hashed.find_one(session=session)
        committed.commit_transaction()
        aborted.abort_transaction()
        assert [work.kind for work in activity.open_work(endpoint, cursors=True)] == ["transaction"]
        unfinished.commit_transaction()
        assert activity.open_work(endpoint, cursors=True) == []


def test_the_worker_that_takes_over_from_a_killed_one_starts_the_balancer_again(cluster, stack):
    operation = cluster.post("change-version", version="8.3.7").json()
    until(lambda: not cluster.balancer_is_on, timeout=120, interval=0.2)
    stack.kill_worker()
    assert cluster.api.post(f"operations/{operation['id']}/cancel/").is_success
    assert stack.wait(operation, timeout=400)["state"] == "cancelled"
    assert (cluster.balancer_is_on, cluster.leftovers, set(cluster.versions)) == (True, [], {"8.0.23"})


def test_the_console_counts_and_explains_across_the_shards(cluster):
    def explained(**query):
        body = {"collection": "hashed", "explain": True} | query
        response = cluster.api.post(f"databases/{cluster.id}/query/", json=body)
        assert response.status_code == 200, response.text
        return response.json()

    listed = cluster.api.get(f"databases/{cluster.id}/collections/").json()["results"]
    assert [(c["documents"], c["indexes"]) for c in listed if c["name"] == "hashed"] == [(1000, 2)]
    scan = explained(filter="{n: 7}")
    assert (len(scan["documents"]), scan["plan"]["returned"], scan["plan"]["documents_examined"]) == (
        10,
        10,
        1000,
    )
    assert len(scan["plan"]["steps"][0]["branches"]) == 2
    one = explained(filter="{_id: 7}")["plan"]
    assert (one["documents_examined"], len(one["steps"][0]["branches"])) == (1, 1)
    grouped = explained(pipeline="[{$group: {_id: '$n'}}, {$sort: {_id: 1}}]")
    assert (len(grouped["documents"]), grouped["plan"]["documents_examined"]) == (100, 1000)
    body = {"collection": "notes", "document": "{_id: 1}"}
    assert cluster.api.post(f"databases/{cluster.id}/document/", json=body).status_code == 201


def test_the_console_edits_by_id_alone_and_touches_no_document_whose_id_is_on_two_shards(cluster):
    cluster.shard("twins", "owner")
    route = f"databases/{cluster.id}/document/"
    with data_of(cluster) as data:
        data.twins.insert_one({"_id": 1, "owner": 0})
        for owner in range(20):
            with suppress(DuplicateKeyError):
                data.twins.insert_one({"_id": 2, "owner": owner})
        try:
            one = {"collection": "twins", "id": "1"}
            edit = {"version": cluster.api.get(route, params=one).json()["version"]}
            edited = cluster.api.put(route, json=one | edit | {"document": "{owner: 0, seen: true}"})
            assert edited.status_code == 200, edited.text
            assert data.twins.find_one(1) == {"_id": 1, "owner": 0, "seen": True}
            assert cluster.api.delete(route, params=one).is_success
            refused = cluster.api.delete(route, params=one | {"id": "2"})
            assert (refused.json()["code"], data.twins.count_documents({})) == ("id_not_unique", 2)
        finally:
            data.twins.drop()


@pytest.mark.slow
def test_charts_and_logs_cover_every_member_and_only_the_customers_data(cluster):
    def charted():
        report = cluster.api.get(f"databases/{cluster.id}/charts/").json()
        charts = {chart["key"]: chart for chart in report["charts"]}
        return "operations" in charts and report["sizes"] and (report, charts)

    report, charts = until(charted, timeout=150, interval=1)
    assert [line["label"] for line in charts["connections"]["lines"]] == list(
        map(" ".join, cluster.parts.items())
    )
    with data_of(cluster) as data:
        assert ([size["name"] for size in report["sizes"]], report["warning"]) == ([data.name], None)
    for address in cluster.parts:
        assert cluster.api.get(f"databases/{cluster.id}/logs/", params={"member": address}).json()["results"]


@pytest.mark.slow
def test_a_lost_shard_raises_an_alert_that_names_it(cluster):
    def raised():
        alerts = cluster.api.get("alerts/", params={"database": cluster.id, "state": "firing"}).json()[
            "results"
        ]
        return {alert["subject"] for alert in alerts if alert["kind"] == "no_primary"}

    process = cluster.primary_of("shard1").process
    assert not raised()
    process.send(signal.SIGSTOP)
    try:
        assert until(raised, timeout=120, interval=1) == {"shard1"}
    finally:
        process.send(signal.SIGCONT)


@pytest.mark.slow
def test_a_collection_is_sharded_in_the_browser_and_every_page_fits_a_phone(cluster, stack, page):
    log_in(page, stack.url, *stack.login)
    home = f"{stack.url}/databases/{cluster.id}/"
    page.goto(f"{home}shards/")
    page.get_by_label("Collection", exact=True).fill("<b>visits")
    page.get_by_label("Shard key").fill("site, day")
    page.get_by_label("Spread by").select_option("range")
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Shard collection").click()
    page.wait_for_url("**/operations/**")
    succeeded(stack, cluster.operations[0])
    page.goto(f"{home}shards/")
    assert "Range of site, day" in page.get_by_role("row", name="<b>visits").inner_text()
    for size in (DESKTOP, PHONE):
        page.set_viewport_size(size)
        for tab in ("", "shards/", "members/", "backups/", "admin/", "charts/", "logs/"):
            assert page.goto(home + tab).ok
            assert not scrolls_sideways(page), tab


@pytest.mark.slow
def test_a_backup_is_of_one_moment_on_every_shard_and_restores_with_its_keys(cluster):
    with data_of(cluster) as data:
        open_accounts(cluster, data)
        data.create_collection("series", timeseries={"timeField": "at"})
        data.series.insert_one({"at": datetime.now(UTC)})
        data.create_collection("ring", capped=True, size=4096)
        data.ring.insert_one({})
        data.create_collection("rich", viewOn="accounts", pipeline=[{"$match": {"balance": {"$gt": 100}}}])
        with transferring(data) as done:
            before = len(done)
            backup = back_up(cluster)
        names = set(data.list_collection_names())
    assert (cluster.balancer_is_on, cluster.leftovers) == (True, [])
    with made_by(cluster, "restore", backup=backup["id"]) as made, data_of(made) as data:
        assert set(data.list_collection_names()) == names
        assert total(data) == ACCOUNTS * 100
        assert before <= data.transfers.count_documents({}) == data.receipts.count_documents({}) < len(done)
        assert (data.series.count_documents({}), data.ring.count_documents({})) == (1, 1)
        assert Cluster.of(made).spread_of("accounts")["key"] == [["_id", "hashed"]]


@pytest.mark.slow
def test_an_added_shard_takes_its_share_of_a_new_collection(cluster):
    uri = cluster.uri
    with cluster.writer() as writer:
        assert cluster.do("shards")["reason"] == "The cluster has 3 shards."
    cluster.forget_servers()
    cluster.shard("later")
    with data_of(cluster) as data:
        data.later.insert_many([{"_id": n} for n in range(300)], ordered=False)
    assert (writer.lost, writer.errors, cluster.uri, cluster.fcvs) == ([], [], uri, {"8.0"})
    assert [count > 50 for count in cluster.documents_by_shard("later").values()] == [True] * 3


@pytest.mark.slow
def test_a_backup_beside_the_balancer_holds_each_moved_document_once(cluster):
    with data_of(cluster) as data, cluster.part("routers")[0].client(60) as router:
        data.moving.insert_many([{"_id": n, "padding": "x" * 1000} for n in range(20_000)])
        cluster.shard("moving", strategy="range")
        router.admin.command("configureCollectionBalancing", data.moving.full_name, chunkSize=1)
    until(lambda: sum(map(bool, cluster.documents_by_shard("moving").values())) > 1, 120, interval=0.5)
    backup = back_up(cluster)
    assert cluster.balancer_is_on
    with made_by(cluster, "restore", backup=backup["id"], plan="single") as made, data_of(made) as data:
        assert data.moving.count_documents({}) == 20_000


@pytest.mark.slow
def test_a_cloned_set_becomes_a_cluster_whose_stopped_balancer_stays_so_through_every_hop(stack):
    with Hosted.create(stack, members=[{}]) as source:
        with data_of(source) as data:
            data.orders.insert_many([{"n": n} for n in range(100)], ordered=False)
            data.orders.create_index("n", unique=True)
        with made_by(source, "clone", plan=small_plan(stack)) as made:
            cluster = Cluster.of(made)
            cluster.shard("orders", "n", "range")

            with data_of(cluster) as data:
                data.create_collection("names", collation={"locale": "de"})
                plan = cluster.post("change-version", version="8.0", dry_run=True).json()
                assert ["names" in c["detail"] for c in plan["checks"] if c["result"] == "failed"] == [True]
                data.names.drop()

            change = start_change(cluster)
            change.until_restart(2)
            change.pause()
            assert not cluster.balancer_is_on
            change.ask("cancel")
            assert (change.end()["state"], set(cluster.versions)) == ("cancelled", {"7.0.34"})
            assert cluster.balancer_is_on

            cluster.do("balancer", enabled=False)
            cluster.do("change-version", version="8.3.7", accept_irreversible=True)
            assert (set(cluster.versions), cluster.fcvs) == ({"8.3.7"}, {"8.0"})
            cluster.do("finalize-version")
            assert (cluster.fcvs, cluster.deployment["fcv"], cluster.balancer_is_on) == (
                {"8.3"},
                "8.3",
                False,
            )
            assert cluster.post("change-version", version="8.0.23").status_code == 400
            assert sum(cluster.documents_by_shard("orders").values()) == 100
