"""The way to a shared deployment's one server."""

from provisioning.drivers.connections import Endpoint
from provisioning.models import Deployment
from provisioning.workflows import members


def server_of(deployment: Deployment) -> Endpoint:
    return members.endpoint(deployment, deployment.members.all()[0].address)
