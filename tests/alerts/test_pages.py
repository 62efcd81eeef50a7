import re

import pytest
from django.test import RequestFactory
from django.urls import reverse
from django.utils import timezone

from alerts.context import alert_count
from alerts.models import Alert, AlertChannel, RuleSetting
from alerts.services import channels, responses
from provisioning.models import Database
from tests.support.alerts.pages import words
from tests.support.alerts.scene import HOUR
from tests.support.pagerduty import KEY

SETTINGS = {"min_severity": "warning"}
LISTS = ["/alerts/", "/alerts/history/", "/alerts/deliveries/", "/alerts/settings/"]
# Method, path, data, and whether a viewer may.
PAGES = [
    ("get", "/alerts/{alert}/", None, True),
    ("post", "/alerts/{alert}/snooze/", {"minutes": 60}, False),
    ("post", "/alerts/{alert}/acknowledge/", None, False),
    ("get", "/alerts/settings/{channel}/", None, False),
    ("post", "/alerts/settings/{channel}/", SETTINGS, False),
    ("post", "/alerts/settings/{channel}/test/", None, False),
    ("post", "/alerts/settings/{channel}/delete/", None, False),
    ("get", "/databases/{database}/alerts/", None, True),
    ("get", "/databases/{database}/alerts/cpu/", None, False),
    ("post", "/databases/{database}/alerts/cpu/", {"reset": ""}, False),
]


@pytest.fixture
def browser(browse_as, owner, scene):
    return browse_as(owner)


def test_every_page_as_nobody_another_team_a_viewer_and_an_owner(scene, browse_as, owner, viewer, outsider):
    ids = {"channel": scene.page().pk, "alert": scene.fire(deliver=False).pk, "database": scene.database.pk}
    nobody, *clients = [browse_as(user) for user in (None, outsider, viewer, owner)]
    for method, path, data, is_for_viewers in PAGES:
        url = path.format(**ids)
        assert "/login/" in getattr(nobody, method)(url, data).url
        statuses = [getattr(client, method)(url, data).status_code for client in clients]
        assert statuses == [404, 200 if is_for_viewers else 403, 200 if method == "get" else 302], (
            method,
            path,
        )


def test_lists_show_ones_own_and_a_viewer_gets_no_buttons(scene, browse_as, viewer, outsider):
    scene.mail("shop@example.com")
    scene.fire(deliver=False)
    scene.clear(deliver=False)
    scene.fire(deliver=False)
    own, other, nobody = (browse_as(user) for user in (viewer, outsider, None))
    for url in LISTS:
        shown = words(own.get(url))
        assert "shop" in shown
        assert not any(button in shown for button in ("Acknowledge", "Send a test", "Add email"))
        assert "shop" not in other.get(url).text
        assert "/login/" in nobody.get(url).url
    assert own.get("/alerts/settings/new/email/").status_code == 403


def test_a_team_sees_nothing_of_the_fleets_channels(scene, browser, operator, mailbox):
    channels.add(operator, None, "email", "fleet@example.com")
    alert = scene.fire()
    for url in (*LISTS, alert.get_absolute_url()):
        assert not any(
            text in browser.get(url).text for text in ("fleet@example.com", "Sent to 1", "next message")
        )


def test_the_bell_counts_open_alerts_on_every_page(scene, browser, browse_as, outsider):
    assert "Alerts: none open" in words(browser.get("/teams/"))
    alert = scene.fire()
    scene.end_operation("rolled_back")
    scene.tick()
    assert re.search('<b class="bad"[^>]*>2</b>', browser.get("/teams/").text)
    responses.acknowledge(alert, scene.user)
    assert re.search('<b class="warning"[^>]*>2</b>', browser.get("/alerts/count/").text)
    assert words(browse_as(outsider).get("/alerts/count/")) == "none open"
    assert browse_as(None).get("/alerts/count/")["HX-Refresh"] == "true"


def test_the_bell_costs_nothing_until_it_is_shown(owner, django_assert_num_queries):
    request = RequestFactory().get("/")
    request.user = owner
    with django_assert_num_queries(0):
        bell = alert_count(request)["open_alerts"]
    with django_assert_num_queries(1):
        assert (bell.open, bell.tone) == (0, "neutral")


def test_lists_take_the_same_queries_however_long(scene, browser, mailbox, django_assert_max_num_queries):
    for number in range(6):
        scene.end_operation("failed", database=scene.add_database(f"db{number}"))
    scene.mail()
    scene.tick()
    for resolved in (False, True):
        scene.tick(7 * HOUR * resolved)
        for url in LISTS:
            with django_assert_max_num_queries(9):
                browser.get(url)


def test_the_most_pressing_alert_is_first(scene, browser):
    responses.acknowledge(scene.fire(), scene.user)
    scene.end_operation("failed")
    scene.tick()
    scene.end_operation("rolled_back")
    scene.tick()
    kinds = [alert.kind for alert in browser.get("/alerts/").context["page"]]
    assert kinds == ["operation_failed", "operation_rolled_back", "member_down"]


def test_names_reasons_and_answers_stay_text(scene, browser):
    Database.objects.update(name="<i>{{ 7|add:7 }}</i>\nx")
    scene.mail()
    scene.end_operation("failed", reason="<i>{% now 'Y' %}</i>")
    scene.tick(deliver=False)
    urls = ["/alerts/", "/alerts/deliveries/", Alert.objects.get().get_absolute_url()]
    for url in (*urls, f"/databases/{scene.database.pk}/alerts/"):
        html = browser.get(url).text
        assert "&lt;i&gt;{{ 7|add:7 }}&lt;/i&gt;" in html
        assert "<i>" not in html


@pytest.mark.parametrize("elsewhere", ["https://example.com/", "//example.com/", "home"])
def test_an_action_returns_only_to_our_own_pages(scene, browser, elsewhere):
    url = scene.fire().get_absolute_url()
    assert browser.post(f"{url}acknowledge/", {"next": "/alerts/"}).url == "/alerts/"
    assert browser.post(f"{url}acknowledge/", {"next": elsewhere}).url == url


def test_acting_on_an_alert_that_has_just_resolved_says_so(scene, browser):
    url = scene.fire().get_absolute_url()
    scene.clear()
    assert "already resolved" in words(browser.post(f"{url}snooze/", {"minutes": 60}, follow=True))
    assert browser.post(f"{url}snooze/", {"minutes": "x"}).status_code == 400


@pytest.mark.parametrize("is_back", [False, True])
def test_a_snooze_that_outlives_its_alert_is_shown_and_can_be_ended(scene, browser, pagerduty, is_back):
    scene.page(page_on_return=True)
    alert = scene.fire()
    responses.snooze(alert, 600, scene.user)
    scene.clear()
    if is_back:
        scene.fire()
    url = alert.get_absolute_url()
    assert "Snoozed until" in words(browser.get("/alerts/history/"))
    assert "End the snooze" in words(browser.get(url))
    assert "Snoozed until" not in words(browser.post(f"{url}snooze/", {"minutes": 0}, follow=True))
    assert not scene.fire().is_snoozed
    assert len(pagerduty.triggers()) == 2


def test_history_outlives_its_database_and_can_be_narrowed(scene, browser):
    other = scene.add_database("blog")
    alert = scene.fire()
    Database.objects.filter(name="shop").update(deleted_at=timezone.now())
    scene.tick()
    assert "has been deleted" in words(browser.get(alert.get_absolute_url()))
    assert "shop" in words(browser.get(f"/alerts/history/?database={scene.database.pk}"))
    assert "shop" not in words(browser.get(f"/alerts/history/?database={other.pk}"))
    assert browser.get("/alerts/history/?database=x").status_code == 400


def test_a_routing_key_is_never_written_into_a_page(scene, browser, team):
    form = {"routing_key": KEY, "owner": team.pk}
    refused = browser.post("/alerts/settings/new/pagerduty/", form)
    added = browser.post("/alerts/settings/new/pagerduty/", form | SETTINGS, follow=True)
    url = f"/alerts/settings/{AlertChannel.objects.get().pk}/"
    assert not any(KEY in response.text for response in (refused, added, browser.get(url)))
    browser.post(url, {"routing_key": "", "min_severity": "critical", "page_on_return": "on"})
    channel = AlertChannel.objects.get()
    assert (channel.destination, channel.min_severity, channel.page_on_return) == (KEY, "critical", True)


def test_only_an_operator_can_choose_the_fleet_and_nobody_another_team(
    browser, browse_as, operator, other_team
):
    url, form = "/alerts/settings/new/email/", {"address": "oncall@example.com"} | SETTINGS
    for chosen in ("fleet", other_team.pk):
        assert browser.post(url, form | {"owner": chosen}).status_code == 200
    browse_as(operator).post(url, form | {"owner": "fleet"})
    assert AlertChannel.objects.get().team is None


def test_settings_explain_the_choice_and_warn_of_a_missing_mail_server(browser, request):
    shown = words(browser.get("/alerts/settings/"))
    assert "Page at once when a resolved critical alert returns" in shown
    assert "No mail server is configured" in shown
    request.getfixturevalue("mailbox")
    assert "No mail server" not in words(browser.get("/alerts/settings/"))


def test_a_rule_is_tuned_in_its_form_which_keeps_what_was_typed(scene, browser):
    tab = f"/databases/{scene.database.pk}/alerts/"
    form = {"enabled": "on", "warning": "91.5", "critical": "90", "hold_seconds": 30, "clear_seconds": 60}
    refused = browser.post(f"{tab}disk_full/", form)
    assert "must be above the warning one" in words(refused)
    assert 'value="91.5"' in refused.text
    saved = browser.post(f"{tab}disk_full/", form | {"critical": ""}, follow=True)
    assert "Warning at 91.5% or more 30 seconds 1 minute" in words(saved)
    browser.post(f"{tab}operation_failed/", {"severity": "critical", "clear_seconds": 6 * HOUR})
    assert RuleSetting.objects.get(kind="operation_failed").changes == {"enabled": False}
    assert browser.get(f"{tab}weather/").status_code == 404


def test_the_log_names_the_member_and_history_says_how_long(scene, browser, mailbox):
    scene.mail()
    scene.fire()
    scene.clear()
    assert scene.secondary.address in browser.get("/alerts/deliveries/").text
    assert "for 61 s" in browser.get("/alerts/history/").text


def test_the_links_in_messages_lead_to_their_pages(scene, pagerduty, settings):
    channels.send_test(scene.user, scene.page())
    alert = scene.fire()
    paths = [page["client_url"].removeprefix(settings.PUBLIC_URL) for page in pagerduty.triggers()]
    assert paths == [reverse("alerts:settings"), alert.get_absolute_url()]
