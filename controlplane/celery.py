import os
import warnings

from celery import Celery

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "controlplane.settings")
# `changeover up` has run Django's checks; running them here would load every view into each worker.
os.environ.setdefault("CELERY_SKIP_CHECKS", "1")

# Workers need root to start members as another user.
warnings.filterwarnings("ignore", "You're running the worker with superuser privileges")

app = Celery("changeover")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
