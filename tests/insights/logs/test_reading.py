"""The Logs page and its routes, on files that the tests write."""

import html
import re
import time
from datetime import timedelta

import pytest
from django.utils import timezone

from insights.logs import pages
from provisioning.models import Host
from provisioning.runtime import members
from tests.support.logs import NOON, append, archive, line
from tests.support.monitoring import make_database


@pytest.fixture
def get(api_as, viewer, shop):
    client = api_as(viewer)
    return lambda route="logs/", **query: client.get(
        route if route.startswith("http") else f"/api/v1/databases/{shop.pk}/{route}", query or None
    )


@pytest.fixture
def story(log):
    append(archive(log), line("started", component="CONTROL"))
    append(
        log,
        line("slow", at=NOON + 100, component="COMMAND", ns="shop.orders", planSummary="COLLSCAN"),
        line("careful", at=NOON + 200, severity="W"),
        "a damaged line\n",
        line("broken", at=NOON + 300, severity="E", component="STORAGE", path="Größe"),
        line("chatter", at=NOON + 400, severity="D2"),
    )


def said(response):
    assert response.status_code == 200, response.content
    return [entry["message"] for entry in response.json()["results"]]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({}, ["chatter", "broken", "a damaged line", "careful", "slow", "started"]),
        ({"severity": "warning"}, ["broken", "careful"]),
        ({"severity": ' "W" '}, ["broken", "careful"]),
        ({"component": " command"}, ["slow"]),
        ({"search": "collscan \u201cORDERS\u201d"}, ["slow"]),
        ({"search": '"ns":"shop.orders"'}, ["slow"]),
        ({"search": "collscan customers"}, []),
        ({"search": ".*"}, []),
        ({"search": "damaged"}, ["a damaged line"]),
        ({"since": "2026-03-01 12:03:20", "until": "2026-03-01T13:05:00+01:00"}, ["broken", "careful"]),
        ({"member": "DB2:27017"}, []),
    ],
)
def test_filters(get, story, query, expected):
    assert said(get(**query)) == expected


def test_a_line_comes_with_its_fields(get, log):
    now = int(time.time())
    append(log, line("old", at=now - 1000), line("new", at=now, severity="W", id=7, remote="10.0.0.7"))
    (entry,) = get(since="15m").json()["results"]
    assert entry.pop("at") == time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(now))
    fields = {"severity": "warning", "component": "NETWORK", "id": 7, "thread": "conn1", "message": "new"}
    assert entry == fields | {"details": {"remote": "10.0.0.7"}}


@pytest.mark.parametrize(
    ("query", "code"),
    [
        ({"severity": "loud"}, "invalid_severity"),
        ({"component": "a b"}, "invalid_component"),
        ({"since": "yesterday"}, "invalid_time"),
        ({"since": "1m", "until": "2m"}, "invalid_time"),
        ({"search": "x" * 201}, "invalid_search"),
        ({"member": "7"}, "unknown_member"),
        ({"before": "../../key"}, "invalid_cursor"),
        ({"page_size": 1001}, "max_value"),
        ({"grep": "x"}, "unknown_field"),
    ],
)
def test_bad_input_is_named(get, query, code):
    response = get(**query)
    assert (response.status_code, response.json()["code"]) == (400, code)
    assert response.json()["errors"][0]["attr"] == list(query)[-1]


def test_next_goes_back_and_newer_misses_nothing(get, log):
    append(log, *(line(f"old {n}") for n in range(3)))
    first = get(page_size=2)
    assert said(first) + said(last := get(first.json()["next"])) == ["old 2", "old 1", "old 0"]
    assert last.json()["next"] is None
    append(log, *(line(f"new {n}") for n in range(3)))
    seen, page = [], first
    for _ in range(3):
        seen.append(said(page := get(page.json()["newer"])))
    assert seen == [["new 0", "new 1"], ["new 2"], []]


def test_a_download_has_what_matched_when_it_began(get, log, monkeypatch):
    monkeypatch.setattr(pages, "MAX_PAGE_CHARACTERS", 300)
    lines = [line(f"number {n}", severity="WI"[n % 2]) for n in range(40)]
    append(archive(log), *lines[:25])
    append(log, *lines[25:])
    response = get("logs/download/", severity="warning")
    append(log, line("too late", severity="W"))
    assert b"".join(response.streaming_content).decode() == "".join(lines[::2])
    assert re.fullmatch(r'attachment; filename="shop-0-[-\d]+\.log"', response["Content-Disposition"])


def test_no_secret_is_shown_or_can_be_searched_for(get, shop, log):
    shop.deployment.key = "the-members-key"
    shop.deployment.save()
    shop.users.create(username="app", password="the-password")
    append(
        log,
        line("quoted", command={"a": "the-members-key", "b": "the-password"}),
        line("keys", ns="admin.system.keys", command={"key": "the-signing-key"}),
    )
    assert said(get()) == ["keys", "quoted"]
    assert b"the-" not in get().content + b"".join(get("logs/download/").streaming_content)
    assert said(get(search="the-")) == []


def test_a_silent_host_is_said_to_be_so(get, shop, browse_as, viewer):
    away = Host.objects.create(id="away", name="away", seen_at=timezone.now() - timedelta(hours=1))
    shop.deployment.members.update(host=away)
    for route in ("logs/", "logs/download/"):
        assert (get(route).status_code, get(route).json()["code"]) == (409, "host_silent")
    for page in ("", "newer/", "download/"):
        shown = browse_as(viewer).get(f"/databases/{shop.pk}/logs/{page}", follow=True)
        assert "The host of db1:27017 does not answer" in shown.text


def test_readers_beyond_their_share_of_the_web_process_are_refused(get, monkeypatch):
    monkeypatch.setattr("controlplane.pool.TURNS", 0)
    assert [get(route).status_code for route in ("logs/", "running-operations/")] == [429, 429]


def test_the_page_shows_the_primary_as_text_and_then_only_what_is_new(browse_as, viewer, shop):
    shop.deployment.members.filter(number=1).update(role="primary")
    log, client = members.mongod_of(shop.deployment.members.last()).log, browse_as(viewer)
    append(log, line("<b>first</b>", name="<script>"))
    page = client.get(f"/databases/{shop.pk}/logs/").text
    assert "&lt;b&gt;first" in page
    assert "<b>" not in page
    assert "<script>" not in page

    def poll(text):
        return client.get(html.unescape(re.search(r'hx-get="([^"]*/newer/[^"]*)"', text)[1])).text

    append(log, line("second"))
    news = poll(page)
    assert ("second" in news, "first" in news, "second" in poll(news)) == (True, False, False)
    append(log, *(line(f"flood {n}.") for n in range(150)))
    flood = poll(news)
    gap = html.unescape(re.search(r'class="gap"><a href="([^"]*)"', flood)[1])
    assert ("flood 50." in flood, "flood 49." in flood, "flood 49." in client.get(gap).text) == (
        True,
        False,
        True,
    )


def test_the_page_keeps_a_mistaken_filter_and_names_the_mistake(browse_as, viewer, shop):
    page = browse_as(viewer).get(f"/databases/{shop.pk}/logs/?since=yesterday").text
    assert 'value="yesterday"' in page
    assert "06:30 or 15 minutes ago" in page


ROUTES = ("logs/", "logs/download/", "running-operations/", "connection-churn/")
PAGES = ("logs/", "logs/newer/", "logs/download/", "activity/")


def test_another_teams_database_is_not_found(api_as, browse_as, outsider, shop):
    api, browser = api_as(outsider), browse_as(outsider)
    answers = [
        *(api.get(f"/api/v1/databases/{shop.pk}/{route}") for route in ROUTES),
        *(browser.get(f"/databases/{shop.pk}/{page}") for page in PAGES),
        api.post(f"/api/v1/databases/{shop.pk}/running-operations/0-1/kill/"),
        browser.post(f"/databases/{shop.pk}/activity/0-1/kill/"),
    ]
    assert {answer.status_code for answer in answers} == {404}


def test_a_watched_database_has_neither(api_as, browse_as, owner, team):
    watched = make_database(team)
    for route in ROUTES[:3]:
        assert api_as(owner).get(f"/api/v1/databases/{watched.pk}/{route}").json()["code"] == "not_managed"
    for page in PAGES:
        assert "only watched" in browse_as(owner).get(f"/databases/{watched.pk}/{page}", follow=True).text
