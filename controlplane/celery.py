import os

from celery import Celery

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "controlplane.settings")
# `changeover up` has run Django's checks; running them here would load every view into each worker.
os.environ.setdefault("CELERY_SKIP_CHECKS", "1")

app = Celery("changeover")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
