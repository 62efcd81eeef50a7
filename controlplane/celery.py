import os
import warnings
from typing import Any

from celery import Celery, signals
from django.db import close_old_connections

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
    """Closes connections to SQL that are old or broken, as Django does around a web request."""
    if not sender.request.is_eager:
        close_old_connections()
