"""What slow clients and slow console queries cost everyone else.

A real `changeover up`, with every default and no proxy. Under each load, /healthz, a login (its form, then
the password) and a call of another team to the API are timed in turn, each on a new connection. Each is
given as a ratio to its own figure on the idle server, which is measured in the same run, before and after
the loads. The loads come from this process, and so share the machine's cores.
"""

import argparse
import time
from collections import defaultdict
from contextlib import nullcontext
from functools import partial
from statistics import median

import psutil

from benchmarks.report import verdict
from tests.support import crowds
from tests.support.crowds import SLOW_CLIENTS, query, repeating, slow_clients
from tests.support.stack import Stack

SETTLE_SECONDS = 3
# Successful logins are limited too, by address.
LOGIN_EVERY_SECONDS = 2.5
QUERY_SECONDS = 9
# Whole requests that arrive together are served in order, so this one waits behind them.
ON_ARRIVAL = "/healthz as it arrives"


def loads(stack, teams, sockets):
    clients = partial(slow_clients, stack.port)
    download = crowds.head_as(teams[0], crowds.large_download(teams[0]))
    found = {
        f"{sockets} sockets {how}": partial(clients, sockets, *sent) for how, sent in SLOW_CLIENTS.items()
    }
    found[f"{sockets} sockets never read a backup"] = partial(clients, sockets, download)
    found["3,000 sockets send half a header"] = partial(clients, 3000, *SLOW_CLIENTS["send half a header"])
    for count in (2, len(teams)):
        calls = [partial(query, team, QUERY_SECONDS) for team in teams[:count] for _ in range(6)]
        found[f"{count} teams each run six queries of {QUERY_SECONDS} s"] = partial(repeating, calls)
    return found


def measure(calls, load, seconds):
    """Each call's times in milliseconds, and what the load yields."""
    times, login_at = defaultdict(list), 0.0
    with load() as outcome:
        began = time.monotonic()
        calls["/healthz"]()
        times[ON_ARRIVAL].append(1000 * (time.monotonic() - began))
        time.sleep(SETTLE_SECONDS)
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            for name, call in calls.items():
                began = time.monotonic()
                if name == "a login":
                    if began < login_at:
                        continue
                    login_at = began + LOGIN_EVERY_SECONDS
                call()
                times[name].append(1000 * (time.monotonic() - began))
            time.sleep(0.1)
    return times, outcome


def show(title, times, idle):
    print(title)
    for name, own in times.items():
        ratio = median(own) / median(idle[name])
        print(
            f"  {name:24} median {median(own):6.1f} ms, {ratio:4.1f} times idle; slowest {max(own):6.1f} ms"
        )


def main(seconds, sockets, teams):
    with Stack() as stack:
        *busy, other = crowds.new_teams(stack, teams + 1)
        calls, chosen = crowds.bystanders(stack, other), loads(stack, busy, sockets)
        measure(calls, nullcontext, 1)
        before, _ = measure(calls, nullcontext, seconds)
        results = {title: measure(calls, load, seconds) for title, load in chosen.items()}
        after, _ = measure(calls, nullcontext, seconds)
        (worker,) = psutil.Process(stack.worker_pid("web")).children()
        megabytes = worker.memory_full_info().pss / 1e6
    if not all(outcome[200, None] for _, outcome in results.values() if isinstance(outcome, dict)):
        raise SystemExit("No slow query was answered, so they were no load.")
    idle = {name: before[name] + after[name] for name in before}
    show("Idle", idle, idle)
    for title, (times, outcome) in results.items():
        show(title, times, idle)
        if isinstance(outcome, dict):
            print(
                "  the queries:", ", ".join(f"{n} {code or 'answered'}" for (_, code), n in outcome.items())
            )
    print(f"The web process takes {megabytes:.0f} MB afterwards")
    for name in calls:
        worst = max(median(times[name]) for times, _ in results.values())
        verdict(f"{name}, worst median", worst / median(idle[name]), 5, " times idle")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="/healthz, a login and an API call beside slow clients.")
    parser.add_argument("--seconds", type=float, default=20, help="under each load")
    parser.add_argument("--sockets", type=int, default=500)
    parser.add_argument("--teams", type=int, default=10)
    main(**vars(parser.parse_args()))
