from uuid import UUID

from controlplane.concurrency import Limit
from controlplane.workers import task
from insights.indexes import usage
from insights.profiler.reconcile import ensure_polling
from insights.rehearsal import loans

_counts = Limit(1)


# At the start too: after `changeover down` or a reboot, members start with their profilers off.
@task("insights.advice.tasks.tend", "sampling", every=60, at_start=True)
def tend() -> None:
    """Polls profilers, returns borrowed ones, and counts index use. It costs three queries if none is due."""
    ensure_polling()
    _counts.run_if_free(loans.release_overdue)
    count_index_use()


@task("insights.advice.tasks.count_index_use", "sampling", reserve=_counts.size)
def count_index_use(deployment_id: str = "") -> None:
    if deployment_id:
        usage.prioritize(UUID(deployment_id))
    _counts.run_if_free(usage.count_due)
