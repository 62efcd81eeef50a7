import pymongo.common
import pytest
from django.conf import settings

from insights.sampling.idle_clients import wake_less_often
from insights.watching import services
from provisioning.models import Host
from tests.support.monitoring import Monitor, make_database
from tests.support.plain_set import PlainSet
from tests.support.programs import shared_mongod


@pytest.fixture
def host(db):
    return Host.objects.create(id=settings.HOST_ID, name="here")


@pytest.fixture
def shop(team, host):
    """A managed database of two members, as rows only."""
    return make_database(team, host=host, replica_set="rs")


@pytest.fixture
def monitor(db, settings, monkeypatch):
    settings.SURVEY_SECONDS = 0
    monkeypatch.setattr("insights.sampling.probe.SURVEY_REST_FACTOR", 0)
    # As in the sampling worker, and undone afterwards.
    for name in ("MIN_HEARTBEAT_INTERVAL", "KILL_CURSOR_FREQUENCY"):
        monkeypatch.setattr(pymongo.common, name, getattr(pymongo.common, name))
    wake_less_often()
    running = Monitor()
    yield running
    running.sampler.close()


@pytest.fixture
def watch(operator, team):
    return lambda uri, name="legacy": services.watch(operator, name, uri, team.id)


@pytest.fixture(scope="module")
def guarded_set():
    """With access control. Shared by a module's tests, which leave it as it is."""
    layout = [{}, {"hidden": True, "priority": 0}, {"arbiterOnly": True}]
    with PlainSet(shared_mongod("8.0.23"), layout, auth=True) as servers:
        yield servers
