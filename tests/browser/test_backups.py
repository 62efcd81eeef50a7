"""Backups, a restore, a rehearsal and a change of shape, through the pages."""

import gzip
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from tests.support.backups import backed_up_with_expired_documents, data_of, moment
from tests.support.browser import await_state, button, fits_a_phone, open_tab
from tests.support.databases import Hosted

pytestmark = [pytest.mark.real, pytest.mark.slow]


def run(tab, name):
    assert fits_a_phone(tab)
    button(tab, name).click()
    await_state(tab, "Succeeded")


def test_a_customer_backs_up_downloads_restores_to_a_time_and_rehearses(tab, stack):
    hosted = Hosted.create(stack, name="Browser shop", members=[{}])
    with data_of(hosted) as data:
        data.orders.insert_one({"_id": "kept"})
        tab.goto(f"{stack.url}/databases/{hosted.id}/")
        open_tab(tab, "Backups")
        for name in ("Back up now", "Test restore", "Prepare download"):
            run(tab, name)
            tab.get_by_role("link", name="Go to the backups").click()
        expect(tab.locator("#summary")).not_to_contain_text("Not yet")
        with tab.expect_download() as download:
            tab.get_by_role("button", name="Download").click()
        assert b"kept" in gzip.decompress(download.value.path().read_bytes())
        at = moment()
        data.orders.drop()

    assert fits_a_phone(tab)
    button(tab, "Point-in-time restore").click()
    tab.get_by_label("Time", exact=True).fill("last Tuesday")
    button(tab, "Review").click()
    expect(tab.get_by_role("alert")).to_contain_text("Write the time like")
    tab.get_by_label("Time", exact=True).fill(at)
    tab.get_by_label("Plan").select_option("single")
    button(tab, "Review").click()
    run(tab, "Restore")
    [row] = stack.api.get("databases/", params={"name": "Browser shop-restored"}).json()["results"]
    with data_of(Hosted(stack, row["id"], row["deployment"])) as data:
        assert data.orders.distinct("_id") == ["kept"]

    tab.goto(f"{stack.url}/databases/{hosted.id}/admin/change-version/?version=8.3.7")
    expect(tab.locator("#steps")).to_contain_text("Take a backup")
    button(tab, "Rehearse").click()
    run(tab, "Start the rehearsal")
    assert fits_a_phone(tab)
    button(tab, "Review the change").click()
    expect(tab.locator("#rehearse")).to_contain_text("On the copy, the change took")
    open_tab(tab, "Members")
    assert fits_a_phone(tab)


def test_someone_in_new_york_restores_to_a_local_time_and_then_resumes_expiry(tab, stack):
    new_york = ZoneInfo("America/New_York")
    tab.context.new_cdp_session(tab).send("Emulation.setTimezoneOverride", {"timezoneId": new_york.key})
    hosted = Hosted.create(stack, name="Browser sessions", members=[{}])
    backed_up_with_expired_documents(hosted)
    at = datetime.fromisoformat(moment())
    tab.goto(f"{stack.url}/databases/{hosted.id}/backups/restore/")
    expect(tab.get_by_label("Time zone")).to_have_value(new_york.key)
    offered = datetime.fromisoformat(tab.get_by_label("Time", exact=True).input_value())
    assert abs(offered.replace(tzinfo=new_york) - at) < timedelta(minutes=5)

    tab.get_by_label("Time", exact=True).fill(f"{at.astimezone(new_york):%Y-%m-%d %I:%M:%S.%f %p}")
    tab.get_by_label("Plan").select_option("single")
    button(tab, "Review").click()
    expect(tab.locator("#review")).to_contain_text(f"{at.astimezone(new_york):%H:%M:%S %Z} ({at:%F %T} UTC)")
    expect(tab.locator(".price:visible")).to_contain_text("$35")
    run(tab, "Restore")
    [row] = stack.api.get("databases/", params={"name": "Browser sessions-restored"}).json()["results"]
    tab.goto(f"{stack.url}/databases/{row['id']}/backups/")
    tab.get_by_role("link", name="Review and resume").click()
    expect(tab.get_by_role("row", name="sessions")).to_contain_text("1 document")
    run(tab, "Resume expiry")
    tab.goto(f"{stack.url}/databases/{row['id']}/")
    expect(tab.locator("#expiry-paused")).to_have_count(0)
