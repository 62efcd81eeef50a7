import os
import socket
from collections import deque
from contextlib import suppress

import psutil

from tests.support.waiting import until

# Popen's arguments to give up root, for a test run that has it.
UNPRIVILEGED = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
_recent_ports = deque(maxlen=1000)


def free_port():
    """The kernel may offer a port again while whoever got it has yet to listen there."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        if port not in _recent_ports:
            _recent_ports.append(port)
            return port


def is_alive(process):
    try:
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        )
    except psutil.NoSuchProcess:
        return False


def processes_in(home):
    """Those whose command line names something inside this home, which one test made for itself."""
    return [
        process
        for process in psutil.process_iter(["cmdline"])
        if process.pid != os.getpid() and any(f"{home}/" in word for word in process.info["cmdline"] or [])
    ]


def kill_all(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    until(lambda: not any(map(is_alive, processes)), interval=0.02)


def kill_processes_in(home):
    while found := processes_in(home):
        kill_all(found)


def capturers(home):
    return [
        found for found in processes_in(home) if "provisioning.backups.jobs.capture" in found.info["cmdline"]
    ]
