"""What can go wrong. Each is a context: the fault strikes on entry, and what lasts is over on exit."""

import signal
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from random import Random

import pymongo
from pymongo.errors import PyMongoError

from tests.support.databases import Hosted
from tests.support.sabotage import sabotaged


@dataclass
class Strike:
    """What one roll's faults share."""

    hosted: Hosted
    random: Random
    target: str
    killed: list = field(default_factory=list)
    # (process, server, time). A frozen server logs no signal, so only its end shows that it was stopped.
    ended_frozen: list = field(default_factory=list)

    @property
    def unlogged_stops(self):
        return [(server, at) for process, server, at in self.ended_frozen if process not in self.killed]


@contextmanager
def kill_worker(strike):
    strike.hosted.stack.kill_worker()
    yield


@contextmanager
def flush_redis(strike):
    strike.hosted.stack.flush_redis()
    yield


@contextmanager
def kill_member(strike):
    if process := strike.random.choice(strike.hosted.servers).process:
        strike.killed.append(process)
        process.send(signal.SIGKILL)
    yield


@contextmanager
def freeze_member(strike):
    """For up to 15 s, so that some freezes outlast the election timeout."""
    server, seconds = strike.random.choice(strike.hosted.servers), strike.random.uniform(1, 15)

    def freeze():
        if process := server.process:
            process.send(signal.SIGSTOP)
            if process.ends_within(seconds):
                strike.ended_frozen.append((process, server, time.time()))
            process.send(signal.SIGCONT)

    thaw = threading.Thread(target=freeze)
    thaw.start()
    try:
        yield
    finally:
        thaw.join()


@contextmanager
def force_election(strike):
    for server in strike.random.sample(strike.hosted.servers, len(strike.hosted.servers)):
        with suppress(PyMongoError):
            if server.role == "secondary":
                server.ask({"replSetFreeze": 0}, 2)
                server.ask("replSetStepUp", 5)
                break
    yield


def binary_exits(strike):
    return sabotaged(strike.target, [strike.random.choice(strike.hosted.servers)], "exits")


def binary_hangs(strike):
    return sabotaged(strike.target, [strike.random.choice(strike.hosted.servers)], "hangs")


@contextmanager
def unreadable_data(strike):
    """The target has another ICU, and aborts on a collation that it gets from a primary on the source."""
    hosted = strike.hosted
    with pymongo.MongoClient(hosted.uri, w=1, serverSelectionTimeoutMS=60_000) as client:
        database = client.get_default_database()
        with suppress(PyMongoError), pymongo.timeout(2):
            if client.server_info()["version"] != strike.target:
                database.create_collection("collated", collation={"locale": "en"}, check_exists=False)
        yield
        hosted.await_healthy(timeout=400)
        database.with_options(write_concern=pymongo.WriteConcern("majority")).drop_collection("collated")


FAULTS = [
    *(kill_worker, flush_redis, kill_member, freeze_member, force_election),
    *(binary_exits, binary_hangs, unreadable_data),
]
# A freeze that meets a member as it starts is a hang. Every other fault has to be absorbed.
MAY_ROLL_BACK = {fault.__name__ for fault in (binary_exits, binary_hangs, freeze_member, unreadable_data)}
# The trial start finds data that is there already.
MAY_BE_REFUSED = {unreadable_data.__name__}
