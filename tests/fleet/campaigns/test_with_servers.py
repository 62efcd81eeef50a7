"""A campaign from the browser, with real workers, Redis, MongoDB and mail."""

from pathlib import Path

import pymongo
import pytest
from playwright.sync_api import expect

from provisioning.rolling.state import TOO_LATE
from tests.fixtures.stack import BRISK
from tests.support.browser import button, fits_a_phone, log_in
from tests.support.campaigns.scene import NEW, OLD
from tests.support.databases import Hosted
from tests.support.sabotage import sabotaged
from tests.support.stack import Stack
from tests.support.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.slow]
PATIENCE_SECONDS = 240
QUEUE_A_CHANGE = """
from datetime import UTC, datetime, timedelta
from provisioning.models import Deployment
from provisioning.rolling.services import queue_change
deployment = Deployment.objects.get(pk="{}")
print(queue_change(deployment, "{}", True, datetime.now(UTC) + timedelta(minutes={})).pk)
"""


def await_state(page, state):
    expect(page.locator("#progress .badge")).to_have_text(state, timeout=PATIENCE_SECONDS * 1000)


def test_a_campaign_halts_at_a_bad_canary_and_its_retry_survives_a_crash(page, mailbox):
    with Stack(BRISK | {"EMAIL_URL": mailbox.url}, versions=[OLD, NEW]) as stack:
        paying, trying = stack.api_as("paying@example.com"), stack.api_as("trying@example.com")
        single = Hosted.create(stack, OLD, "single", paying, name="shop")
        sandbox = Hosted.create(stack, OLD, "sandbox", trying)
        with pymongo.MongoClient(sandbox.uri) as client:
            client.get_default_database().notes.insert_one({"_id": "kept"})
        page.on("dialog", lambda question: question.accept())
        log_in(page, stack.url, *stack.login)

        page.goto(f"{stack.url}/databases/{single.id}/admin/")
        page.get_by_label("Day").select_option("sunday")
        for label, typed in {"From": "3am", "Until": "3:30", "Time zone": "berlin"}.items():
            page.locator("#window").get_by_label(label, exact=True).fill(typed)
        button(page, "Save maintenance settings").click()
        expect(page.locator("#window")).to_contain_text("Sunday 03:00 to 03:30 (Europe/Berlin)")
        assert fits_a_phone(page)
        assert paying.patch(f"databases/{single.id}/maintenance/", json={"window": None}).is_success

        assert stack.api.patch(f"versions/{OLD}/", json={"channel": "withdrawn"}).is_success
        page.goto(f"{stack.url}/versions/")
        assert fits_a_phone(page)
        page.get_by_role("link", name="Move them with a campaign").click()
        page.get_by_label("Notice period").fill("0")
        page.get_by_label("Watch each canary for").fill("2")
        assert fits_a_phone(page)
        button(page, "Preview").click()
        expect(page.locator("#waves")).to_contain_text("Canary")
        assert fits_a_phone(page)
        with sabotaged(NEW, single.servers, "exits"):
            button(page, "Start campaign").click()
            await_state(page, "Halted")
        expect(page.locator("#progress")).to_contain_text("The canary, shop, did not succeed. Rolled back")
        assert (single.versions, sandbox.deployment["version"]) == ([OLD], OLD)
        assert fits_a_phone(page)

        button(page, "Retry the failed").click()
        expect(page.locator("#targets")).to_contain_text("Running")
        stack.kill_worker()
        stack.flush_redis()
        await_state(page, "Succeeded")
        assert single.versions == [NEW]
        with pymongo.MongoClient(sandbox.uri) as client:
            assert client.server_info()["version"] == NEW
            assert client.get_default_database().notes.distinct("_id") == ["kept"]
        changes = [o["state"] for o in single.operations if o["kind"] == "change_version"]
        assert changes == ["succeeded", "rolled_back"]

        def subjects(address):
            theirs = [mail["Subject"] for mail in mailbox.messages if mail["To"] == address]
            return [subject.partition(":")[0] for subject in theirs if "aintenance" in subject]

        until(lambda: len(subjects("trying@example.com")) == 2, timeout=PATIENCE_SECONDS)
        assert subjects("trying@example.com") == ["Planned maintenance", "Maintenance finished"]
        until(lambda: "Maintenance finished" in subjects("paying@example.com"), timeout=PATIENCE_SECONDS)
        assert subjects("paying@example.com").count("Planned maintenance") == 1
        with page.expect_download() as download:
            button(page, "Report (CSV)").click()
        assert '"shop"' in Path(download.value.path()).read_text()
        page.get_by_role("link", name="Every delivery record").click()
        expect(page.locator("table")).to_contain_text("trying@example.com")
        assert fits_a_phone(page)
        page.goto(f"{stack.url}/campaigns/")
        assert fits_a_phone(page)


def test_a_database_that_opted_in_gets_a_new_patch_by_itself(mailbox):
    settings = BRISK | {"EMAIL_URL": mailbox.url, "CHANGEOVER_PATCH_NOTICE_HOURS": "0"}
    with Stack(settings, versions=["6.0.12", "6.0.16"]) as stack:
        hosted = Hosted.create(stack, "6.0.12", "single")
        assert stack.api.patch(f"databases/{hosted.id}/maintenance/", json={"auto_patch": True}).is_success
        until(lambda: hosted.deployment["version"] == "6.0.16", timeout=PATIENCE_SECONDS, interval=1)
        assert hosted.versions == ["6.0.16"]
        until(lambda: any("Maintenance finished" in mail["Subject"] for mail in mailbox.messages))


def test_a_change_that_is_too_late_for_its_window_touches_nothing():
    with Stack(BRISK, versions=["6.0.16", OLD, NEW]) as stack:
        hosted = Hosted.create(stack, "6.0.16", "single")

        def change(version, minutes_left):
            queue = QUEUE_A_CHANGE.format(hosted.deployment_id, version, minutes_left)
            return stack.wait(stack.manage("shell", "-v0", "-c", queue))

        # The longer way would begin with a backup, and raise the FCV.
        for version in (OLD, NEW):
            ended = change(version, -1)
            assert (ended["state"], ended["reason"]) == ("cancelled", TOO_LATE)
        assert hosted.servers[0].versions_started == ["6.0.16"]
        assert change(OLD, 10)["state"] == "succeeded"
