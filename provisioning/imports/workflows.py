"""Copy in: once `create` has an empty deployment running, a job fills it from a connection string."""

from dataclasses import replace

from django.conf import settings
from msgspec import structs

from provisioning.databases import create
from provisioning.engine.outcomes import Done, Fail, Next, Outcome, Wait
from provisioning.engine.run import Run
from provisioning.engine.steps import step
from provisioning.imports.jobs.types import IMPORT, ImportArgs
from provisioning.models import Operation
from provisioning.runtime import hosts, jobs


@step(create.give_up)
def copy_in_install(run: Run) -> Outcome:
    """Chooses the host, on which the job installs the tools and then runs them."""
    return Next("copy_in_load", hosts.first_queue(run.operation.deployment))


@step(create.give_up, lambda run: jobs.DEADLINE_SECONDS)
def copy_in_load(run: Run) -> Outcome:
    result = jobs.follow(run, IMPORT, lambda: _args(run.operation))
    if isinstance(result, Wait):
        return result
    if isinstance(result, Fail):
        return create.give_up(run, result.reason)
    run.memory["checked"] = result.checked
    run.end(result.checked)
    return Next("copy_in_ready", run.operation.queue)


def _args(operation: Operation) -> ImportArgs:
    return ImportArgs(
        **structs.asdict(jobs.access_to(operation.database)),
        uri=operation.secret,
        quota_bytes=operation.database.quota_bytes,
        by_operator=operation.params["by_operator"],
        allowed=settings.COPY_ALLOWED_NETWORKS,
        min_free_mb=settings.MIN_FREE_DISK_MB,
    )


@step(create.give_up)
def copy_in_ready(run: Run) -> Outcome:
    """Whether the source was written to belongs in the result, where nobody has to look for it."""
    jobs.clear(run.operation.pk)
    outcome = create.create_ready(run)
    return replace(outcome, reason=run.memory["checked"]) if isinstance(outcome, Done) else outcome
