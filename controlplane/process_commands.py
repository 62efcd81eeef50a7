"""The processes that make up the control plane, and their command lines."""

import sys

from django.conf import settings

from controlplane.conda import redis_build
from controlplane.workers import thread_count

PYTHON = [sys.executable, "-P", "-m"]
CHANGEOVER = [*PYTHON, "controlplane.cli"]
GUNICORN = [*PYTHON, "gunicorn", "--config=python:controlplane.webserver"]
CELERY = [*PYTHON, "celery", "--quiet", "--app=controlplane.celery"]


def commands(listen: str) -> dict[str, list[str]]:
    return {
        **({"redis": _redis()} if settings.PRIVATE_REDIS else {}),
        "web": [*GUNICORN, f"--bind={listen}", f"--workers={settings.WEB_PROCESSES}"],
        **{name: _worker(name, queues) for name, queues in settings.WORKERS.items()},
        "beat": [*CELERY, "beat"],
    }


def agent_commands() -> dict[str, list[str]]:
    """Returns an agent's workers: those with queues of this host's own, for only those, with no copies."""
    return {
        name: _worker(name, own)
        for name, queues in settings.WORKERS.items()
        if name not in settings.WORKER_COPIES and (own := _own(queues))
    }


def queues_of(host_id: str) -> list[str]:
    own = _own(sorted({queue for queues in settings.WORKERS.values() for queue in queues}))
    return [queue.removesuffix(settings.HOST_ID) + host_id for queue in own]


def _own(queues: list[str]) -> list[str]:
    return [queue for queue in queues if queue.endswith(f".{settings.HOST_ID}")]


def _redis() -> list[str]:
    """Returns the private Redis's command line. It persists nothing: SQL is the only truth."""
    options = {
        "port": "0",
        # A relative path fits in a socket's address, however long the home's is.
        "dir": str(settings.HOME.redis_socket.parent),
        "unixsocket": settings.HOME.redis_socket.name,
        "unixsocketperm": "600",
        "save": "",
        "appendonly": "no",
        "hz": "2",
        "locale-collate": "C",
        "loglevel": "warning",
        "logfile": "redis.log",
    }
    server = redis_build(settings.HOME).link / "bin" / "redis-server"
    return [str(server), *(word for name, value in options.items() for word in (f"--{name}", value))]


def _worker(name: str, queues: list[str]) -> list[str]:
    return [
        *CELERY,
        "worker",
        f"--hostname={name}@{settings.HOST_ID}",
        f"--queues={','.join(queues)}",
        "--pool=threads",
        f"--concurrency={thread_count(name)}",
        "--without-gossip",
        "--without-mingle",
        "--without-heartbeat",
    ]
