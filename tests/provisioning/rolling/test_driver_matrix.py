"""Applications with real drivers, all at work through one change from 7.0 to 8.0."""

import re
import time
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime

import pymongo
import pytest

from provisioning.domain.discovery import still_looking
from provisioning.drivers import monitors
from provisioning.drivers.connections import Access
from tests.support import driver_matrix
from tests.support.databases import Hosted, timeline
from tests.support.stack import Stack
from tests.support.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.slow, pytest.mark.xdist_group("driver_matrix")]

STOCK = 20
# Far over the default, so that a driver which the roll fails to recognize shows as a long wait.
DISCOVERY_SECONDS = 60
EVERYTHING = {"write", "read", "transaction", "cursor", "update_many", "stream"}
WITHOUT_LIBRARY = EVERYTHING - {"transaction", "stream"}
KINDS = dict.fromkeys(["python", "node", "go", "c"], EVERYTHING) | {
    "php": WITHOUT_LIBRARY,
    "patient_php": WITHOUT_LIBRARY,
}
# Debian 12's, which are older than MongoDB's tables ask for.
TOO_OLD = {
    "go": "The Go driver 1.8.",
    "c": "The C driver 1.23.",
    "php": "The PHP extension 1.15.",
    "patient_php": "The PHP extension 1.15.",
}
STEPPED_DOWN = re.compile(r"NotWritablePrimary|not primary|InterruptedDueToReplStateChange|11602|10107")

each_driver = pytest.mark.parametrize("name", KINDS)


@dataclass(frozen=True)
class Changed:
    plan: dict
    operation: dict
    reports: dict
    # What discovery reads from each member after the change.
    connections: list
    data: pymongo.database.Database


def await_rounds(reports):
    """Waits until each application has done every kind of its work again."""
    now = time.time()
    for name, report in reports.items():

        def has_worked(name=name, report=report):
            return {call.kind for call in report.calls if call.is_ok and call.at > now} == KINDS[name]

        until(has_worked, interval=0.5)


def connections(hosted):
    """The primary's first."""
    servers = [hosted.primary, *hosted.secondaries]
    endpoints = [Access((s.folder / "key").read_text(), "").member(s.address) for s in servers]
    return [monitors.applications(endpoint) for endpoint in endpoints]


@pytest.fixture(scope="module")
def changed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("matrix")
    commands = driver_matrix.build(folder)
    with (
        Stack({"CHANGEOVER_DRIVER_DISCOVERY_SECONDS": DISCOVERY_SECONDS}) as stack,
        Hosted.create(stack, "7.0.34") as hosted,
    ):
        with pymongo.MongoClient(hosted.uri) as client:
            data = client.get_default_database()
            for name in KINDS:
                data.create_collection(f"{name}_orders")
                data.create_collection(f"{name}_ledger")
                data[f"{name}_stock"].insert_many({"_id": n, "count": 0} for n in range(STOCK))
        with ExitStack() as applications:
            reports = {
                name: applications.enter_context(
                    driver_matrix.running(command, hosted.uri, folder / f"{name}.log")
                )
                for name, command in commands.items()
            }
            await_rounds(reports)
            plan = hosted.post("change-version", version="8.0.23", dry_run=True).json()
            operation = hosted.change("8.0.23")
            print(timeline(operation))
            assert (operation["state"], hosted.versions) == ("succeeded", ["8.0.23"] * 3)
            await_rounds(reports)
            # A driver that polls leaves a member alone for 5 s after it has failed to answer.
            time.sleep(8)
            seen = connections(hosted)
        for name, report in reports.items():
            writes = len(report.acknowledged("write"))
            gaps = f"{report.longest_gap():.2f} s, stream {report.longest_gap(of_stream=True):.2f} s"
            drivers = [application.driver for application in seen[0] if application.name == name]
            print(f"{name} {drivers}: {writes} writes, gap {gaps}, errors {report.errors}")
        with pymongo.MongoClient(hosted.uri) as client:
            yield Changed(plan, operation, reports, seen, client.get_default_database())


@each_driver
def test_no_acknowledged_write_is_lost_or_applied_twice(changed, name):
    report, data = changed.reports[name], changed.data
    assert report.acknowledged("write").keys() <= set(data[f"{name}_orders"].distinct("_id"))
    booked = set(data[f"{name}_ledger"].distinct("_id"))
    assert report.acknowledged("transaction").keys() <= booked == {-n for n in booked}
    updates = len(report.acknowledged("update_many"))
    # One may have been under way when the application was stopped.
    unknown = 1 + sum(kind == "update_many" for kind, _ in report.errors)
    counts = data[f"{name}_stock"].distinct("count")
    assert updates <= min(counts) <= max(counts) <= updates + unknown


@each_driver
def test_reads_cursors_and_streams_miss_nothing(changed, name):
    report = changed.reports[name]
    assert set(report.acknowledged("cursor").values()) == {STOCK}
    for kind in KINDS[name] & {"read", "stream"}:
        found = report.acknowledged(kind)
        assert all(found[n] == n for n in found.keys() & report.acknowledged("write").keys())


@each_driver
def test_no_error_but_an_update_of_many_in_the_instant_of_the_stepdown(changed, name):
    """No driver retries that one, and the roll cannot wait for one that has not begun."""
    errors = changed.reports[name].errors
    if name == "php":
        # By default it fails a call at once while it knows no primary. patient_php shows the cure.
        errors = [(kind, text) for kind, text in errors if "`serverSelectionTryOnce` set" not in text]
    assert [
        (kind, text) for kind, text in errors if kind != "update_many" or not STEPPED_DOWN.search(text)
    ] == []
    assert len(errors) <= 1


@each_driver
def test_no_application_waits_for_an_election_timeout(changed, name):
    assert changed.reports[name].longest_gap() < 8


@each_driver
def test_discovery_sees_the_application_on_every_member(changed, name):
    primary, *others = changed.connections
    own = {application: found for application, found in primary.items() if application.name == name}
    # PHP's client has no thread, so it polls.
    assert [found.monitors for found in own.values()] == [0 if "php" in name else 1]
    assert [still_looking(own, other) for other in others] == [[], []]
    assert still_looking(own, {}) == list(own)


def test_the_stepdown_does_not_wait_out_its_bound_for_any_driver(changed):
    steps = changed.operation["steps"]
    waits = [
        datetime.fromisoformat(step["finished_at"]) - datetime.fromisoformat(step["started_at"])
        for step in steps
        if step["name"] == "discovery"
    ]
    assert sum(wait.total_seconds() for wait in waits) < 15


@each_driver
def test_the_check_warns_of_old_drivers_only_and_refuses_none(changed, name):
    naming = [found for found in changed.plan["findings"] if f"{name} at 127.0.0.1" in found["places"]]
    assert changed.plan["ok"]
    assert [(found["breaks"], TOO_OLD.get(name, "") in str(found)) for found in naming] == (
        [(False, True)] if name in TOO_OLD else []
    )
