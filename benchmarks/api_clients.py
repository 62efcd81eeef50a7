"""The API's latency on SQLite, with 50 clients that never rest.

A real `changeover up`, with every default but the limit on a user's rate. Each client is a team with a token,
a sandbox, a full page of events and one kept connection.
It repeats seven reads and three writes in an order of its own. Once in the run it also creates a second
sandbox, polls the operation, and deletes it, so that the workers write too.
The clients come from this process, and so share the machine's cores.

`--beside PATH` first measures another checkout, such as one unpacked from `git archive`.
"""

import argparse
import http.client
import json
import random
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median, quantiles

import psutil

from benchmarks.report import verdict
from tests.support.stack import CHECKOUT, FINAL_STATES, Stack
from tests.support.waiting import until

WARM_SECONDS = 3
ATTEMPTS = 3
# `changeover token` would take a second for each.
MAKE_TOKENS = """
from controlplane.accounts.events import new_event, record_events
from controlplane.accounts.services.tokens import create_token
from controlplane.accounts.services.users import ensure_user
for number in range({count}):
    user = ensure_user(f"client-{{number}}@example.com")
    team = user.memberships.get().team
    record_events(new_event(team, "team.renamed", "Renamed the team.", user) for _ in range(50))
    print(create_token(user, "benchmark"))
"""
READS = """
databases/ databases/{database}/ databases/{database}/connection/ operations/ operations/{operation}/
events/ alerts/
"""


class Client:
    def __init__(self, port, token, number):
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
        self.headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self.random, self.ids, self.times = random.Random(number), {}, []
        self.unavailable = 0

    def call(self, method, route, body=None, **ids):
        began = time.monotonic()
        path = "/api/v1/" + route.format(**self.ids | ids)
        for _ in range(ATTEMPTS):
            self.connection.request(method, path, body and json.dumps(body).encode(), self.headers)
            response = self.connection.getresponse()
            content = response.read()
            # It waited in vain for SQLite's lock. Its time goes on.
            if response.status != 503:
                break
            self.unavailable += 1
        name = f"{method} {route}" + " (dry run)" * bool(body and body.get("dry_run"))
        self.times.append((began, name, 1000 * (time.monotonic() - began)))
        assert response.status < 300, f"{name}: {response.status} {content}"
        return json.loads(content)

    def create(self, name, **fields):
        return self.call("POST", "databases/", {"name": name, "plan": "sandbox"} | fields)

    def has_succeeded(self, operation):
        found = self.call("GET", "operations/{operation}/", operation=operation["id"])
        assert found["state"] == "succeeded" or found["state"] not in FINAL_STATES, found
        return found["state"] == "succeeded"

    def order(self):
        operation = self.create("shop")
        self.ids = {"database": operation["database"], "operation": operation["id"]}
        self.ids["team"] = self.call("GET", "databases/{database}/")["team"]
        # The server closes a connection that idles for long.
        self.connection.close()

    def await_order(self):
        until(lambda: self.has_succeeded({"id": self.ids["operation"]}), timeout=180)
        self.connection.close()

    def _round(self, number):
        calls = [("GET", route) for route in READS.split()]
        calls.append(("PATCH", "teams/{team}/", {"name": f"Team {self.ids['team']} {number}"}))
        calls.append(("PATCH", "databases/{database}/alert-rules/quota_full/", {"warning": 70 + number % 2}))
        calls.append(("POST", "databases/", {"name": "quoted", "plan": "sandbox", "dry_run": True}))
        for call in self.random.sample(calls, len(calls)):
            self.call(*call)

    def work(self, begin, end):
        create_at, created, number = self.random.uniform(begin, (begin + end) / 2), None, 0
        while time.monotonic() < end:
            self._round(number := number + 1)
            if created and self.has_succeeded(created):
                self.call("DELETE", "databases/{database}/", database=created["database"])
                created = None
            elif time.monotonic() > create_at:
                created, create_at = self.create("scratch"), float("inf")


@dataclass
class Result:
    # Milliseconds, by route.
    times: dict[str, list[float]]
    per_second: float
    cpu_ms: float
    unavailable: int

    def of(self, kind):
        chosen = (own for name, own in self.times.items() if name.startswith("GET") == (kind == "reads"))
        return [ms for own in chosen for ms in own]


def p95(times):
    return quantiles(times, n=20, method="inclusive")[-1] if len(times) > 1 else times[0]


def measure(checkout, count, seconds):
    env = {"PYTHONPATH": checkout, "DATABASE_URL": "", "CHANGEOVER_REQUESTS_PER_MINUTE": 10**6}
    with Stack(env) as stack, ThreadPoolExecutor(count) as pool:
        tokens = stack.manage("shell", "--no-imports", "-c", MAKE_TOKENS.format(count=count)).split()
        clients = [Client(stack.port, token, number) for number, token in enumerate(tokens)]
        for step in (Client.order, Client.await_order):
            for client in clients:
                step(client)
        (web,) = psutil.Process(stack.worker_pid("web")).children()
        begin = time.monotonic() + WARM_SECONDS
        end = begin + seconds
        working = [pool.submit(client.work, begin, end) for client in clients]
        time.sleep(WARM_SECONDS)
        cpu = -sum(web.cpu_times()[:2])
        time.sleep(end - time.monotonic())
        cpu += sum(web.cpu_times()[:2])
        for future in working:
            future.result()
    times = defaultdict(list)
    for began, name, ms in (entry for client in clients for entry in client.times):
        if begin <= began < end:
            times[name].append(ms)
    answered = sum(map(len, times.values()))
    return Result(
        times, answered / seconds, 1000 * cpu / answered, sum(client.unavailable for client in clients)
    )


def show(checkout, result):
    print(f"\n{checkout}: {result.per_second:.0f} requests a second, {result.cpu_ms:.1f} ms of CPU for each")
    print(f"  {result.unavailable} were answered with 503, and sent again")
    for name, own in [
        *sorted(result.times.items()),
        *((kind, result.of(kind)) for kind in ("reads", "writes")),
    ]:
        figures = f"median {median(own):5.0f} ms, p95 {p95(own):5.0f} ms, slowest {max(own):5.0f} ms"
        print(f"  {len(own):5}  {figures}  {name}", flush=True)


def main(clients, seconds, beside):
    results = []
    for checkout in [beside.resolve(), CHECKOUT] if beside else [CHECKOUT]:
        results.append(measure(checkout, clients, seconds))
        show(checkout, results[-1])
    for kind, target in (("reads", 450), ("writes", 850)):
        own = p95(results[-1].of(kind))
        verdict(f"p95 of {kind}", own, target, " ms")
        if beside:
            verdict("  of the other checkout's", own / p95(results[0].of(kind)), 0.5)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="The API's latency on SQLite, with many clients at once.")
    parser.add_argument("--clients", type=int, default=50)
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--beside", type=Path, metavar="PATH", help="another checkout to compare with")
    main(**vars(parser.parse_args()))
