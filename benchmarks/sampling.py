"""The control plane's processor time for one sample of one member.

A real `changeover up`, with every default, watches one real three-member set many times over. Each time
it logs in as another user, so that every member has its own client and connections, as in a real fleet.
Counted is all the time of the sampling worker, user and system: its rounds, sizes, SQL writes, roll-ups
and idle threads. That is divided by the samples that reached SQL.

For scale, the same run times pymongo alone asking a member for a plain serverStatus and replSetGetStatus,
at the same pace.
"""

import argparse
import sqlite3
import time
from contextlib import closing

import psutil

from controlplane.home import Home
from tests.support.plain_set import PlainSet
from tests.support.programs import shared_mongod
from tests.support.stack import Stack

VERSION = "8.0.23"
TARGET_MS = 5
SAMPLE_SECONDS = 10
SETTLE_SECONDS = 25


def samples_stored(stack: Stack) -> int:
    query = "SELECT count(*) FROM insights_point WHERE step = 0 AND series_id IN "
    query += "(SELECT id FROM provisioning_member WHERE role != 'down')"
    with closing(sqlite3.connect(Home(stack.home).private / "state.sqlite3")) as sql:
        return sql.execute(query).fetchone()[0]


def watch_many(stack: Stack, servers: PlainSet, sets: int) -> None:
    for number in range(sets):
        servers.add_user(f"monitor{number}", "clusterMonitor")
        order = {"name": f"set-{number}", "uri": servers.uri(f"monitor{number}")}
        stack.api.post("deployments/watch/", json=order).raise_for_status()


def ask_plainly(servers: PlainSet, seconds: float) -> float:
    """Milliseconds for one member."""
    admins = [servers.client(member).admin for member in servers.members] * 10
    for admin in admins:
        admin.command("ping")
    spent, rounds, began = 0.0, int(seconds // SAMPLE_SECONDS), time.monotonic()
    for number in range(1, rounds + 1):
        before = time.thread_time()
        for admin in admins:
            admin.command("serverStatus")
            admin.command("replSetGetStatus")
        spent += time.thread_time() - before
        time.sleep(max(0.0, began + number * SAMPLE_SECONDS - time.monotonic()))
    return 1000 * spent / (rounds * len(admins))


def main(sets: int = 33, seconds: float = 60) -> None:
    with PlainSet(shared_mongod(VERSION), auth=True) as servers, Stack(versions=[VERSION]) as stack:
        servers.client().shop.orders.insert_many({"n": n} for n in range(1000))
        watch_many(stack, servers, sets)
        time.sleep(SETTLE_SECONDS)
        worker = psutil.Process(stack.worker_pid("sampling"))
        spent, samples = -sum(worker.cpu_times()[:4]), -samples_stored(stack)
        plain_ms = ask_plainly(servers, seconds)
        spent, samples = spent + sum(worker.cpu_times()[:4]), samples + samples_stored(stack)
        megabytes = worker.memory_full_info().pss / 1e6
    due, each_ms = 3 * sets * int(seconds // SAMPLE_SECONDS), 1000 * spent / samples
    print(f"{3 * sets} members over {seconds:g} s: {samples} samples stored, {due} due")
    print(f"  the sampling worker  {each_ms:5.2f} ms a sample (target {TARGET_MS}), {megabytes:.0f} MB")
    print(f"  pymongo alone        {plain_ms:5.2f} ms; the worker takes {each_ms / plain_ms:.1f} times that")
    print("The target is met." if each_ms <= TARGET_MS and samples >= due - 3 * sets else "MISSED.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Processor time of the control plane for one sample.")
    parser.add_argument("--sets", type=int, default=33)
    parser.add_argument("--seconds", type=float, default=60)
    main(**vars(parser.parse_args()))
