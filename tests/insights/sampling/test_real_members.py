import socket
import threading

import pymongo
import pytest
from django.conf import settings
from django.utils import timezone

from controlplane.accounts.models import Event
from insights.history.figures import MEMBER_FIGURES
from insights.models import Watch
from insights.readings import SampleError
from insights.sampling import probe
from insights.sampling.samples import Sample
from provisioning.models import Deployment
from tests.support.monitoring import make_database, of
from tests.support.plain_set import PlainSet, eventually
from tests.support.programs import shared_mongod

pytestmark = pytest.mark.real

SERIES = ["6.0.16", "7.0.34", "8.0.23", "8.3.7"]
ONE_SERIES = [v if v == "8.0.23" else pytest.param(v, marks=pytest.mark.slow) for v in SERIES]


def manage(team, host, servers):
    database = make_database(
        team, addresses=[m.address for m in servers.members], host=host, key=servers.key, replica_set="plain"
    )
    for member in database.deployment.members.all():
        (settings.HOME.members / str(member.id) / "data").mkdir(parents=True)
    return database


@pytest.fixture
def standalone():
    with PlainSet(shared_mongod("8.0.23"), None) as servers:
        yield servers


@pytest.mark.parametrize("version", SERIES)
def test_every_series_gives_every_figure(version, team, host, watch, monitor, monkeypatch):
    # Single samples are judged, and on a busy machine one can take longer than a member is given.
    monkeypatch.setattr(probe, "TIMEOUT_SECONDS", 30)
    with PlainSet(shared_mongod(version), [{}, {"priority": 0}, {"arbiterOnly": True}], auth=True) as servers:
        managed, watched = manage(team, host, servers), watch(servers.uri())
        # What the secondary fetches counts as returned, so it must have these before the count begins.
        orders = servers.client().shop.get_collection("orders", write_concern=pymongo.WriteConcern(w=2))
        orders.insert_many({"n": n} for n in range(2000))
        first, second, arbiter = servers.members

        def is_complete(reading):
            unknown = {name for name in MEMBER_FIGURES if getattr(of(reading, second), name, None) is None}
            return not unknown and reading.sizes and not reading.why_no_data(timezone.now(), 60)

        monitor.until(watched, is_complete)
        before = monitor.until(
            managed, lambda r: is_complete(r) and all(m.inserts is not None for m in r.members)
        )
        orders.insert_many({"n": -1} for _ in range(50))
        assert len(list(orders.find({"n": 7}))) == 1
        reading = monitor.round(managed)
        seen_from_outside = monitor.round(watched)

    primary = of(reading, first)
    seconds = primary.uptime - of(before, first).uptime
    assert [(m.role, m.version) for m in reading.members] == [
        (role, version) for role in ("primary", "secondary", "arbiter")
    ]
    assert primary.inserts * seconds == pytest.approx(50, abs=5)
    assert primary.scanned * seconds >= 2050 > primary.returned * seconds
    assert (primary.cache_size, primary.oplog_full, primary.lag) == (256 * 2**20, False, None)
    assert 0 < primary.cpu_share <= 1
    assert 0 < primary.connections < primary.connection_limit
    assert 0 < primary.disk_used < primary.disk_total
    assert (of(reading, arbiter).oplog_window, of(reading, arbiter).lag) == (None, None)
    assert [(size.name, size.data) for size in seen_from_outside.sizes] == [("shop", 2050 * 29)]
    assert (of(seen_from_outside, arbiter).role, of(seen_from_outside, arbiter).trouble) == ("arbiter", None)
    deployment = Deployment.objects.get(pk=managed.deployment_id)
    assert (deployment.fcv, deployment.term > 0) == (version[:3], True)
    assert [m.role for m in deployment.members.all()] == ["primary", "secondary", "arbiter"]


@pytest.mark.parametrize("version", ONE_SERIES)
def test_writes_that_wait_for_a_lock_are_queued_and_do_not_hold_up_the_sample(version, watch, monitor):
    with PlainSet(shared_mongod(version), [{}]) as servers:
        database, client = watch(servers.uri()), servers.client()
        client.shop.orders.insert_one({})
        monitor.until(database, lambda reading: reading.members[0].lock_waits is not None)
        writers = [threading.Thread(target=client.shop.orders.insert_one, args=[{}]) for _ in range(12)]
        client.admin.command("fsync", lock=True)
        for writer in writers:
            writer.start()
        try:
            reading = monitor.until(database, lambda r: (r.members[0].queued_operations or 0) >= 12)
        finally:
            client.admin.command("fsyncUnlock")
            for writer in writers:
                writer.join()
    assert reading.members[0].role == "primary"


def test_a_restart_makes_no_spike(standalone, watch, monitor):
    database = watch(standalone.uri())
    standalone.client().shop.orders.insert_many({} for _ in range(100))
    monitor.until(database, lambda reading: reading.members[0].inserts == 0)
    standalone.members[0].restart()
    # More than before, so that the counter has not simply gone back.
    eventually(lambda: standalone.client().shop.orders.insert_many({} for _ in range(5000)))

    first = monitor.until(database, lambda reading: not reading.members[0].trouble).members[0]
    assert (first.role, first.inserts, first.cpu_share) == ("standalone", None, None)
    assert monitor.until(database, lambda r: r.members[0].inserts is not None).members[0].inserts == 0


def test_a_killed_member_is_down_and_keeps_its_version(standalone, watch, monitor):
    database = watch(standalone.uri())
    monitor.until(database, lambda reading: reading.members[0].leads)
    standalone.members[0].kill()

    reading = monitor.round(database)
    assert reading.members[0].is_down
    assert reading.why_no_data(timezone.now(), 60) is None
    assert database.deployment.members.values_list("role", "version").get() == ("down", "8.0.23")


def test_twenty_hung_members_delay_no_other_and_their_samples_do_not_pile_up(
    standalone, team, watch, monitor, monkeypatch
):
    monkeypatch.setattr(probe, "TIMEOUT_SECONDS", 600)
    with PlainSet(shared_mongod("8.0.23"), None) as frozen:
        hung = [make_database(team, f"hung{n}", [frozen.members[0].address]) for n in range(20)]
        healthy = watch(standalone.uri())
        monitor.round(healthy)
        frozen.members[0].freeze()
        samples = []

        def take_samples():
            monitor.begin()
            samples.extend(result for result in monitor.sampler.finished() if isinstance(result, Sample))
            return len(samples) >= 5

        eventually(take_samples)
        assert {sample.target.deployment.id for sample in samples} == {healthy.deployment_id}
        frozen.members[0].thaw()
        assert monitor.sampler.wait_until_idle(120)

    late = [r.target.deployment.id for r in monitor.sampler.finished() if isinstance(r, Sample)]
    assert [late.count(database.deployment_id) for database in hung] == [1] * 20


def test_a_frozen_member_is_down_until_it_thaws(watch, monitor):
    with PlainSet(shared_mongod("8.0.23")) as servers:
        database, victim = watch(servers.uri()), servers.members[2]
        monitor.until(database, lambda reading: not any(m.trouble for m in reading.members))
        victim.freeze()
        reading = monitor.round(database)
        assert (of(reading, victim).is_down, reading.primary.address) == (True, servers.members[0].address)
        victim.thaw()
        monitor.until(database, lambda reading: of(reading, victim).role == "secondary")


def test_a_member_that_has_lost_the_primary_says_so(watch, monitor):
    with PlainSet(shared_mongod("8.0.23"), [{}, {"priority": 0}]) as servers:
        database, (primary, secondary) = watch(servers.uri()), servers.members
        monitor.until(database, lambda reading: of(reading, secondary).sees_primary)
        primary.kill()
        monitor.until(database, lambda reading: of(reading, secondary).sees_primary is False)


def test_a_member_that_only_we_cannot_reach_is_not_down(watch, monitor, monkeypatch):
    with PlainSet(shared_mongod("8.0.23")) as servers:
        database, walled_off = watch(servers.uri()), servers.members[2]
        connected = probe.connected

        def behind_a_firewall(endpoint, timeout):
            if endpoint.address == walled_off.address:
                raise pymongo.errors.ConnectionFailure("refused")
            return connected(endpoint, timeout)

        monkeypatch.setattr(probe, "connected", behind_a_firewall)
        reading = monitor.until(database, lambda r: of(r, walled_off).trouble == SampleError.OUT_OF_REACH)
        assert (of(reading, walled_off).role, of(reading, walled_off).is_down) == ("secondary", False)
        walled_off.kill()
        assert of(monitor.round(database), walled_off).is_down


def test_a_changed_password_or_lost_role_is_blindness_and_not_an_outage(watch, monitor):
    with PlainSet(shared_mongod("8.0.23"), [{}], auth=True) as servers:
        database = watch(servers.uri())
        servers.client().admin.command("updateUser", "monitor", roles=[])
        reading = monitor.until(database, lambda r: r.members[0].trouble == SampleError.NOT_PERMITTED)
        assert "clusterMonitor" in reading.why_no_data(timezone.now(), 60)

        Watch.objects.update(login=Watch.pack((("username", "monitor"), ("password", "outdated"))))
        reading = monitor.until(database, lambda r: r.members[0].trouble == SampleError.LOGIN_REFUSED)
    assert (reading.members[0].role, reading.members[0].is_down) == ("primary", False)


def test_an_election_is_told_once(watch, monitor):
    with PlainSet(shared_mongod("8.0.23")) as servers:
        database, heir = watch(servers.uri()), servers.members[1]
        monitor.until(database, lambda reading: reading.primary)
        eventually(lambda: servers.client(heir).admin.command("replSetStepUp"))
        monitor.until(database, lambda reading: reading.primary and reading.primary.address == heir.address)
        monitor.round(database)
    told = Event.objects.filter(kind="deployment.election").values_list("database_id", "message")
    assert list(told) == [(database.id, f"{heir.address} was elected primary.")]


def test_lag_is_counted_beyond_the_delay_and_the_configuration_is_followed(watch, monitor):
    with PlainSet(shared_mongod("8.0.23"), [{}]) as servers:
        database = watch(servers.uri())
        late = servers.start_member()
        eventually(late.listens)
        seat = {"_id": 1, "host": late.address, "priority": 0, "votes": 0, "hidden": True}
        servers.reconfigure(lambda config: config["members"].append(seat))
        monitor.until(database, lambda r: [m.role for m in r.members] == ["primary", "secondary"])

        servers.client(late).admin.command("fsync", lock=True)
        monitor.until(
            database, lambda r: servers.client().shop.orders.insert_one({}) and (of(r, late).lag or 0) >= 3
        )
        servers.reconfigure(lambda config: config["members"][1].update(secondaryDelaySecs=3600))
        servers.client(late).admin.command("fsyncUnlock")
        monitor.until(
            database, lambda r: of(r, late).lag == 0 and database.deployment.members.last().conf.delay
        )

        servers.reconfigure(lambda config: config["members"].pop())
        monitor.until(database, lambda reading: len(reading.members) == 1)


def test_a_full_oplog_is_known_to_be_full(watch, monitor):
    with PlainSet(shared_mongod("8.0.23"), [{}]) as servers:
        database = watch(servers.uri())
        monitor.until(database, lambda reading: reading.members[0].oplog_full is False)
        servers.client().shop.blobs.insert_many({"blob": bytes(2**20)} for _ in range(55))
        monitor.until(database, lambda reading: reading.members[0].oplog_full)


def test_a_port_that_never_speaks_is_down(team, monitor, monkeypatch):
    monkeypatch.setattr(probe, "TIMEOUT_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        database = make_database(team, addresses=[f"127.0.0.1:{silent.getsockname()[1]}"])
        assert monitor.round(database).members[0].is_down
