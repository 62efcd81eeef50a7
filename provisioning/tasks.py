from typing import Any

from celery.signals import worker_ready
from django.conf import settings

from controlplane.celery import app
from provisioning.engine import dispatch, runner
from provisioning.engine.outcomes import ANY_HOST
from provisioning.models import Deployment, Host
from provisioning.rules.spec import Spec

# Importing a workflow registers its steps.
from provisioning.workflows import create, delete, host_checks, upkeep  # noqa: F401
from provisioning.workflows.roll import decide, ending, hand_over, hops, preflight, restart  # noqa: F401


@app.task
def advance(operation_id: str) -> None:
    runner.advance(operation_id, settings.WORKERS["operations"][0])


@app.task
def sweep() -> None:
    dispatch.wake_due()
    for host in Host.objects.filter(members__should_run=True).distinct():
        dispatch.send("tend_host", host.queue)


@app.task
def tend_host() -> None:
    upkeep.keep_members_running()
    upkeep.return_forgotten_loans()


@app.task(ignore_result=False)
def check_host(deployment_id: str, versions: list[str]) -> list[dict[str, str]]:
    """For a dry run, which is no operation and leaves no row."""
    deployment = Deployment.objects.get(pk=deployment_id)
    specs = [Spec(version, deployment.options) for version in versions]
    return [check.as_json() for check in host_checks.host_checks(deployment, specs)]


@worker_ready.connect
def sweep_at_once(**_: Any) -> None:
    dispatch.send("sweep", ANY_HOST)
