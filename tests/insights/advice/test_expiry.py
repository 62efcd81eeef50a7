"""A TTL index says what it would delete before it is built."""

from datetime import timedelta

import pytest
from django.utils import timezone
from playwright.sync_api import expect

from controlplane.times.durations import exact_duration
from insights.views.index_forms import IndexForm
from provisioning.models import Operation
from tests.support.accounts import PASSWORD
from tests.support.advice.live import finish
from tests.support.browser import log_in

DAY = 86400


@pytest.fixture
def visits(live_data):
    """One from now, and one from the noon of each of the 500 days before."""
    now = timezone.now()
    live_data.visits.insert_many({"at": now - timedelta(days=n + 0.5), "kind": n % 2} for n in range(500))
    live_data.visits.insert_one({"at": now})
    return live_data.visits


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("6m", "6 minutes"),
        ("6 months", "180 days"),
        (" 6\u00a0Months ", "180 days"),
        ("2w", "14 days"),
        ("1 year", "365 days"),
        ("2.5 days", "2 days and 12 hours"),
        ("86,401", "1 day and 1 second"),
        ("0", "0 seconds"),
        ("69 years", None),
        ("1,5 days", None),
        ("soon", None),
    ],
)
def test_a_lifetime_is_read_and_said_exactly(typed, read):
    form = IndexForm({"collection": "visits", "keys": "at", "expire_after_seconds": typed})
    assert (exact_duration(form.cleaned_data["expire_after_seconds"]) if form.is_valid() else None) == read


@pytest.mark.real
def test_the_form_asks_first_and_builds_what_was_confirmed(page, live_server, live_database, visits, member):
    log_in(page, live_server.url, member.email, PASSWORD)
    page.goto(f"{live_server.url}/databases/{live_database.pk}/indexes/new/?collection=visits")
    page.get_by_label("Keys", exact=True).fill("{at: 1}")
    page.get_by_text("Partial, TTL, text").click()
    page.get_by_label("Expire after").fill("6m")
    page.get_by_role("button", name="Build the index").click()
    expect(page.get_by_text("“6m” was read as 6 minutes.")).to_be_visible()
    expect(page.get_by_role("alert")).to_contain_text("500 of 501 documents will be deleted at once")
    expect(page.get_by_role("textbox")).to_have_count(0)

    page.get_by_role("button", name="Change it").click()
    page.get_by_label("Expire after").fill("6 months")
    page.get_by_label("Expire after").press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("320 of 501 documents")
    assert not Operation.objects.exists()

    page.get_by_role("button", name="Build it and delete").click()
    expect(page.get_by_role("heading", name="All indexes")).to_be_visible()
    page.goto("about:blank")
    assert finish(Operation.objects.get().pk).state == "succeeded"
    assert visits.index_information()["at_1"] == {"v": 2, "key": [("at", 1)], "expireAfterSeconds": 180 * DAY}


@pytest.mark.real
def test_a_dry_run_counts_as_the_ttl_monitor_would_and_builds_nothing(routes, visits):
    long_ago = timezone.now() - timedelta(days=999)
    visits.insert_many([{"at": [timezone.now(), long_ago]}, {"at": "2001-01-01"}, {"at": 5}, {}])

    def expiry(**options):
        asked = {"collection": "visits", "keys": "at", "dry_run": True} | options
        return routes.send("post", "indexes", **asked)["expiry"]

    whole = expiry(expire_after_seconds=100 * DAY)
    assert (whole["lifetime"], whole["expired"], whole["documents"]) == ("100 days", 401, 505)
    assert expiry(expire_after_seconds=100 * DAY, partial_filter="{kind: 1}")["expired"] == 200
    assert expiry(expire_after_seconds=1000 * DAY)["expired"] == 0
    assert expiry() is None
    routes.send("post", "indexes", 409, collection="visits", keys="_id", dry_run=True)
    assert not Operation.objects.exists()


@pytest.mark.real
def test_the_form_asks_also_when_it_cannot_count(browse_as, member, lone_server, live_database, visits):
    typed = {"collection": "visits", "keys": "at", "expire_after_seconds": "0"}
    lone_server.client().admin.command("setParameter", notablescan=True)
    try:
        page = browse_as(member).post(f"/databases/{live_database.pk}/indexes/new/", typed).text
    finally:
        lone_server.client().admin.command("setParameter", notablescan=False)
    assert "will be deleted at once.</strong> They could not be counted" in page
    assert not Operation.objects.exists()
