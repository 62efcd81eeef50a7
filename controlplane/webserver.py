"""Gunicorn's settings."""

from typing import Any

from controlplane.supervisor import die_with_parent

wsgi_app = "controlplane.wsgi:application"
worker_class = "controlplane.http_server.Worker"
threads = 24
graceful_timeout = 2
loglevel = "warning"
# It would be one path for all of a user's homes.
control_socket_disable = True


def post_fork(server: Any, worker: Any) -> None:
    die_with_parent(worker.ppid)
