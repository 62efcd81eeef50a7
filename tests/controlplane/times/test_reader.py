from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from controlplane.accounts.models import ApiToken, Event
from controlplane.times.reader import localize
from tests.support.rows.databases import make_database

AT = "2026-03-01 14:05:09 UTC"
LOCAL = "2026-03-01 09:05:09 EST"


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        (f"<p>Since {AT}.</p>", f"<p>Since {LOCAL}.</p>"),
        (f'<time title="{AT}">', f'<time title="{LOCAL}">'),
        ("2026-07-01 02:05 UTC", "2026-06-30 22:05 EDT"),
        (f"2026-03-01 15:05:09 CET ({AT})", f"2026-03-01 15:05:09 CET ({LOCAL})"),
        (f"{AT} ({AT})", f"{LOCAL} ({LOCAL})"),
        *(
            (html, html)
            for html in (
                *(f"{LOCAL} ({AT})", f"{AT}+05:30", "2026-02-30 10:00 UTC", "0001-01-01 00:00 UTC"),
                *(f'<pre class="a"><b>\n{AT}</b></pre>', f"<code>{AT}</code>", f"<textarea>{AT}</textarea>"),
                f'<input value="{AT}">',
            )
        ),
    ],
)
def test_times_in_sentences_are_rewritten_and_data_is_not(html, expected):
    assert localize(html, ZoneInfo("America/New_York")) == expected


def test_a_stored_sentence_is_local_on_the_page_and_nowhere_else(browse_as, api_as, owner, team):
    database = make_database(team)
    browser, api = browse_as(owner), api_as(owner)
    browser.cookies["time_zone"] = api.cookies["time_zone"] = "Asia/Kolkata"
    browser.post(f"/databases/{database.pk}/admin/lifetime/", {"expires_in_minutes": "1 day, 06 hours"})
    database.refresh_from_db()
    assert round((database.expires_at - datetime.now(UTC)).total_seconds() / 60) == 1800
    stored = f"will be deleted at {database.expires_at:%F %T} UTC."
    local = f"will be deleted at {database.expires_at.astimezone(ZoneInfo('Asia/Kolkata')):%F %T} UTC+05:30."
    assert local in browser.get("/activity/").text
    assert stored in Event.objects.get(kind="database.lifetime_changed").message
    assert stored in api.get("/api/v1/events/").text
    browser.cookies["time_zone"] = "../etc/passwd"
    assert stored in browser.get("/activity/").text


def test_a_time_in_a_databases_name_stays(browse_as, owner, team):
    database, browser = make_database(team, name=f"R&D {AT}"), browse_as(owner)
    browser.cookies["time_zone"] = "America/New_York"
    for page in ("/", f"/databases/{database.pk}/admin/"):
        text = browser.get(page).text
        assert (f"R&amp;D {AT}" in text, LOCAL in text) == (True, False)


def test_a_time_in_the_name_of_a_token_or_a_service_account_stays(browse_as, api_as, owner, team):
    ApiToken.objects.create(user=owner, expiry=timedelta(days=1), name=f"Made {AT}")
    body = {"name": f"Deploy {AT}", "role": "viewer"}
    assert api_as(owner).post(f"/api/v1/teams/{team.pk}/service-accounts/", body).status_code == 201
    browser = browse_as(owner)
    browser.cookies["time_zone"] = "America/New_York"
    for page, name in (("/tokens/", "Made"), (f"/teams/{team.pk}/", "Deploy")):
        text = browser.get(page).text
        assert (f"{name} {AT}" in text, LOCAL in text) == (True, False)


@pytest.mark.real
def test_a_time_in_the_name_of_a_collection_or_a_team_stays(
    browse_as, owner, team, live_database, lone_server
):
    lone_server.client()[live_database.namespace].create_collection(f"orders {AT}")
    team.name = f"Sprint {AT}"
    team.save()
    browser = browse_as(owner)
    browser.cookies["time_zone"] = "America/New_York"
    for page, name in ((f"/databases/{live_database.pk}/console/", "orders"), ("/teams/", "Sprint")):
        text = browser.get(page).text
        assert (f"{name} {AT}" in text, LOCAL in text) == (True, False)
