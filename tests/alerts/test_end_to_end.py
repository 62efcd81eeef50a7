"""A real control plane, real members that are killed and frozen, and real far sides."""

import signal
import socket

import pytest

from tests.support.alerts.live import NEW, PAGERDUTY, live_stack
from tests.support.plain_set import PlainSet
from tests.support.programs import shared_mongod
from tests.support.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("alerts")]

AVAILABILITY = ("member_down", "no_primary")


@pytest.fixture(scope="module")
def live():
    with live_stack() as running:
        running.add_channels()
        yield running


@pytest.mark.slow
def test_planned_restarts_and_down_and_up_page_nobody_but_a_frozen_member_does(live):
    shop = live.host("shop")
    with shop.hosted as hosted:
        # So that nothing but the restarts being planned keeps it quiet.
        shop.tune(*AVAILABILITY, hold_seconds=0)
        assert hosted.change(NEW)["state"] == "succeeded"
        shop.await_samples(2)
        assert shop.alerts() == []

        frozen = hosted.secondaries[0]
        shop.tune("member_down", clear_seconds=0)
        frozen.process.send(signal.SIGSTOP)
        (page,) = until(shop.pages)
        assert page["payload"]["summary"] == f"Member down on shop: {frozen.address} does not answer."
        live.call("POST", f"alerts/{shop.alerts()[0]['id']}/acknowledge/")
        until(lambda: "acknowledge" in shop.actions(page))
        frozen.process.send(signal.SIGCONT)
        until(lambda: shop.actions(page) == ["trigger", "acknowledge", "resolve"])

        shop.tune(*AVAILABILITY, hold_seconds=1)
        live.stack.down()
        live.stack.start()
        hosted.await_healthy()
        shop.await_samples(2)
        assert (len(shop.alerts()), len(shop.pages()), len(shop.subjects)) == (1, 1, 1)


def test_a_watched_set_that_loses_its_primary_pages_once_across_a_restart_and_then_resolves(live):
    with PlainSet(shared_mongod(NEW)) as servers, (legacy := live.watch("legacy", servers)).hosted:
        legacy.tune(*AVAILABILITY, hold_seconds=3, clear_seconds=3)
        killed, frozen, _ = servers.members

        killed.kill()
        frozen.freeze()
        until(lambda: len(legacy.deliveries(state="sent")) == 6)
        kinds = sorted(page["payload"]["class"] for page in legacy.pages())
        assert kinds == ["member_down", "member_down", "no_primary"]
        assert sum("No primary" in subject for subject in legacy.subjects) == 1

        live.stack.stop()
        frozen.thaw()
        killed.restart()
        live.stack.start()
        until(lambda: all(legacy.actions(page)[-1] == "resolve" for page in legacy.pages()), timeout=120)
        assert {alert["state"] for alert in legacy.alerts()} == {"resolved"}

        killed.kill()
        until(lambda: len(legacy.deliveries(state="metered")) >= 2)
        assert legacy.alerts(state="firing")
        assert (len(legacy.pages()), len(legacy.subjects)) == (3, 3)


@pytest.mark.slow
def test_a_member_that_cannot_start_again_pages_and_so_does_the_restart_that_fails(live):
    solo = live.host("solo", plan="single")
    with solo.hosted as hosted:
        solo.tune("member_down", hold_seconds=3)
        (server,) = hosted.servers
        (server.folder / "data" / "storage.bson").write_text("damaged")
        server.kill()
        until(lambda: solo.pages("member_down"))

        restart = hosted.run("restart")
        assert restart["state"] == "failed"
        (page,) = until(lambda: solo.pages("operation_failed"))
        assert restart["reason"] in page["payload"]["custom_details"]["What is wrong"]
    until(lambda: all(solo.actions(page) == ["trigger", "resolve"] for page in solo.pages()))


@pytest.mark.slow
def test_a_restart_that_overruns_pages_and_its_rollback_warns():
    timings = {"CHANGEOVER_RESTART_ALLOWANCE_SECONDS": 5, "CHANGEOVER_MEMBER_DEADLINE_SECONDS": 75}
    with live_stack(**timings) as live:
        live.add_channels()
        slow = live.host("slow", plan="single")
        slow.tune("member_down", hold_seconds=0, clear_seconds=0)
        (server,) = slow.hosted.servers
        old = server.process

        change = slow.hosted.post("change-version", version=NEW)
        new = until(lambda: (now := server.process) and now.pid != old.pid and now, interval=0.005)
        new.send(signal.SIGSTOP)
        (page,) = until(lambda: slow.pages("member_down"))
        assert "its planned restart is taking too long" in page["payload"]["summary"]

        assert live.stack.wait(change)["state"] == "rolled_back"
        (warning,) = until(lambda: slow.pages("operation_rolled_back"))
        assert warning["payload"]["severity"] == "warning"
        until(lambda: slow.actions(page) == ["trigger", "resolve"])


@pytest.mark.slow
def test_neither_a_hung_mail_server_nor_a_killed_worker_nor_an_emptied_redis_loses_a_page():
    with (
        # It lets clients connect, and never greets them.
        socket.create_server(("127.0.0.1", 0)) as hung,
        PlainSet(shared_mongod(NEW), layout=None) as servers,
        live_stack(EMAIL_URL=f"smtp://127.0.0.1:{hung.getsockname()[1]}") as live,
    ):
        pagerduty = live.pagerduty
        for number in range(12):
            live.call("POST", "alert-channels/", {"kind": "email", "address": f"oncall{number}@example.com"})
        legacy = live.watch("legacy", servers)
        legacy.tune("member_down", hold_seconds=0)
        servers.members[0].kill()
        until(lambda: any(delivery["attempts"] for delivery in legacy.deliveries()))

        pagerduty.gate.clear()
        channel = live.call("POST", "alert-channels/", PAGERDUTY)["id"]
        until(lambda: pagerduty.requests)
        first_lease = legacy.deliveries(channel=channel)[0]["due_at"]
        until(lambda: legacy.deliveries(channel=channel)[0]["due_at"] != first_lease)
        assert legacy.deliveries(channel=channel)[0]["attempts"] == 1

        live.stack.kill_worker("alerts")
        live.stack.flush_redis()
        pagerduty.gate.set()
        (delivery,) = until(lambda: legacy.deliveries(channel=channel, state="sent"))
        assert (delivery["attempts"], len(legacy.pages()), len(pagerduty.incidents)) == (2, 2, 1)
