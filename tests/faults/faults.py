"""What can go wrong. Each is a context: the fault strikes on entry, and what lasts is over on exit."""

import signal
import threading
from contextlib import contextmanager, suppress

from pymongo.errors import PyMongoError

from tests.support.sabotage import sabotaged


@contextmanager
def kill_worker(hosted, random, target):
    hosted.stack.kill_worker()
    yield


@contextmanager
def flush_redis(hosted, random, target):
    hosted.stack.flush_redis()
    yield


@contextmanager
def kill_member(hosted, random, target):
    if process := random.choice(hosted.servers).process:
        process.send(signal.SIGKILL)
    yield


@contextmanager
def freeze_member(hosted, random, target):
    """For up to 15 s, so that some freezes outlast the election timeout."""
    process, seconds = random.choice(hosted.servers).process, random.uniform(1, 15)
    thaw = threading.Timer(seconds, lambda: process and process.send(signal.SIGCONT))
    if process:
        process.send(signal.SIGSTOP)
    thaw.start()
    try:
        yield
    finally:
        thaw.join()


@contextmanager
def force_election(hosted, random, target):
    for server in random.sample(hosted.servers, len(hosted.servers)):
        with suppress(PyMongoError):
            if server.role == "secondary":
                server.ask({"replSetFreeze": 0}, 2)
                server.ask("replSetStepUp", 5)
                break
    yield


def binary_exits(hosted, random, target):
    return sabotaged(target, [random.choice(hosted.servers)], "exits")


def binary_hangs(hosted, random, target):
    return sabotaged(target, [random.choice(hosted.servers)], "hangs")


FAULTS = [kill_worker, flush_redis, kill_member, freeze_member, force_election, binary_exits, binary_hangs]
