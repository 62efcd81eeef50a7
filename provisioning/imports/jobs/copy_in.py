"""Fills a new database from a live source outside Changeover."""

import time
from dataclasses import replace
from typing import Any

from controlplane.files import free_mb
from controlplane.refusals import Refusal
from controlplane.text import one_line
from provisioning.drivers import copy_namespace, sources
from provisioning.drivers.dumps import Place
from provisioning.drivers.job_context import Disturbed, Shift, main

# Longer than an election or a restart of the source takes.
PATIENCE_SECONDS = 45


class DiskFull(Exception):
    pass


def copy_in(shift: Shift) -> dict[str, Any]:
    shift.begin("copy", "Copy the data, and check it")
    # The source's words reach SQL and pages from here, and PostgreSQL stores no NUL.
    try:
        return {"checked": one_line(_copy(shift, _source(shift), Place.of_deployment(shift.orders)))}
    except Refusal as refusal:
        raise Refusal(refusal.code, one_line(str(refusal))) from None
    except Exception as error:
        raise Disturbed(one_line(str(error)).partition(", Timeout: ")[0] or type(error).__name__) from error


def _source(shift: Shift) -> Place:
    """Through the guard again at every try, since names and primaries move."""
    orders, deadline = shift.orders, time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return sources.reach(orders["uri"], orders["allowed"], by_operator=orders["by_operator"]).place
        except sources.OutOfReach:
            if time.monotonic() > deadline:
                raise
        shift.say("the source is out of reach")
        time.sleep(1)


def _copy(shift: Shift, source: Place, target: Place) -> str:
    def say(doing: str) -> None:
        # The source's size was its own word, and the disk also serves other databases.
        if free_mb(shift.home.members) < shift.orders["min_free_mb"]:
            raise DiskFull
        shift.say(one_line(doing))

    try:
        return copy_namespace.copy(
            shift.home,
            source,
            target,
            say,
            is_frozen=False,
            owner=replace(target, login=tuple(shift.orders["customer"].items())),
            quota_bytes=shift.orders.get("quota_bytes"),
        )
    except DiskFull:
        with target.client() as client:
            client.drop_database(target.namespace)
        cause = "The host's disk was filling up, so the copy was stopped. Ask an operator to make room."
        raise Refusal("disk_full", cause) from None


if __name__ == "__main__":
    main(copy_in)
