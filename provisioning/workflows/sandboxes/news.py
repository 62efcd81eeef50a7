"""Events for sandboxes. Each names its own sandbox, and nothing else on the shared deployment."""

from controlplane.accounts.models import Event
from provisioning.models import Deployment


def tell_version(deployment: Deployment, version: str) -> None:
    """Before the row is changed. The operation is the operators', so no sandbox's team can read it."""
    if deployment.is_shared:
        change = {"from": deployment.version, "to": version}
        words = f"now runs MongoDB {version}, in place of {deployment.version}."
        Event.objects.bulk_create(
            sandbox.event("sandbox.version_changed", f"{sandbox} {words}", **change)
            for sandbox in deployment.databases.sandboxes()
        )
