"""The fleet's tasks. SQL says what is due; a message only wakes a thread."""

from django.conf import settings

from controlplane.concurrency import Limit
from controlplane.workers import task
from fleet import usage
from fleet.autoscaling import reconcile
from fleet.campaigns import triggers, worker
from fleet.heroku import drift, leftovers
from fleet.heroku import worker as heroku_worker
from fleet.notices import delivery
from fleet.watches import worker as watch_worker


@task("fleet.tasks.tend_campaigns", "operations", every=worker.ROUND_SECONDS, at_start=True)
def sweep_campaigns() -> None:
    watch_worker.schedule_next_look()
    worker.sweep()


@task("fleet.tasks.advance_campaigns", "operations", reserve=worker.TICKER.size)
def advance_campaigns() -> None:
    worker.advance()


@task("fleet.tasks.watch_changes", "sampling", limit=Limit(2))
def watch_changes() -> None:
    watch_worker.advance()


# With no slot free, the threads that have them carry on until nothing is due.
@task("fleet.tasks.send_notices", "deliveries", limit=Limit(triggers.SENDERS))
def send_notices() -> None:
    delivery.send_due()


@task("fleet.tasks.autoscale", "sampling", every=60)
def autoscale() -> None:
    reconcile.reconcile_all()


@task("fleet.tasks.record_storage_peaks", "sampling", every=600)
def record_storage_peaks() -> None:
    usage.record_storage_peaks()


@task(
    "fleet.tasks.tend_heroku",
    "operations",
    at_start=settings.HEROKU_ENABLED,
    limit=Limit(settings.HEROKU_THREADS),
)
def tend_heroku() -> None:
    heroku_worker.reconcile_due()


@task("fleet.tasks.compare_heroku", "operations", every=60 if settings.HEROKU_ENABLED else None)
def compare_heroku() -> None:
    try:
        leftovers.report()
        drift.compare()
    finally:
        tend_heroku()
