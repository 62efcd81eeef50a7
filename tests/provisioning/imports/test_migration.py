"""A live migration, from the check to the cutover."""

import json
import signal
import time
import uuid

import pytest
from django.urls import reverse

from controlplane.home import Home
from provisioning.drivers.jobs import Job
from provisioning.models import Database, Operation
from tests.fixtures.stack import BRISK
from tests.support import specimens
from tests.support.busy_source import BusySource, picture
from tests.support.databases import Hosted
from tests.support.following import OLD, Pair, kill_primary, replica_set
from tests.support.plain_set import PASSWORD
from tests.support.rows.databases import make_database, make_host
from tests.support.stack import Stack
from tests.support.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("migration")]

ROUTE = "/api/v1/databases/migrate/"


@pytest.fixture(scope="module")
def servers():
    with replica_set("7.0.34") as running:
        yield running


@pytest.fixture
def pair(servers):
    made = Pair(servers, servers)
    made.theirs.orders.insert_many({"_id": n} for n in range(100))
    servers.client()[made.names[1]].people.insert_one({"_id": 1})
    yield made
    made.drop()


@pytest.fixture
def ask(api_as, member, pair, settings):
    settings.COPY_ALLOWED_NETWORKS = ["127.0.0.1/32"]
    make_host()
    usual = {"name": "shop", "plan": "single", "uri": pair.uri}
    return lambda user=member, **fields: api_as(user).post(ROUTE, usual | fields, format="json")


def checks_of(answer):
    assert answer.status_code == 200, answer.text
    return {check["name"]: check for check in answer.json()["checks"]}


def test_the_check_says_what_comes_and_starts_nothing(ask, pair):
    pair.theirs.create_collection("readings", timeseries={"timeField": "at"})
    answer = ask(dry_run=True, databases=[f" {pair.names[0]} "])
    checks = checks_of(answer)
    assert (answer.json()["ok"], answer.json()["databases"]) == (True, pair.names[:1])
    assert checks["contents"]["detail"].startswith(f"{pair.names[0]} (2 collections, ")
    assert f"{pair.names[1]}, which you did not choose" in checks["left_behind"]["detail"]
    assert (checks["following"]["result"], checks["source_oplog"]["result"]) == ("warning", "passed")
    assert "readings" in checks["following"]["detail"]
    assert not Database.objects.exists()


def test_what_would_fail_is_refused_beforehand(ask, pair, viewer):
    pair.theirs.orders.create_index([("a", 1), ("b.$**", 1)])
    unreadable = checks_of(ask(dry_run=True, databases=["other"]))["rights"]
    assert (unreadable["result"], "on other" in unreadable["detail"]) == ("failed", True)
    too_old = ask(version="6.0.16")
    assert (too_old.status_code, too_old.json()["code"]) == (409, "check_failed_target_version")
    refused = [ask(plan="sandbox"), ask(uri=""), ask(databases=["admin"]), ask(databases=[])]
    assert [each.json()["code"] for each in refused] == [
        "shared_plan",
        "uri_or_source",
        *["invalid_database"] * 2,
    ]
    assert ask(viewer).status_code == 403
    assert not Database.objects.exists()


def test_the_page_for_one_of_ours_is_among_that_databases_pages(browse_as, member, team):
    source = make_database(team)
    page = browse_as(member).get(reverse("provisioning:migrate_from", args=[source.pk])).text
    assert f"Live migration from {source}" in page
    assert reverse("provisioning:users", args=[source.pk]) in page
    assert 'name="uri"' not in page


@pytest.mark.slow
def test_the_page_checks_first_and_never_shows_the_string_again(browse_as, member, pair, ask):
    browser, page = browse_as(member), reverse("provisioning:migrate")
    form = {"name": "shop", "plan": "single", "uri": pair.uri, "databases": f"['{pair.names[0]}', ]"}
    checked = browser.post(page, form)
    assert "Start the migration" in checked.text
    assert pair.uri.split("@")[0] not in checked.text
    assert not Operation.objects.exists()
    started = browser.post(page, form | {"start": "1"})
    assert started.url == reverse("provisioning:operation", args=[Operation.objects.get().pk])
    assert Operation.objects.get().params["databases"] == pair.names[:1]


def start(stack, **fields):
    body = {"name": f"test-{uuid.uuid4().hex[:8]}", "plan": "single"} | fields
    response = stack.api.post("databases/migrate/", json=body)
    assert response.status_code == 202, response.text
    operation = response.json()
    return Hosted(stack, operation["database"], operation["deployment"]), operation


def awaiting(stack, operation):
    def look():
        now = stack.api.get(f"operations/{operation['id']}/").json()
        assert not now["finished_at"], now["reason"]
        return now["awaiting"] == "cut_over" and now

    return until(look, 300, 0.2)


def cut_over(stack, operation):
    awaiting(stack, operation)
    assert stack.api.post(f"operations/{operation['id']}/cut-over/").status_code == 202
    ended = stack.wait(operation)
    assert ended["state"] == "succeeded", ended["reason"]
    return ended


def test_later_writes_arrive_and_the_cutover_opens_the_new_database(stack, pair):
    hosted, operation = start(stack, uri=pair.uri)
    with hosted:
        assert stack.api.post(f"operations/{operation['id']}/cut-over/").status_code == 409
        assert awaiting(stack, operation)["progress"]["copied_bytes"] > 1000
        pair.theirs.orders.update_many({}, {"$set": {"paid": True}})
        ended = cut_over(stack, operation)
        assert ended["reason"].startswith("Checked 2 databases, 2 collections, 2 indexes, 101 documents.")
        assert picture(hosted.uri, pair.names) == picture(pair.source_uri, pair.names)
        with specimens.connect(hosted.uri) as client:
            client[pair.names[1]].people.insert_one({})
        assert PASSWORD not in json.dumps(ended)
        until(lambda: not list(Home(stack.home).jobs.glob(f"*-{operation['id']}")))


@pytest.mark.slow
def test_cancelling_leaves_nothing_behind(stack, pair):
    before = picture(pair.source_uri, pair.names)
    hosted, operation = start(stack, uri=pair.uri)
    awaiting(stack, operation)
    job = Job(Home(stack.home).jobs / f"work-{operation['id']}").process
    assert stack.api.post(f"operations/{operation['id']}/cancel/").status_code == 202
    assert stack.wait(operation)["state"] == "cancelled"
    until(lambda: stack.api.get(f"databases/{hosted.id}/").status_code == 404)
    assert job.ends_within(0)
    assert not list(Home(stack.home).jobs.glob(f"*-{operation['id']}"))
    assert stack.api.get("backups/", params={"database": hosted.id}).json()["results"] == []
    assert picture(pair.source_uri, pair.names) == before


@pytest.mark.slow
def test_a_cutover_is_declined_while_the_source_is_written_to(stack, pair):
    hosted, operation = start(stack, uri=pair.uri)
    with hosted:
        awaiting(stack, operation)
        with BusySource(pair.source_uri, pair.names, seed=1, ddl_share=0).fill():
            stack.api.post(f"operations/{operation['id']}/cut-over/")
            url = f"operations/{operation['id']}/"
            until(lambda: "still being written to" in stack.api.get(url).json()["reason"], 120)
        BusySource.expire(pair.source_uri, pair.names[0])
        cut_over(stack, operation)


@pytest.mark.slow
@pytest.mark.parametrize(("plan", "to_plan"), [("sandbox", "production"), ("production", "sharded")])
def test_a_database_moves_to_another_plan_with_its_users(stack, host, plan, to_plan):
    source = host(plan=plan)
    specimens.fill(source.uri)
    hosted, operation = start(stack, source=source.id, plan=to_plan)
    with hosted:
        awaiting(stack, operation)
        with specimens.connect(source.uri) as client:
            client.get_default_database().people.delete_one({})
        cut_over(stack, operation)
        assert specimens.describe(hosted.uri) == specimens.describe(source.uri)
        assert hosted.uri.split("@")[0] == source.uri.split("@")[0]


@pytest.mark.slow
def test_a_cluster_is_a_source_too_while_documents_move_between_its_shards(stack, host):
    source = host(plan="sharded")
    with specimens.connect(source.uri) as client:
        orders = client.get_default_database().orders
        orders.create_index([("shop", "hashed"), ("at", 1)], name="by shop")
        orders.insert_many({"_id": n, "shop": n % 10} for n in range(3000))
        sharded = source.run("shard-collection", collection="orders", key=["shop"], strategy="hash")
        assert sharded["state"] == "succeeded", sharded["reason"]
        hosted, operation = start(stack, source=source.id, plan="sharded")
        with hosted:
            awaiting(stack, operation)
            for n in range(20):
                orders.update_one({"_id": n, "shop": n % 10}, {"$set": {"shop": n + 100}})
            cut_over(stack, operation)
            assert specimens.describe(hosted.uri) == specimens.describe(source.uri)
            with specimens.connect(hosted.uri) as copy:
                assert copy.get_default_database().command("collStats", "orders")["sharded"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_a_busy_source_arrives_though_the_job_the_worker_and_both_primaries_are_killed(seed):
    with replica_set(OLD, 3) as servers, Stack(env=BRISK) as stack:
        pair = Pair(servers, servers)
        with BusySource(pair.source_uri, pair.names, seed).fill():
            hosted, operation = start(stack, uri=pair.uri, plan="production")
            job = Job(Home(stack.home).jobs / f"work-{operation['id']}")
            for _ in range(4):
                until(lambda: job.progress.get("figures") and job.process, 300, 0.01).send(signal.SIGKILL)
                time.sleep(0.5)
            stack.kill_worker()
            kill_primary(servers)
            awaiting(stack, operation)
            hosted.primary.kill()
            time.sleep(1)
        BusySource.expire(pair.source_uri, pair.names[0])
        with hosted:
            cut_over(stack, operation)
            assert picture(hosted.uri, pair.names) == picture(pair.source_uri, pair.names)
