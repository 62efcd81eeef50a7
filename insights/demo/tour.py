"""What `changeover demo` does and says, in order."""

import time
from collections.abc import Callable
from contextlib import suppress

import redis
from django.conf import settings
from django.urls import reverse
from pymongo.errors import PyMongoError

from controlplane import heartbeats
from controlplane.refusals import Conflict, Refusal
from controlplane.supervisor import say
from insights.demo import services, shop
from insights.demo.workload import Workload
from insights.profiler import services as profiler
from provisioning.databases import sample_data
from provisioning.models import Database, DeploymentState, Operation, OperationState, StepState

LOOK_EVERY_SECONDS, REPORT_EVERY_SECONDS = 0.25, 3
# Below the time of a scan of the orders, on a fast machine too.
SLOW_MS = 5
REMOVAL = "`changeover demo --remove` deletes it."
PAGES = {
    "Overview": "provisioning:database",
    "Charts": "insights:charts",
    "Index advice": "insights:slow_operations",
    "Change version": "provisioning:admin",
}


def require_control_plane() -> None:
    with suppress(redis.RedisError):
        if len(heartbeats.silent_workers()) < len(settings.WORKERS):
            return
    raise Conflict(
        "not_up",
        f"Changeover is not up in {settings.HOME.root}. Start `changeover up` in another terminal, "
        "and give both commands the same settings.",
    )


def show(change_after: float | None, stop_after_change: bool) -> None:
    database = _ready_database()
    with services.connect(database) as client:
        data = client[database.namespace]
        say(f"Loading {sample_data.CONTENTS}, unless they are there.")
        sample_data.stock(data)
        profiler.switch(services.operator(), database, enabled=True, slow_ms=SLOW_MS)
        _say_what_to_open(database, change_after)
        sold_before = shop.sold(data)
        with Workload(data) as workload, suppress(KeyboardInterrupt):
            _keep_busy(database, workload, change_after, stop_after_change)
        say(f"\nStopped. {workload}")
        if _is_there(database):
            with suppress(PyMongoError):
                say(f"The database holds {shop.sold(data) - sold_before:,} writes of this run.")
            say(f"{database} keeps running. {REMOVAL}")


def remove() -> None:
    if creation := services.creation():
        _finish(services.remove(services.operator(), creation.database))
    say("The demo's database is deleted." if creation else "There is no demo database.")


def _ready_database() -> Database:
    creation = services.creation() or services.create(services.operator())
    if creation.state != OperationState.SUCCEEDED:
        _finish(creation)
    database = Database.objects.get(pk=creation.database_id)
    if not _is_there(database):
        raise Conflict("not_ready", f"{database} is {database.state.label.lower()}. {REMOVAL}")
    return database


def _say_what_to_open(database: Database, change_after: float | None) -> None:
    say(f"\nLog in as {services.operator().email}, and open:")
    for label, page in PAGES.items():
        say(f"  {label + ':':16}{_link(page, database)}")
    plan = f" Its version changes in {change_after:g} s: watch the errors." if change_after else ""
    say(f"\nA shop now writes to {database} with w: majority.{plan}\nCtrl-C stops the shop. {REMOVAL}\n")


def _keep_busy(database: Database, workload: Workload, change_after: float | None, then_stop: bool) -> None:
    report = _every(REPORT_EVERY_SECONDS, lambda: say(str(workload)))
    began = time.monotonic()
    while _is_there(database):
        if change_after is not None and time.monotonic() - began >= change_after:
            change_after = None
            try:
                _finish(services.change_version(services.operator(), _fresh(database)), report)
            except Refusal as refusal:
                if then_stop:
                    raise
                say(f"{refusal}\nThe shop goes on.")
            if then_stop:
                return
        report()
        time.sleep(LOOK_EVERY_SECONDS)
    say(f"{database} was deleted.")


def _finish(operation: Operation, meanwhile: Callable[[], None] = lambda: None) -> None:
    """Waits for an operation, printing each step as it begins. Any ending but success is a refusal."""
    say(f"{operation.title}: {_link('provisioning:operation', operation)}")
    said = 0
    check_on_workers = _every(REPORT_EVERY_SECONDS, require_control_plane)
    while not operation.is_finished:
        time.sleep(LOOK_EVERY_SECONDS)
        operation.refresh_from_db()
        for step in operation.steps.filter(pk__gt=said).exclude(name="wait", state=StepState.DONE):
            say(f"  {step.title}")
            said = step.pk
        meanwhile()
        check_on_workers()
    ending = f"{operation.title}: {operation.get_state_display().lower()}. {operation.reason}".strip()
    if operation.state != OperationState.SUCCEEDED:
        raise Conflict("demo_failed", f"{ending}\nThe demo's database is kept. {REMOVAL}")
    say(ending)


def _every(seconds: float, act: Callable[[], None]) -> Callable[[], None]:
    """Wraps `act` so that it does nothing when it is called too soon."""
    last = time.monotonic()

    def if_due() -> None:
        nonlocal last
        if time.monotonic() - last >= seconds:
            last = time.monotonic()
            act()

    return if_due


def _fresh(database: Database) -> Database:
    return Database.objects.select_related("deployment").get(pk=database.pk)


def _is_there(database: Database) -> bool:
    return _fresh(database).state == DeploymentState.READY


def _link(page: str, row: Database | Operation) -> str:
    served = settings.HOME.served_url
    return (served.read_text() if served.exists() else settings.PUBLIC_URL) + reverse(page, args=[row.pk])
