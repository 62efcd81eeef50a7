import re

import pytest

from provisioning.models import Database, Deployment, Version
from tests.support.rows.pages import make_database, words
from tests.support.rows.sandboxes import make_sandbox

SHA = "0123456789abcdef" * 4
PAGES = ["/versions/", "/versions/7.0.34/"]
ACTIONS = [*PAGES, "/versions/7.0.34/default/", "/versions/7.0.34/delete/"]


@pytest.fixture
def browser(browse_as, operator):
    return browse_as(operator)


@pytest.mark.parametrize(("who", "status"), [("owner", 403), ("viewer", 403), ("outsider", 403), (None, 302)])
def test_the_pages_are_for_operators(request, browse_as, who, status):
    client, before = browse_as(who and request.getfixturevalue(who)), list(Version.objects.values())
    assert {client.get(page).status_code for page in PAGES} == {status}
    assert {client.post(action, {"version": "8.0.30"}).status_code for action in ACTIONS} == {status}
    assert list(Version.objects.values()) == before


def test_an_operator_adds_edits_and_deletes_a_version(browser):
    tarball = {"url": "https://example.com/a.tgz", "sha256": f"{SHA.upper()}  a.tgz"}
    assert "Added 8.0.30" in browser.post("/versions/", tarball | {"version": "v8.0.30"}, follow=True).text
    assert SHA in browser.get("/versions/8.0.30/").text

    page = browser.post(
        "/versions/8.0.30/", {"channel": "experimental", "warning": "<b>New</b>"}, follow=True
    )
    assert "&lt;b&gt;New&lt;/b&gt;" in page.text
    row = Version.objects.get(version="8.0.30")
    assert (row.channel, row.source, row.url) == ("experimental", "conda-forge", "")

    browser.post("/versions/8.0.30/delete/")
    assert not Version.objects.filter(version="8.0.30").exists()


def test_a_refused_form_says_why_and_keeps_what_was_typed(browser):
    page = browser.post(
        "/versions/", {"version": "8.0.30", "url": "https://example.com/a.tgz", "sha256": "abc"}
    )
    assert "64 hexadecimal digits" in page.text
    assert 'value="https://example.com/a.tgz"' in page.text


def test_the_default_moves_only_to_a_version_that_is_fit(browser):
    assert "must be stable and have no warning" in browser.post("/versions/6.0.16/default/", follow=True).text
    browser.post("/versions/7.0.34/default/")
    assert Version.objects.get(is_default=True).version == "7.0.34"


def test_a_version_in_use_can_be_withdrawn_but_not_deleted(browser, team):
    Deployment.objects.create(team=team, topology="standalone", version="7.0.34")
    assert "1 deployment uses it" in browser.post("/versions/7.0.34/delete/", follow=True).text
    browser.post("/versions/7.0.34/", {"channel": "withdrawn"})
    assert Version.objects.get(version="7.0.34").channel == "withdrawn"


def test_a_version_that_all_have_left_is_run_by_none(browser, team):
    for name in ("a", "b"):
        make_database(team, name, version="8.0.23", previous_version="7.0.34")
    listed = words(browser.get("/versions/"))
    assert re.search(r"7\.0\.34 Stable conda-forge (Yes|Not yet) 0 \(2 can go back to it", listed)
    assert "No deployment runs it. 2 deployments can go back to it" in words(browser.get("/versions/7.0.34/"))
    assert "It runs on 2 deployments." in words(browser.get("/versions/8.0.23/"))


def test_a_plan_counts_its_sandboxes_and_not_their_server(browser, team):
    make_sandbox(team)
    rows = browser.get("/plans/").context["rows"]
    assert Database.objects.count() == 2
    assert {plan.slug: count for plan, count in rows if count} == {"sandbox": 1}
