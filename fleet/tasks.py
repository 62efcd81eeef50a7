"""The fleet's tasks. SQL says what is due; a message only wakes a thread."""

from typing import Any

from celery.signals import worker_ready
from django.conf import settings

from controlplane.celery import app
from fleet import usage
from fleet.autoscaling import reconcile
from fleet.campaigns import triggers, worker
from fleet.heroku import drift, leftovers
from fleet.heroku import triggers as nudging
from fleet.heroku import worker as heroku_rounds


@app.task
def tend_campaigns() -> None:
    worker.tend()


@app.task
def advance_campaigns() -> None:
    worker.advance()


@app.task
def send_notices() -> None:
    worker.send_notices()


@app.task
def autoscale() -> None:
    reconcile.look_at_all()


@app.task
def record_storage_peaks() -> None:
    usage.record_storage_peaks()


@app.task
def tend_heroku() -> None:
    heroku_rounds.tend()


@app.task
def compare_heroku() -> None:
    try:
        leftovers.note()
        drift.compare()
    finally:
        heroku_rounds.tend()


@worker_ready.connect
def tend_at_once(**_: Any) -> None:
    if not settings.IS_AGENT:
        triggers.wake_round()
        if settings.HEROKU_ENABLED:
            nudging.wake()
