"""SQL, Redis or the disk gives out for a minute, in the middle of a change, a backup and a delivery.

- Afterwards all three must have succeeded, with no acknowledged write missing. The backup is restored, and so
  is the changed set, to the outage's last moment.
"""

import signal
import time
from contextlib import ExitStack, contextmanager, suppress

import pytest

from tests.support.alerts.live import NEW, PAGERDUTY, live_stack
from tests.support.backups import (
    back_up,
    backups_of,
    caught_reading,
    data_of,
    has_paused_checkpoints,
    made_by,
    moment,
    succeeded,
    window_of,
    work_left,
)
from tests.support.databases import timeline
from tests.support.high_descriptors import take_low_descriptors
from tests.support.servers import postgresql, redis_server
from tests.support.small_disk import kept_full, mount_small_disk
from tests.support.waiting import until
from tests.support.writer import Writer

pytestmark = [pytest.mark.real, pytest.mark.slow]

OUTAGE_SECONDS = 60
ORDERS = 500
# The lease and the deadlines keep their defaults, since those have to outlast the minute.
SETTINGS = {
    "CHANGEOVER_DRIVER_DISCOVERY_SECONDS": 0,
    "CHANGEOVER_SAMPLE_SECONDS": 2,
    "CHANGEOVER_OPLOG_SLICE_SECONDS": 5,
}


class Busy:
    """A control plane that is changing `shop`, backing up `ledger` and paging about `ledger`."""

    def __init__(self, live):
        self.live, self.stack, self.browser = live, live.stack, live.stack.browser()
        self.shop, self.ledger = live.host("shop").hosted, live.host("ledger", plan="single")
        back_up(self.shop)  # Which starts the capture of its oplog.
        with data_of(self.ledger.hosted) as data:
            data.orders.insert_many({"_id": number} for number in range(ORDERS))
        self.ledger.tune("connections", warning=0.001, hold_seconds=0)
        (self.alert,) = until(lambda: self.ledger.alerts(kind="connections"))

    @contextmanager
    def struck_by(self, fault):
        """Holds each activity in its middle until the fault is there. The block runs during the outage."""
        with Writer(self.shop.uri, every=0.2) as self.writer:
            self.backup, job, _ = caught_reading(self.ledger.hosted)
            member = self._catch_a_restart()
            self.live.pagerduty.gate.clear()
            self.live.call("POST", "alert-channels/", PAGERDUTY)
            until(lambda: self.live.pagerduty.requests, interval=0.01)
            with fault:
                ends_at = time.monotonic() + OUTAGE_SECONDS
                self.live.pagerduty.gate.set()
                job.send(signal.SIGCONT)
                member.send(signal.SIGCONT)
                yield
                time.sleep(max(0, ends_at - time.monotonic()))
            self.written_by_then, self.ended_at = set(self.writer.acknowledged), moment()
            self.stack.await_health(timeout=180)
            self.change = self.stack.wait(self.change, timeout=600)
            self.backup = self.stack.wait(self.backup.id, timeout=600)
            print(timeline(self.change), timeline(self.backup), sep="\n")

    def _catch_a_restart(self):
        servers = self.shop.servers
        old = {server.process for server in servers}
        self.change = self.shop.post("change-version", version=NEW).raise_for_status().json()
        (new,) = until(lambda: {server.process for server in servers} - old - {None}, 300, interval=0.01)
        new.send(signal.SIGSTOP)
        return new

    def assert_unavailable(self, code):
        page = self.browser.get(f"/databases/{self.shop.id}/")
        assert (page.status_code, "Unavailable for now" in page.text) == (503, True)
        for answer in (self.stack.api.get("databases/"), self.shop.post("restart")):
            assert (answer.status_code, answer.json()["code"]) == (503, code)

    def assert_recovered(self):
        self._assert_changed()
        self._assert_backed_up()
        self._assert_paged()
        until(lambda: not work_left(self.stack))
        assert not list(self.stack.home.glob("private/jobs/*/.*")), "Drafts of files are left."
        assert "starting it again" not in self.stack.log

    def _assert_changed(self):
        assert (self.change["state"], self.shop.versions) == ("succeeded", [NEW] * 3)
        assert self.writer.lost == []
        assert self.shop.config["settings"]["heartbeatIntervalMillis"] == 2000
        assert window_of(self.shop)["holes"] == []
        with made_by(self.shop, "restore", at=self.ended_at, plan="single") as copy, data_of(copy) as data:
            assert set(data[self.writer.name].distinct("_id")) >= self.written_by_then

    def _assert_backed_up(self):
        ledger = self.ledger.hosted
        assert self.backup["state"] == "succeeded"
        assert not has_paused_checkpoints(ledger.await_healthy(timeout=300))
        assert backups_of(ledger)[0]["id"] == self.backup["result"]["backup"]
        with (
            made_by(ledger, "restore", backup=self.backup["result"]["backup"]) as copy,
            data_of(copy) as data,
        ):
            assert data.orders.count_documents({}) == ORDERS

    def _assert_paged(self):
        until(lambda: self.ledger.deliveries(alert=self.alert["id"], action="trigger", state="sent"))
        # A send that could not be recorded is repeated, under the key that makes it the same incident.
        assert len({page["dedup_key"] for page in self.ledger.pages("connections")}) == 1
        until(lambda: not self.live.listed("deliveries/", state="pending"), timeout=180)
        assert not self.live.listed("deliveries/", state="failed")


@contextmanager
def busy(before_start=take_low_descriptors, **settings):
    with live_stack(SETTINGS, before_start, **settings) as live:
        try:
            yield Busy(live)
        except BaseException:
            print(live.stack.log[-20_000:])
            with suppress(Exception):
                print(*map(timeline, live.listed("operations/")), sep="\n")
            raise


@contextmanager
def stopped(server):
    server.stop()
    try:
        yield
    finally:
        server.start()


def test_sql_is_away():
    with postgresql() as sql, busy(DATABASE_URL=sql.url) as scene:
        with scene.struck_by(stopped(sql)):
            scene.assert_unavailable("sql_unavailable")
            assert scene.stack.health()["sql"] is False
            # The job needs no SQL to let go of its lock.
            until(lambda: not has_paused_checkpoints(scene.ledger.hosted.servers[0]))
        scene.assert_recovered()
        assert scene.writer.errors == []
        assert "The metadata database is unreachable" in scene.stack.log
        assert "Traceback" not in scene.stack.log


def trial_start(hosted):
    """A dry run waits for an answer through Redis."""
    preview = hosted.post("change-version", version=NEW, dry_run=True).raise_for_status().json()
    return next(check["result"] for check in preview["checks"] if check["name"] == "trial_start")


def test_redis_is_away():
    with redis_server() as broker, busy(REDIS_URL=broker.url) as scene:
        with scene.struck_by(stopped(broker)):
            assert scene.stack.health()["redis"] is False
            assert scene.browser.get(f"/databases/{scene.shop.id}/").status_code == 200
            asked_meanwhile = scene.shop.api.post(f"databases/{scene.shop.id}/backups/")
            assert trial_start(scene.ledger.hosted) == "deferred"
        succeeded(scene.stack, asked_meanwhile)
        until(lambda: trial_start(scene.ledger.hosted) == "passed", timeout=120)
        scene.assert_recovered()
        assert scene.writer.errors == []
        assert "Redis is unreachable" in scene.stack.log


@pytest.mark.parametrize("sql", ["SQLite on that disk", "PostgreSQL elsewhere"])
def test_the_disk_is_full(sql):
    with ExitStack() as cleanup:
        url = cleanup.enter_context(postgresql()).url if sql == "PostgreSQL elsewhere" else ""
        scene = cleanup.enter_context(
            busy(
                lambda stack: mount_small_disk(stack.home, 2500),
                DATABASE_URL=url,
                CHANGEOVER_MIN_FREE_DISK_MB=300,
            )
        )
        with scene.struck_by(kept_full(scene.stack.home)):
            if url:
                for operation in (scene.change["id"], scene.backup.id):
                    route = f"operations/{operation}/"
                    until(lambda route=route: "disk is full" in scene.live.call("GET", route)["reason"])
            else:
                # Its log of writes is used again and again, so SQLite can go on for a while.
                refusal = until(lambda: refusal_of_a_write(scene), timeout=120, interval=0)
                assert (refusal.status_code, refusal.json()["code"]) == (503, "disk_full")
        scene.assert_recovered()


def refusal_of_a_write(scene):
    route = f"databases/{scene.shop.id}/alert-rules/cpu/"
    answer = scene.stack.api.patch(route, json={"hold_seconds": time.time_ns() // 10**6 % 1000})
    return None if answer.is_success else answer
