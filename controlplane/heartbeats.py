"""A worker leaves a key in Redis whenever it has done a task. Beat's ticks keep an idle one doing so."""

from contextlib import suppress
from functools import cache

import redis
from django.conf import settings


@cache
def _redis() -> redis.Redis:
    return redis.Redis.from_url(settings.REDIS_URL, socket_timeout=2, socket_connect_timeout=2)


def _key(worker: str) -> str:
    return f"{settings.INSTALLATION}:pulse:{worker}@{settings.HOST_ID}"


def mark(name: str, seconds: int) -> None:
    with suppress(redis.RedisError):
        _redis().set(_key(name), "1", ex=seconds)


def is_marked(name: str) -> bool:
    return bool(_redis().exists(_key(name)))


def silent_workers() -> list[str]:
    marks = zip(settings.WORKERS, _redis().mget(map(_key, settings.WORKERS)), strict=True)
    return [worker for worker, beat in marks if not beat]


def forget() -> None:
    _redis().delete(*map(_key, settings.WORKERS))
