"""Forms that arrive twice."""

import copy
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import time_machine
from django.core.cache import cache
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.http import HttpResponseRedirect
from django.test import Client
from django.utils import timezone
from playwright.sync_api import expect

from controlplane.accounts.models import ApiToken, Event, Invitation, Role, Team
from controlplane.accounts.services import invitations
from controlplane.repeats import answer_once
from tests.support.accounts import PASSWORD
from tests.support.browser import log_in
from tests.support.waiting import until

NEW_PASSWORD = {"password1": PASSWORD, "password2": PASSWORD}


def form_on(browser, path, **fields):
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', browser.get(path).text)[1]
    return fields | {"csrfmiddlewaretoken": token}


@pytest.fixture
def browser(owner):
    client = Client(enforce_csrf_checks=True)
    client.force_login(owner)
    return client


def test_the_same_form_runs_once_and_another_or_a_later_one_runs_again(browser):
    form, made = form_on(browser, "/teams/", name="New"), Team.objects.filter(name__startswith="New")
    assert len({browser.post("/teams/", form)["Location"] for _ in range(3)}) == made.count() == 1
    with time_machine.travel(timezone.now() + timedelta(minutes=1)):
        browser.post("/teams/", form)
    browser.post("/teams/", form | {"name": "New, edited"})
    browser.post("/teams/", form_on(browser, "/teams/", name="New"))
    assert made.count() == 4


def test_the_remembered_answer_is_for_that_browser_alone_and_sql_cannot_read_it(browser):
    form = form_on(browser, "/tokens/", name="Deploys", days=7)
    (cookie,) = (c for name, c in browser.post("/tokens/", form).cookies.items() if name.endswith("-once"))
    with connection.cursor() as cursor:
        cursor.execute("SELECT cache_key FROM cache WHERE cache_key LIKE '%%form-%%'")
        (key,) = cursor.fetchone()
    stored = cache.get(key.rpartition(":")[2]).decode()
    assert cookie.value[:20] not in stored
    assert Client(enforce_csrf_checks=True).post("/tokens/", form).status_code == 403
    assert browser.post("/tokens/", form, headers={"Origin": "https://example.com"}).status_code == 403


@pytest.mark.parametrize("got_the_cookies", [True, False])
def test_signing_up_twice_logs_in_whether_or_not_the_first_answer_arrived(owner, team, got_the_cookies):
    link, browser = invitations.invite(owner, team, "new@example.com", Role.MEMBER).link, Client(True)
    form, before = form_on(browser, link, **NEW_PASSWORD), copy.deepcopy(browser.cookies)
    browser.post(link, form)
    if not got_the_cookies:
        browser.cookies = before
    assert "You have joined Acme" in browser.post(link, form, follow=True).text
    assert browser.get(link)["Location"] == f"/teams/{team.pk}/"


def test_a_new_token_is_not_shown_to_the_next_user_of_the_browser(browser, member):
    browser.post("/tokens/", form_on(browser, "/tokens/", name="Deploys", days=7))
    browser.force_login(member)
    assert browser.get("/tokens/").context["secret"] is None


def test_repeats_of_a_slow_form_cannot_take_every_thread(rf, settings):
    settings.CACHES = settings.CACHES | {"default": settings.CACHES["requests"]}
    may_end, runs = threading.Event(), []

    def slow(request):
        runs.append(may_end.wait(30))
        return HttpResponseRedirect("/done/")

    with ThreadPoolExecutor(6) as pool:
        sent = [pool.submit(answer_once(slow), rf.post("/", {"csrfmiddlewaretoken": "a"})) for _ in range(6)]
        until(lambda: sum(answer.done() for answer in sent) == 2)
        may_end.set()
    assert (sorted(answer.result().status_code for answer in sent), runs) == ([302] * 4 + [429] * 2, [True])


def test_an_upload_reaches_its_view_whole_and_another_file_is_another_form(rf, db):
    read = []
    send = answer_once(lambda request: read.append(request.FILES["pem"].read()) or HttpResponseRedirect("/"))
    for content in (b"first", b"first", b"second"):
        send(rf.post("/", {"csrfmiddlewaretoken": "a", "pem": SimpleUploadedFile("a.pem", content)}))
    assert read == [b"first", b"second"]


def click_twice(page, name):
    """The second click comes while the server is at work on the first."""
    page.get_by_role("button", name=name, exact=True).evaluate(
        "button => { button.click(); setTimeout(() => button.click(), 100); }"
    )


@pytest.mark.real
@pytest.mark.django_db(transaction=True)
def test_in_a_browser_a_double_click_and_a_reload_do_it_once(
    page, live_server, settings, monkeypatch, owner, outsider, team
):
    site = settings.PUBLIC_URL = live_server.url
    posts, record = [], Event.save
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
    log_in(page, site, owner.email, PASSWORD)
    monkeypatch.setattr(Event, "save", lambda *args, **kwargs: (time.sleep(0.5), record(*args, **kwargs)))
    posts.clear()

    page.goto(f"{site}/tokens/")
    page.get_by_label("Token name").fill("Deploys")
    click_twice(page, "Create token")
    token = page.get_by_label("Your new token").input_value()
    page.reload()
    expect(page.get_by_label("Your new token")).to_have_count(0)
    assert token.startswith(ApiToken.objects.get().token_key)

    page.goto(f"{site}/teams/{team.pk}/")
    page.get_by_label("Email").fill("new@example.com")
    click_twice(page, "Invite")
    link = page.get_by_label("Invitation link").input_value()
    page.reload()
    assert Event.objects.filter(kind="invitation.created").count() == 1

    page.context.clear_cookies()
    page.goto(link)
    for label in ("New password", "New password, again"):
        page.get_by_label(label, exact=True).fill(PASSWORD)
    click_twice(page, "Sign up and join")
    expect(page.get_by_text("You have joined Acme.")).to_be_visible()

    page.goto(invitations.invite(outsider, outsider.memberships.get().team, "new@example.com", "viewer").link)
    click_twice(page, "Accept")
    expect(page.get_by_text("You have joined Globex.")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("heading", name="Globex", exact=True)).to_be_visible()
    assert (len(posts), Invitation.objects.count()) == (8, 0)
