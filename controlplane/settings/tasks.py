"""Redis, Celery, the workers and what they do periodically."""

import socket
import ssl
import sys
from typing import Any

from controlplane.settings.alerts import EVALUATE_SECONDS, HEARTBEAT_SECONDS, HEARTBEAT_URL
from controlplane.settings.backups import OPLOG_SLICE_SECONDS
from controlplane.settings.base import HOME, HOST_ID, INSTALLATION, env
from controlplane.settings.monitoring import SAMPLE_SECONDS, SURVEY_SECONDS
from controlplane.settings.numbers import processes
from controlplane.text import bare

_given_redis = bare(env.str("REDIS_URL", ""))
PRIVATE_REDIS = not _given_redis
REDIS_URL = _given_redis or HOME.redis_url
CELERY_BROKER_URL = CELERY_RESULT_BACKEND = REDIS_URL.replace("unix://", "redis+socket://", 1)
if REDIS_URL.startswith("rediss:"):
    # Left alone, the broker would accept any certificate and the result backend would refuse to start.
    CELERY_BROKER_USE_SSL = CELERY_REDIS_BACKEND_USE_SSL = {"ssl_cert_reqs": ssl.CERT_REQUIRED}
CELERY_BROKER_TRANSPORT_OPTIONS = {
    "global_keyprefix": f"{INSTALLATION}:",
    "socket_timeout": 5,
    "socket_connect_timeout": 5,
    # A worker only waits for messages, and so would not notice that a partition has ended its connection.
    "socket_keepalive": True,
    "socket_keepalive_options": {socket.TCP_KEEPIDLE: 10, socket.TCP_KEEPINTVL: 5, socket.TCP_KEEPCNT: 2},
    "max_retries": 1,
    # A sweeper makes up for lost messages, so Redis need not keep a copy of those being worked on.
    "ack_emulation": False,
    "interval_start": 0.1,
}
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True
# Celery would connect to SQL anew for every task. See `renew_connections`.
CELERY_DB_REUSE_MAX = sys.maxsize
CELERY_REDIS_SOCKET_TIMEOUT = 5
CELERY_RESULT_BACKEND_TRANSPORT_OPTIONS = {"retry_policy": {"max_retries": 1}}
CELERY_RESULT_EXPIRES = 60
CELERY_TASK_IGNORE_RESULT = True
# A message that is lost is sent again by a sweeper, so none is retried or acknowledged late.
CELERY_TASK_PUBLISH_RETRY = False
CELERY_TASK_DEFAULT_QUEUE = "operations"
CELERY_WORKER_CANCEL_LONG_RUNNING_TASKS_ON_CONNECTION_LOSS = True
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_HIJACK_ROOT_LOGGER = False

OPERATION_THREADS, DRY_RUN_THREADS = 16, 2
# One for each chore that may be slow (loans, backups, users, log reads and so on), and two that nothing slow
# can take: for the sweeper and for starting members. A thread is only started once it is needed.
_UPKEEP_THREADS = 14

# One process each, so that a slow mail server delays no upgrade: name -> (queues, threads).
WORKERS = {
    "operations": (["operations", f"host.{HOST_ID}"], OPERATION_THREADS + DRY_RUN_THREADS + _UPKEEP_THREADS),
    "sampling": (["sampling", f"sampling.{HOST_ID}"], 4),
    # Two of its threads are for campaigns' notices.
    "alerts": (["alerts", "deliveries"], 10),
}


def every(seconds: float, task: str, queue: str) -> dict[str, Any]:
    # Ticks expire, so that a worker that was away does not come back to a backlog of them.
    options = {"queue": queue, "expires": max(seconds, 5), "ignore_result": True}
    return {"task": task, "schedule": seconds, "options": options}


# In memory, so there is no file for a crash to corrupt. Each period starts anew with the process.
CELERY_BEAT_SCHEDULER = "celery.beat:Scheduler"
CELERY_BEAT_SCHEDULE = {
    "sweep": every(3, "provisioning.tasks.sweep", "operations"),
    "backups": every(min(OPLOG_SLICE_SECONDS, 60), "provisioning.tasks.schedule_backups", "operations"),
    "users": every(60, "provisioning.tasks.tend_users", "operations"),
    "sample": every(SAMPLE_SECONDS, "insights.tasks.sample_fleet", "sampling"),
    "quotas": every(SURVEY_SECONDS, "provisioning.tasks.enforce_quotas", "sampling"),
    "autoscale": every(60, "fleet.tasks.autoscale", "sampling"),
    "storage_peaks": every(600, "fleet.tasks.record_storage_peaks", "sampling"),
    "advice": every(60, "insights.advice.tasks.tend", "sampling"),
    "tidy_samples": every(60, "insights.tasks.tidy_samples", "sampling"),
    "campaigns": every(60, "fleet.tasks.tend_campaigns", "operations"),
    "logs": every(60, "insights.tasks.tend_fleet_logs", "sampling"),
    "evaluate": every(EVALUATE_SECONDS, "alerts.tasks.evaluate", "alerts"),
}
if HEARTBEAT_URL:
    # On the deliveries' own queue, which it so proves.
    CELERY_BEAT_SCHEDULE["heartbeat"] = every(HEARTBEAT_SECONDS, "alerts.tasks.send_heartbeat", "deliveries")

# The other two workers remember things between ticks, and so cannot be copied.
_copies = [f"operations-{n}" for n in range(2, processes("CHANGEOVER_WORKER_PROCESSES") + 1)]
OPERATIONS_WORKERS = ["operations", *_copies]
if _copies:
    _shared, _threads = WORKERS["operations"]
    # One could take every shared tick, and the others would look dead. So each gets a tick of its own.
    for _name in OPERATIONS_WORKERS:
        _queue = f"worker.{_name}"
        WORKERS[_name] = ([*_shared, _queue], _threads)
        CELERY_BEAT_SCHEDULE[_queue] = every(3, "provisioning.tasks.tend_worker", _queue)
