"""A restore in place of a three-member set, under a pymongo and a Node application, at default settings.

Each application has the connection string as given, and makes one w:majority update every 20 ms. The pause
is the longest time between two acknowledgements. Beside it is the time that a new `mongod` takes to listen.
"""

import argparse
import tempfile
import time
from pathlib import Path

from benchmarks.load import fill
from benchmarks.report import verdict
from tests.support import journals
from tests.support.backups import back_up
from tests.support.databases import Hosted
from tests.support.plain_set import PlainMember
from tests.support.programs import shared_mongod
from tests.support.stack import Stack
from tests.support.waiting import until

VERSION = "8.0.23"


def bare_start(folder):
    member, began = PlainMember(shared_mongod(VERSION), folder / "bare", []), time.monotonic()
    member.start()
    try:
        until(member.listens, interval=0.01)
        return time.monotonic() - began
    finally:
        member.kill()


def restore_request(hosted):
    return f"databases/{hosted.id}/restore-in-place/", {"backup": back_up(hosted)["id"]}


def main(megabytes=(200, 2048), request=restore_request, first=VERSION, check=lambda hosted, reports: None):
    """Measures a switchover to VERSION, of a set that starts on `first`."""
    with tempfile.TemporaryDirectory() as name, Stack(versions=sorted({first, VERSION})) as stack:
        applications, floor = journals.with_node(folder := Path(name)), bare_start(folder)
        for size in megabytes:
            hosted = Hosted.create(stack, first)
            fill(hosted.uri, size)
            route, body = request(hosted)
            with journals.writing(hosted.uri, folder, applications) as reports:
                began = time.monotonic()
                operation = stack.wait(stack.api.post(route, json=body), timeout=3600)
                assert operation["state"] == "succeeded", operation["reason"]
                print(f"{size} MB: the operation took {time.monotonic() - began:.0f} s")
            for driver, report in reports.items():
                print(f"  {driver}: {report.longest_gap() / floor:.1f} times a bare start's {floor:.2f} s")
                verdict(f"  {driver}'s pause", report.longest_gap(), 3, " s")
                verdict(f"  {driver}'s errors", len(report.errors), 0)
            check(hosted, reports)
            stack.wait(stack.api.delete(f"databases/{hosted.id}/", params={"backup": False}), timeout=600)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, nargs="+", default=[200, 2048])
    main(**vars(parser.parse_args()))
