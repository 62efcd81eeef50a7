import pytest

from controlplane.refusals import Refusal
from provisioning.drivers.job_context import JobContext
from provisioning.drivers.job_types import DatabaseAccess
from provisioning.drivers.jobs import Job
from provisioning.imports.jobs.copy_in import copy_in
from provisioning.imports.jobs.types import ImportArgs, Origin
from tests.support.namespaces import Namespace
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
def context(places, tmp_path, monkeypatch):
    source, target = places
    link_programs(tmp_path, (), redis=False)
    monkeypatch.setenv("CHANGEOVER_HOME", str(tmp_path))
    access = DatabaseAccess(target.servers.key, "", target.hosts, [], "", target.name, {})
    args = ImportArgs(
        Origin(source.uri, allowed=["127.0.0.1/32"]), access, {}, False, f"{tmp_path}/kept", None, 1
    )
    return JobContext(Job(tmp_path), args)


def test_the_job_asks_the_guard_again(context):
    context.args.origin.allowed = []
    with pytest.raises(Refusal, match="not a public address"):
        copy_in(context)


def test_a_source_that_restarts_is_waited_for(context, places, monkeypatch):
    server = places[0].servers.members[0]
    places[0].servers.client().admin.command("fsync")
    server.kill()
    monkeypatch.setattr(context, "report", lambda doing, *_: "does not answer" in doing and server.restart())
    assert "1 document." in copy_in(context).checked


def test_a_disk_that_fills_up_stops_the_copy_and_gets_its_room_back(context, places):
    source, target = places

    context.args.min_free_mb = 10**12
    with pytest.raises(Refusal, match="disk was filling up"):
        copy_in(context)
    assert (target.database.list_collection_names(), source.database.people.count_documents({})) == ([], 1)
