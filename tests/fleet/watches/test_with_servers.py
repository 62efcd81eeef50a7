"""Watches after real changes, with real workers."""

import signal
from datetime import datetime

import pytest
from playwright.sync_api import expect

from tests.fixtures.stack import BRISK
from tests.support.browser import fits_a_phone, log_in
from tests.support.campaigns.scene import NEW, OLD
from tests.support.databases import Hosted
from tests.support.stack import Stack
from tests.support.waiting import until
from tests.support.writer import Writer

pytestmark = [pytest.mark.real, pytest.mark.slow]
PATIENCE_SECONDS = 240


@pytest.fixture(scope="module")
def own_stack():
    with Stack(BRISK, versions=[OLD, NEW]) as stack:
        yield stack


def verdict_on(stack, operation):
    return stack.api.get(f"operations/{operation}/verdict/").json()


def test_a_kill_changes_nothing_and_a_crash_takes_the_set_back(own_stack, page):
    with Hosted.create(own_stack, OLD) as hosted:
        change = hosted.change(NEW)
        assert change["state"] == "succeeded"
        latency = change["impact"]["latency"]
        gap_ms = 1000 * change["impact"]["longest_write_gap_seconds"]
        assert 0 < max(filter(None, latency["worst_ms"])) <= gap_ms + 1

        victim = hosted.secondaries[0]
        victim.kill()
        hosted.await_healthy()
        assert verdict_on(own_stack, change["id"])["verdict"] == "watching"

        # The server logs it as it logs a fault of its own.
        with Writer(hosted.uri) as writer:
            victim.process.send(signal.SIGSEGV)
            revert = until(
                lambda: verdict_on(own_stack, change["id"])["revert"], PATIENCE_SECONDS, interval=0.5
            )
            assert own_stack.wait(revert, PATIENCE_SECONDS)["state"] == "succeeded"
        assert (hosted.versions, writer.lost) == ([OLD] * 3, [])

        log_in(page, own_stack.url, *own_stack.login)
        page.goto(f"{own_stack.url}/operations/{change['id']}/")
        expect(page.locator("#after")).to_contain_text(f"{victim.address} crashed on {NEW}")
        expect(page.locator("#latency > svg")).to_be_visible()
        assert fits_a_phone(page)


def test_a_campaigns_second_change_waits_for_the_canarys_watch(own_stack):
    with Hosted.create(own_stack, OLD, "single") as first, Hosted.create(own_stack, OLD, "single") as second:
        order = {"version": NEW, "plans": ["single"], "emergency": True, "canary_seconds": 8}
        route = f"campaigns/{own_stack.api.post('campaigns/', json=order).json()['id']}/"
        until(lambda: own_stack.api.get(route).json()["finished_at"], PATIENCE_SECONDS, interval=0.5)
        assert first.versions == second.versions == [NEW]
        targets = own_stack.api.get(f"{route}targets/").json()["results"]
        canary, other = (
            own_stack.wait(target["operation"])
            for target in sorted(targets, key=lambda t: not t["is_canary"])
        )
        waited = datetime.fromisoformat(other["created_at"]) - datetime.fromisoformat(canary["finished_at"])
        print(f"The second change was queued {waited.total_seconds():.2f} s after the canary's had ended.")
        assert waited.total_seconds() >= 8
