import pytest
from playwright.sync_api import expect

from alerts.models import Alert, AlertChannel
from tests.support.accounts import PASSWORD
from tests.support.alerts.scene import DOWN, Scene
from tests.support.browser import PHONE, log_in, scrolls_sideways, tab_to
from tests.support.pagerduty import KEY

pytestmark = [pytest.mark.real, pytest.mark.django_db(transaction=True)]


@pytest.fixture
def live_scene(page, live_server, owner, team):
    scene = Scene(owner, team)
    scene.tune("member_down", hold_seconds=0)
    page.set_viewport_size(PHONE)
    log_in(page, live_server.url, owner.email, PASSWORD)
    return scene


def break_a_member(scene):
    scene.set(scene.secondary, **DOWN)
    scene.sample()
    scene.evaluate()
    scene.deliver()


def press(page, role, name):
    tab_to(page, page.get_by_role(role, name=name))
    page.keyboard.press("Enter")


@pytest.mark.slow
def test_on_call_sets_up_pagerduty_and_answers_an_alert_on_a_phone_by_keyboard(
    page, live_server, live_scene, pagerduty
):
    press(page, "link", "Alerts: none open")
    press(page, "link", "Add email or PagerDuty")
    expect(page.get_by_text("No notification channels yet")).to_be_visible()
    press(page, "button", "Add PagerDuty")
    page.get_by_label("Routing key").fill(f" Integration Key: {KEY} ")
    page.keyboard.press("Enter")
    press(page, "button", "Send a test")
    expect(page.get_by_role("cell", name="Pending")).to_be_visible()
    live_scene.deliver()
    expect(page.get_by_role("cell", name="Sent")).to_have_count(2)
    assert AlertChannel.objects.get().destination == KEY

    break_a_member(live_scene)
    press(page, "link", "Alerts: 1 open")
    press(page, "button", "Snooze 1 hour")
    expect(page.get_by_text("Snoozed until")).to_be_visible()
    assert page.get_by_role("button", name="Acknowledge").bounding_box()["height"] >= 44
    press(page, "button", "Acknowledge")
    expect(page.get_by_text("Acknowledged", exact=True)).to_be_visible()
    live_scene.deliver()
    assert list(pagerduty.incidents.values()) == ["acknowledged"]


def test_no_page_scrolls_sideways_on_a_phone(page, live_server, live_scene, mailbox):
    database = live_scene.database
    database.name = "w" * 64
    database.save()
    channel = live_scene.mail(f"{'o' * 60}@example.com")
    break_a_member(live_scene)
    lists = ["/alerts/", "/alerts/deliveries/", "/alerts/settings/", f"/alerts/settings/{channel.pk}/"]
    tab = f"/databases/{database.pk}/alerts/"
    for path in (*lists, Alert.objects.get().get_absolute_url(), tab, f"{tab}query_targeting/"):
        assert page.goto(live_server.url + path).ok
        assert not scrolls_sideways(page), path
