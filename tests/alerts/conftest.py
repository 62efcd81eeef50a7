import pytest

from provisioning.models import Database, Deployment
from tests.support.alerts.receiver import Receiver


@pytest.fixture
def shared(scene, operator):
    host = scene.add_database("shared", operator.memberships.get().team, [{}], "standalone")
    Deployment.objects.filter(pk=host.deployment_id).update(is_shared=True)
    return host


@pytest.fixture
def sandboxes(shared, team, other_team):
    alike = {"plan": shared.plan, "deployment": shared.deployment, "is_sandbox": True}
    return [
        Database.objects.create(team=owner, name=name, namespace=name, **alike)
        for owner, name in ((team, "mine"), (other_team, "neighbour"))
    ]


@pytest.fixture
def receiver(settings):
    settings.COPY_ALLOWED_NETWORKS = ["127.0.0.1/32"]
    with Receiver() as server:
        yield server


@pytest.fixture
def add_channel(api_as, owner, scene, receiver):
    """Adds a channel for the receiver through the API, and returns the answer's body."""

    def add(kind="webhook", by=owner, status=201, **fields):
        body = {"kind": kind, "url": receiver.url} | fields
        response = api_as(by).post("/api/v1/alert-channels/", body, format="json")
        assert response.status_code == status, response.text
        return response.json()

    return add
