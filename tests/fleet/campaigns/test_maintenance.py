"""Windows and automatic patches. The scene begins on a Monday at noon, UTC."""

import pytest
from django.utils import timezone

from controlplane.accounts.models import Event
from fleet.campaigns import controls, patches, reconcile, worker
from fleet.models import Campaign, Maintenance
from provisioning.models import Deployment
from tests.support.campaigns.scene import mail_to, owners_of
from tests.support.rows.pages import words

TUESDAY_NIGHT = {"day": "tuesday", "start": "23:00", "end": "01:00", "time_zone": "Europe/Berlin"}


def route(database):
    return f"/api/v1/databases/{database.pk}/maintenance/"


def keep(api, database, **fields):
    response = api.patch(route(database), fields)
    assert response.status_code == 200, response.text
    return database


def patch_round(scene, **time_passed):
    patches.start_due()
    return scene.go(**time_passed)


def test_a_campaign_waits_for_the_window_and_holds_up_no_other_wave(scene, api, mailbox):
    large = keep(api, scene.dedicated("large", "large"), window=TUESDAY_NIGHT)
    scene.dedicated("single-1", "single"), scene.dedicated("single-2", "single")
    scene.start()
    assert scene.finish() == [["single-1"], ["single-2"]]
    assert "Its maintenance window opens at 2027-01-05 22:00:00 UTC." in scene.campaign.reason
    told = mail_to(mailbox, large.team)[0].get_content()
    assert "Tuesday 23:00 to 01:00 the next day (Europe/Berlin): on 2027-01-05" in told
    assert scene.go(hours=33.9) == []
    assert scene.go(hours=0.2) == ["large"]


def test_an_emergency_ignores_the_window(scene, api):
    database = keep(api, scene.dedicated("a"), window=TUESDAY_NIGHT)
    scene.start()
    scene.order(version="8.3.7", emergency=True, notice_hours=1, accept_irreversible=True)
    scene.go()
    assert api.get(route(database)).json()["planned_version"] == "8.3.7"
    assert scene.go(hours=1) == ["a"]
    assert "begin_by" not in scene.changes.get().params


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_a_change_that_misses_its_window_waits_for_the_next(scene, api, mailbox, is_cancelled):
    database = keep(api, scene.dedicated("a"), window=TUESDAY_NIGHT)
    scene.start()
    assert scene.go(hours=35) == ["a"]
    assert scene.changes.get().params["begin_by"] == "2027-01-06T00:00:00+00:00"
    if is_cancelled:
        controls.cancel(scene.operator, scene.campaign.pk)
        scene.go()
    scene.changes.update(state="cancelled", started_at=timezone.now())
    assert scene.go(hours=2) == []
    assert scene.target(database).state == ("cancelled" if is_cancelled else "waiting")
    assert len(mailbox.messages) == 1 + is_cancelled
    assert scene.go(hours=165.5) == ([] if is_cancelled else ["a"])


@pytest.mark.parametrize("has_started", [False, True])
def test_a_change_that_someone_cancels_is_not_tried_in_the_next_window(scene, api, has_started):
    database = keep(api, scene.dedicated("a"), window=TUESDAY_NIGHT)
    scene.start()
    assert scene.go(hours=35) == ["a"]
    if has_started:
        scene.changes.update(state="running", started_at=timezone.now())
    assert api.post(f"/api/v1/operations/{scene.changes.get().pk}/cancel/").status_code == 202
    scene.changes.update(state="cancelled")
    scene.go(hours=2)
    assert scene.target(database).state == "blocked"


def test_a_window_that_is_moved_applies_at_once(scene, api):
    database = keep(api, scene.dedicated("a"), window=TUESDAY_NIGHT)
    assert scene.start() == []
    assert api.get(route(database)).json()["planned_version"] == "8.0.23"
    keep(api, database, window=TUESDAY_NIGHT | {"day": "monday", "start": "12:00"})
    assert scene.go() == ["a"]


def test_the_route_takes_a_window_as_it_is_typed(scene, api_as, team, member):
    api, database = api_as(member), scene.dedicated(team=team)
    typed = {"day": " Tue.", "start": "11 PM", "end": "1am", "time_zone": "“berlin”"}
    assert api.patch(route(database), {"window": typed, "auto_patch": True}).json() == {
        "window": TUESDAY_NIGHT,
        "auto_patch": True,
        "opens_at": "2027-01-05T22:00:00Z",
        "closes_at": "2027-01-06T00:00:00Z",
        "planned_version": None,
    }
    keep(api, database, window=TUESDAY_NIGHT)
    refused = api.patch(route(database), {"window": typed | {"time_zone": "EST"}, "auto_patch": False})
    assert (refused.status_code, refused.json()["code"]) == (400, "invalid_time_zone")
    assert api.patch(route(database), {"window": typed | {"hours": 2}}).status_code == 400
    cleared = api.patch(route(database), {"window": None}).json()
    assert (cleared["window"], cleared["auto_patch"]) == (None, True)
    assert Event.objects.filter(kind__startswith="maintenance.", actor=member, team=team).count() == 3


def test_only_members_set_it_and_a_sandbox_has_none(scene, api_as, browse_as, team, owner, viewer, outsider):
    database, sandbox = scene.dedicated(team=team), scene.sandbox(scene.shared([]), team)
    assert api_as(viewer).get(route(database)).status_code == 200
    assert api_as(outsider).get(route(database)).status_code == 404
    for user, row, by_route, by_page in [
        (viewer, database, 403, 403),
        (outsider, database, 404, 404),
        (owner, sandbox, 409, 403),
    ]:
        assert api_as(user).patch(route(row), {"auto_patch": True}).status_code == by_route
        page = browse_as(user).post(f"/databases/{row.pk}/maintenance/", {"auto_patch": "on"})
        assert page.status_code == by_page
    assert not Maintenance.objects.exists()


def test_the_admin_tab_sets_shows_and_removes_the_window(scene, browse_as, team, owner, member):
    browser, database = browse_as(member), scene.dedicated(team=team)

    def save(**fields):
        response = browser.post(f"/databases/{database.pk}/maintenance/", TUESDAY_NIGHT | fields, follow=True)
        return words(response, "window")

    assert "The window needs a day of the week" in save(day="")
    assert "“25:00” is not a time of day" in save(start="25:00")
    scene.start(notice_hours=5, message="<b>CVE</b>")
    shown = save(auto_patch="on")
    assert "only in Tuesday 23:00 to 01:00 the next day (Europe/Berlin)" in shown
    assert "A change to 8.0.23 is planned, not before 2027-01-05 22:00" in shown
    assert "<b>CVE</b>" in shown
    assert "patch versions are on" in shown
    shown = save(day="")
    assert "No window is set" in shown
    assert "is planned, not before 2027-01-04 17:00" in shown


def test_a_sandboxs_admin_tab_tells_of_a_planned_change(scene, browse_as, team, owner):
    sandbox = scene.sandbox(scene.shared([]), team)
    scene.start(notice_hours=5)
    shown = words(browse_as(owner).get(f"/databases/{sandbox.pk}/admin/"), "window")
    assert "A change to 8.0.23 is planned, not before 2027-01-04 17:00" in shown


def test_a_new_patch_is_applied_in_the_window_with_notices(scene, api, mailbox):
    database = keep(api, scene.dedicated("opted-in"), window=TUESDAY_NIGHT, auto_patch=True)
    keep(api, scene.dedicated("not-opted-in"), window=TUESDAY_NIGHT)
    scene.add_version("7.0.101", channel="experimental"), scene.add_version("7.0.102", channel="withdrawn")
    patch_round(scene)
    assert not Campaign.objects.exists()
    scene.add_version("7.0.35"), scene.add_version("7.0.100")
    assert patch_round(scene) == patch_round(scene, hours=25) == []
    assert patch_round(scene, hours=9.1) == ["opted-in"]
    scene.end()
    patch_round(scene)
    assert (Campaign.objects.get().state, Campaign.objects.get().version) == ("succeeded", "7.0.100")
    before, after = mailbox.messages
    assert "turned on automatic patch versions" in before.get_content()
    assert after in mail_to(mailbox, database.team)


def test_a_patch_that_failed_is_not_tried_again_but_the_next_one_is(scene, api, browse_as):
    database = keep(api, scene.dedicated("a"), auto_patch=True)
    scene.add_version("7.0.35")
    patch_round(scene)
    assert patch_round(scene, hours=25) == ["a"]
    scene.end(state="rolled_back")
    assert patch_round(scene, days=30) == patch_round(scene, days=30) == []
    shown = words(browse_as(scene.operator).get(f"/databases/{database.pk}/admin/"), "window")
    assert "The automatic patch to 7.0.35 was not applied" in shown
    scene.add_version("7.0.36")
    patch_round(scene)
    assert patch_round(scene, hours=25) == ["a"]


def test_a_patch_needs_no_mail_and_still_waits_out_its_notice(scene, api, refusals):
    database = keep(api, scene.dedicated("a"), auto_patch=True)
    refusals[owners_of(database.team)[0]] = "550 No such user"
    scene.add_version("7.0.35")
    assert patch_round(scene) == patch_round(scene, hours=23) == []
    assert scene.campaign.notices.get().state == "failed"
    assert patch_round(scene, hours=2) == ["a"]


@pytest.mark.slow
def test_a_refused_patch_is_tried_again_by_itself_and_holds_up_nobody(scene, api):
    sick, _ = (keep(api, scene.dedicated(name), auto_patch=True) for name in "ab")
    scene.add_version("7.0.35")
    patch_round(scene)

    def refuse():
        assert scene.changes.update(state="failed", was_refused=True, reason="A member is down.") == 1
        return scene.go()

    assert patch_round(scene, hours=25) == ["a"]
    assert refuse() == ["b"]
    assert scene.end() == scene.go(minutes=50) == []
    for _ in reconcile.PATCH_RETRIES:
        assert scene.go(hours=49) == ["a"]
        assert refuse() == []
    assert scene.target(sick).reason == "It was refused 6 times. A member is down."
    assert not Event.objects.filter(kind="campaign.halted").exists()


def test_a_patch_spares_those_who_opted_out_meanwhile_or_went_back_from_it(scene, api):
    out, back, back_later = (keep(api, scene.dedicated(), auto_patch=True) for _ in range(3))
    Deployment.objects.filter(pk=back.deployment_id).update(previous_version="7.0.35")
    scene.add_version("7.0.35")
    patch_round(scene)
    keep(api, out, auto_patch=False)
    Deployment.objects.filter(pk=back_later.deployment_id).update(previous_version="7.0.35")
    assert patch_round(scene, hours=25) == []
    assert [target.reason for target in scene.campaign.targets.order_by("pk")] == [
        "Automatic patches were turned off.",
        "It ran 7.0.35 before, and was changed back.",
    ]


def test_a_patch_that_has_halted_is_not_begun_for_others(scene, api):
    for _ in range(2):
        keep(api, scene.dedicated(), auto_patch=True)
    scene.add_version("7.0.35")
    patch_round(scene)
    patch_round(scene, hours=25)
    scene.end(state="failed")
    keep(api, scene.dedicated(), auto_patch=True)
    patch_round(scene)
    assert Campaign.objects.get().halted


@pytest.mark.usefixtures("scene")
def test_an_idle_round_asks_once_each_for_campaigns_notices_and_patches(django_assert_num_queries):
    with django_assert_num_queries(3):
        worker.sweep()
