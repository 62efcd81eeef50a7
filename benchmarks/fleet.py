"""Pages, campaigns and monitoring on PostgreSQL, for a seeded fleet at two sizes.

No worker runs, since it would act on the made-up members. Requests go one at a time.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from functools import partial

import django

from benchmarks.report import verdict
from controlplane.supervisor import die_with_parent
from tests.support.plain_set import PlainSet
from tests.support.processes import free_port
from tests.support.programs import shared_mongod
from tests.support.servers import postgresql, redis_server


@contextmanager
def web_server():
    address = f"127.0.0.1:{free_port()}"
    command = [sys.executable, "-m", "gunicorn", "--config=python:controlplane.webserver", "--bind", address]
    with subprocess.Popen(command, preexec_fn=partial(die_with_parent, os.getpid())) as server:
        try:
            yield f"http://{address}"
        finally:
            server.terminate()


def measure(sizes, repeats, url):
    # These read the settings as they are imported.
    from benchmarks import far_members, fleet_requests, fleet_rows

    with PlainSet(shared_mongod("8.0.23")) as servers:
        recording = far_members.Recording(servers.client(servers.members[0]).admin)
    for size in sizes:
        fleet_rows.grow_to(size)
        print(f"\n{size:,} databases", flush=True)
        monitoring = far_members.measure(recording)
        yield monitoring, *fleet_requests.measure(url, repeats)


def show(monitoring, campaign, routes):
    for route, timing in routes.items():
        print(
            f"  p95 {timing.p95:4.0f} ms, median {timing.median:4.0f} ms, {timing.queries:2} queries  {route}"
        )
    slowest = max(routes, key=lambda route: routes[route].p95)
    verdict(f"The slowest page or route ({slowest}), p95", routes[slowest].p95, 100, " ms")
    verdict("Previewing a campaign over all", campaign["preview"], 5, " s")
    verdict("Starting it", campaign["start"], 1, " s")
    parts = ", ".join(f"{name} {ms:.2f} ms" for name, ms in monitoring["ms"].items())
    print(f"Sampling: {monitoring['per_core_second']:.0f} members a second per core ({parts})")
    print(f"  {monitoring['members']:,} members need {monitoring['cores']:.1f} cores over all hosts")
    print(f"  one pass of the alert rules takes {monitoring['alert_pass_seconds']:.2f} s", flush=True)


def main(sizes, repeats):
    with ExitStack() as stack:
        home, sql = tempfile.mkdtemp(prefix="changeover-"), stack.enter_context(postgresql())
        stack.callback(shutil.rmtree, home)
        redis = stack.enter_context(redis_server())
        os.environ |= {"CHANGEOVER_HOME": home, "DATABASE_URL": sql.url, "REDIS_URL": redis.url}
        # Otherwise a fast machine's customer would be throttled.
        os.environ |= {"CHANGEOVER_RELEASES_URL": "", "CHANGEOVER_REQUESTS_PER_MINUTE": "1000000"}
        # For its list. Nothing listens at the two addresses, and nothing calls them.
        heroku = dict.fromkeys(("ID", "PASSWORD", "SSO_SALT", "CLIENT_SECRET"), "benchmark")
        heroku |= dict.fromkeys(("API_URL", "TOKEN_URL"), f"http://127.0.0.1:{free_port()}")
        os.environ |= {f"CHANGEOVER_HEROKU_{name}": value for name, value in heroku.items()}
        os.environ["DJANGO_SETTINGS_MODULE"] = "controlplane.settings"
        subprocess.run([sys.executable, "manage.py", "migrate", "-v0"], check=True)
        django.setup()
        results = []
        for result in measure(sizes, repeats, stack.enter_context(web_server())):
            show(*result)
            results.append(result)
    (few, first, routes), (many, second, later) = results[0], results[-1]
    print(f"\nFrom {sizes[0]:,} to {sizes[-1]:,} databases")
    growth = sizes[-1] / sizes[0]
    verdict("A page or route, at worst", max(later[r].p95 / routes[r].p95 for r in routes), growth, " times")
    further, route = max((later[r].queries - routes[r].queries, r) for r in routes)
    verdict(f"Further queries, at worst ({route})", further, 0)
    verdict("The preview", second["preview"] / first["preview"], growth, " times")
    verdict("Sampling", many["cores"] / few["cores"], growth, " times")
    verdict("The alert rules", many["alert_pass_seconds"] / few["alert_pass_seconds"], growth, " times")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="A seeded fleet's pages, campaigns and monitoring.")
    parser.add_argument("--sizes", type=int, nargs="+", default=[5000, 50000])
    parser.add_argument("--repeats", type=int, default=20)
    main(**vars(parser.parse_args()))
