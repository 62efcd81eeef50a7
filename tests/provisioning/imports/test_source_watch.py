"""The watch on a real source after the cutover, from its change stream to the alert."""

from datetime import UTC, datetime

import pytest
from django.urls import reverse

from alerts import conditions
from alerts.models import Alert
from controlplane.accounts.models import Event
from provisioning.follower import changes
from provisioning.imports import source_watch
from provisioning.models import SourceWatch
from tests.support.engine import later
from tests.support.inside import database_on
from tests.support.plain_set import PlainSet
from tests.support.programs import shared_mongod
from tests.support.rows.databases import make_database
from tests.support.waiting import until


@pytest.fixture(scope="module")
def source():
    options = ("--setParameter", "ttlMonitorSleepSecs=1")
    with PlainSet(shared_mongod("7.0.34"), [{}], auth=True, options=options) as servers:
        servers.add_user("reader", {"role": "read", "db": "shop"}, {"role": "read", "db": "logs"})
        yield servers


@pytest.fixture
def database(team, settings):
    settings.COPY_ALLOWED_NETWORKS = ["127.0.0.1/32"]
    return make_database(team, "moved")


def watch(database, source, /, **where):
    where = where or {"uri": source.uri("reader")}
    source_watch.begin(database, ["shop", "logs"], changes.now(source.client()), **where)


def alerts_after_a_look():
    source_watch.check_all()
    conditions.evaluate()
    return [alert.summary for alert in Alert.objects.open().filter(kind="source_written")]


@pytest.mark.real
@pytest.mark.slow
def test_only_an_applications_writes_alert(source, database, api_as, viewer):
    client = source.client()
    client.shop.orders.insert_many([{}, {}])
    client.logs.visits.insert_one({"at": datetime(2020, 1, 1, tzinfo=UTC)})
    client.logs.lines.insert_one({})
    watch(database, source)
    client.logs.visits.create_index("at", expireAfterSeconds=1)
    until(lambda: not client.logs.visits.count_documents({}))
    client.other.notes.insert_one({})
    assert alerts_after_a_look() == []
    client.drop_database("logs")
    assert alerts_after_a_look() == []
    assert not SourceWatch.objects.get().trouble

    client.shop.orders.delete_one({})
    client.shop.carts.insert_one({})
    (summary,) = alerts_after_a_look()
    assert "shop.orders (last at" in summary
    assert "shop.carts (last at" in summary
    shown = api_as(viewer).get(f"/api/v1/databases/{database.pk}/source-watch/").json()
    assert {each["collection"] for each in shown["written"]} == {"shop.orders", "shop.carts"}
    assert "reader" not in str(shown)
    with later(3700):
        assert alerts_after_a_look() == []
    assert Event.objects.filter(kind="migration.source_written").count() == 1


@pytest.mark.real
@pytest.mark.slow
def test_a_source_of_our_own_is_watched_without_a_string(source, database, team):
    ours = database_on(source, team, version="7.0.34")
    ours.users.create(username="app", password="unused")
    watch(database, source, source=ours)
    source.client().shop.orders.insert_one({})
    assert len(alerts_after_a_look()) == 1


@pytest.mark.real
@pytest.mark.slow
def test_a_source_that_is_down_is_no_alert_and_its_writes_are_found_later(source, database):
    watch(database, source)
    source.client().shop.orders.insert_one({})
    source.client().admin.command("fsync")
    source.members[0].kill()
    try:
        assert alerts_after_a_look() == []
        assert "does not answer" in SourceWatch.objects.get().trouble
    finally:
        source.members[0].restart()
    source.primary()
    assert len(alerts_after_a_look()) == 1


def test_the_address_guard_is_asked_at_every_look(database, settings):
    source_watch.begin(database, ["shop"], 1, uri="mongodb://reader:secret@127.0.0.1:1/")
    settings.COPY_ALLOWED_NETWORKS = []
    source_watch.check_all()
    assert "not a public address" in SourceWatch.objects.get().trouble


@pytest.mark.parametrize("how", ["time", "api", "page"])
def test_the_string_is_erased_when_the_watch_ends(database, how, api_as, member, viewer, client):
    source_watch.begin(database, ["shop"], 1, uri="mongodb://reader:secret@127.0.0.1:1/")
    route = f"/api/v1/databases/{database.pk}/source-watch/"
    assert api_as(viewer).delete(route).status_code == 403
    if how == "time":
        with later(24 * 3600 + 1):
            source_watch.check_all()
    elif how == "api":
        assert api_as(member).delete(route).status_code == 204
    else:
        client.force_login(member)
        assert 'id="source-watch"' in client.get(reverse("provisioning:database", args=[database.pk])).text
        client.post(reverse("provisioning:end_source_watch", args=[database.pk]))
    assert not SourceWatch.objects.exists()
    assert api_as(member).get(route).json()["code"] == "not_watched"
    assert Event.objects.filter(kind="migration.watch_ended").count() == 1
