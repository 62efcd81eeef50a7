"""Whether web, SQL, Redis and a worker all work."""

import logging
from functools import cache

import redis
from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.db import DatabaseError, connection
from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_safe

PULSE_KEY = f"{settings.INSTALLATION}:pulse"
PULSE_SECONDS = 12

# Django logs every 503 as an error. This one is an answer, and usual while starting.
logging.getLogger("django.request").addFilter(
    lambda record: record.args != ("Service Unavailable", "/healthz")
)


@cache
def redis_client() -> redis.Redis:
    return redis.Redis.from_url(settings.REDIS_URL, socket_timeout=2, socket_connect_timeout=2)


def record_pulse() -> None:
    """Called by a periodic task, so it proves beat, Redis and the worker together."""
    redis_client().set(PULSE_KEY, "1", ex=PULSE_SECONDS)


def forget_pulse() -> None:
    redis_client().delete(PULSE_KEY)


@login_not_required
@require_safe
def healthz(request: HttpRequest) -> JsonResponse:
    parts = {"web": True, "sql": False, "redis": False, "worker": False}
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
        parts["sql"] = True
    except DatabaseError:
        pass
    try:
        parts["worker"] = bool(redis_client().exists(PULSE_KEY))
        parts["redis"] = True
    except redis.RedisError:
        pass
    return JsonResponse(parts, status=200 if all(parts.values()) else 503)
