"""Redis, Celery and the workers' queues. Tasks and their periods are declared in each app's tasks.py."""

import socket
import ssl
import sys

from controlplane.settings.base import HOME, HOST_ID, INSTALLATION, env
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

# In memory, so there is no file for a crash to corrupt. Each period starts anew with the process.
CELERY_BEAT_SCHEDULER = "celery.beat:Scheduler"

# Each worker's queues. It is one process, so that a slow mail server delays no upgrade.
WORKERS = {
    "operations": ["operations", f"host.{HOST_ID}"],
    "sampling": ["sampling", f"sampling.{HOST_ID}"],
    "alerts": ["alerts", "deliveries"],
}

# The other two workers remember things between ticks, and so cannot be copied.
WORKER_COPIES = [f"operations-{n}" for n in range(2, processes("CHANGEOVER_WORKER_PROCESSES") + 1)]
if WORKER_COPIES:
    # One could take every shared tick, and the others would look dead. So each gets a queue of its own.
    WORKERS |= {name: [*WORKERS["operations"], f"worker.{name}"] for name in ("operations", *WORKER_COPIES)}
