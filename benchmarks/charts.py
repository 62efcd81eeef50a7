"""The time to answer for a database's charts, when its history is as long as it gets.

A real `changeover up` watches a real three-member set, as several databases. Every tier of each is filled
with made-up points. Timed is the whole request over HTTP, for all fifteen charts, the marks and the
forecast: by REST for each range, and the page for one year. /api/v1/plans/ shows what any request costs.
"""

import argparse
import statistics
import time

import httpx

from tests.support.plain_set import PlainSet
from tests.support.programs import shared_mongod
from tests.support.stack import Stack

VERSION = "8.0.23"
TARGET_MS = 200
RANGES = ("1h", "6h", "1d", "7d", "30d", "90d", "1y")
FILL = """
import time
from django.db import transaction
from provisioning.models import Database
from tests.support.past_samples import fill_every_tier
for database in Database.objects.all():
    with transaction.atomic():
        fill_every_tier(database, time.time())
"""


def timed(client: httpx.Client, route: str, repeats: int) -> list[float]:
    """Milliseconds, from the fastest."""
    return sorted(1000 * client.get(route).raise_for_status().elapsed.total_seconds() for _ in range(repeats))


def measure(stack: Stack, database: str, repeats: int) -> dict[str, list[float]]:
    route = f"databases/{database}/charts/"
    year = stack.api.get(f"{route}?range=1y").json()
    values = [value for chart in year["charts"] for line in chart["lines"] for value in line["values"]]
    if sum(value is not None for value in values) < 365 * 40:
        raise SystemExit("The year is not filled.")
    times = {"plans/": timed(stack.api, "plans/", repeats)}
    times |= {f"REST {key}": timed(stack.api, f"{route}?range={key}", repeats) for key in RANGES}
    browser = stack.browser()
    browser.get(f"/{route}")
    return times | {"page 1y": timed(browser, f"/{route}?range=1y", repeats)}


def main(databases: int = 5, repeats: int = 20) -> None:
    with PlainSet(shared_mongod(VERSION)) as servers, Stack(versions=[VERSION]) as stack:
        for number in range(databases):
            order = {"name": f"set-{number}", "uri": servers.uri()}
            watched = stack.api.post("deployments/watch/", json=order).raise_for_status().json()
        stack.manage("shell", "-c", FILL)
        # Until the sampler's own samples have followed the made-up ones.
        time.sleep(12)
        times = measure(stack, watched["database"], repeats)
    medians = {name: statistics.median(taken) for name, taken in times.items()}
    print(f"One of {databases} three-member databases with a full history, {repeats} requests each")
    for name, median in medians.items():
        ratio = median / medians["plans/"]
        print(f"  {name:9} median {median:4.0f} ms, slowest {times[name][-1]:4.0f} ms, {ratio:4.1f} x plans/")
    is_met = max(medians["REST 1y"], medians["page 1y"]) <= TARGET_MS
    print(f"Target for one year: {TARGET_MS} ms.", "It is met." if is_met else "MISSED.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="The time to answer for a database's charts.")
    parser.add_argument("--databases", type=int, default=5)
    parser.add_argument("--repeats", type=int, default=20)
    main(**vars(parser.parse_args()))
