import os
import warnings
from typing import Any

from celery import Celery, signals
from django.db import close_old_connections

from controlplane import heartbeats

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "controlplane.settings")
# `changeover up` has run Django's checks; running them here would load every view into each worker.
os.environ.setdefault("CELERY_SKIP_CHECKS", "1")

# Workers need root to start members as another user.
warnings.filterwarnings("ignore", "You're running the worker with superuser privileges")

app = Celery("changeover")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()


@signals.task_prerun.connect
@signals.task_postrun.connect
def renew_connections(sender: Any, **_: Any) -> None:
    """As around a web request: a connection to SQL is kept unless it is old or broken."""
    if not sender.request.is_eager:
        close_old_connections()


@signals.worker_ready.connect
def pulse_at_start(sender: Any, **_: Any) -> None:
    _pulse(sender.hostname)


@signals.task_success.connect
def pulse_after_task(sender: Any, **_: Any) -> None:
    if not sender.request.is_eager:
        _pulse(sender.request.hostname)


def _pulse(node: str) -> None:
    heartbeats.record(node.partition("@")[0])
