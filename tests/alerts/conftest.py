import pytest

from provisioning.models import Database, Deployment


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
