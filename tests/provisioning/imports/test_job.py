import json

import pytest

from controlplane.refusals import Refusal
from provisioning.drivers.job_context import Shift
from provisioning.drivers.jobs import Job
from provisioning.imports.jobs.copy_in import copy_in
from tests.provisioning.drivers.places import Namespace
from tests.support.plain_set import PlainSet
from tests.support.programs import link_programs, shared_mongod

pytestmark = [pytest.mark.real, pytest.mark.slow]


@pytest.fixture
def places():
    with PlainSet(shared_mongod("8.0.23"), None, auth=True) as servers:
        source, target = Namespace(servers), Namespace(servers)
        source.database.people.insert_one({})
        yield source, target


@pytest.fixture
def shift(places, tmp_path, monkeypatch):
    source, target = places
    link_programs(tmp_path, (), redis=False)
    monkeypatch.setenv("CHANGEOVER_HOME", str(tmp_path))
    orders = {"uri": source.uri, "by_operator": False, "allowed": ["127.0.0.1/32"], "min_free_mb": 1}
    orders |= {"hosts": target.hosts, "replica_set": "", "key": target.servers.key, "namespace": target.name}
    orders["ca_file"] = ""
    orders["customer"] = dict(target.as_customer.login)
    (tmp_path / "orders.json").write_text(json.dumps(orders))
    return Shift(Job(tmp_path))


def test_the_job_asks_the_guard_again(shift):
    shift.orders["allowed"] = []
    with pytest.raises(Refusal, match="not a public address"):
        copy_in(shift)


def test_a_source_that_restarts_is_waited_for(shift, places, monkeypatch):
    server = places[0].servers.members[0]
    places[0].servers.client().admin.command("fsync")
    server.kill()
    monkeypatch.setattr(shift, "say", lambda doing: "out of reach" in doing and server.restart())
    assert "1 document." in copy_in(shift)["checked"]


def test_a_disk_that_fills_up_stops_the_copy_and_gets_its_room_back(shift, places, monkeypatch):
    source, target = places

    def raise_the_floor(doing):
        if doing.startswith("copying"):
            shift.orders["min_free_mb"] = 10**12

    monkeypatch.setattr(shift, "say", raise_the_floor)
    with pytest.raises(Refusal, match="disk was filling up"):
        copy_in(shift)
    assert (target.database.list_collection_names(), source.database.people.count_documents({})) == ([], 1)
