"""Whether web, SQL, Redis and the workers all work."""

import logging

import redis
from django import db
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, JsonResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from controlplane import heartbeats

# Django logs every 503 as an error. This one is an answer, and usual while starting.
logging.getLogger("django.request").addFilter(
    lambda record: record.args != ("Service Unavailable", "/healthz")
)


@login_not_required
@require_safe
@never_cache
def healthz(request: HttpRequest) -> JsonResponse:
    parts = {"web": True, "sql": _sql_works()}
    try:
        parts |= {"redis": True, "worker": not heartbeats.silent_workers()}
    except redis.RedisError:
        parts |= {"redis": False, "worker": False}
    return JsonResponse(parts, status=200 if all(parts.values()) else 503)


def _sql_works() -> bool:
    try:
        with db.connection.cursor() as cursor:
            # SQLite answers a bare SELECT 1 without reading its file.
            cursor.execute("SELECT 1 FROM django_migrations LIMIT 1")
    except db.Error:
        return False
    return True
