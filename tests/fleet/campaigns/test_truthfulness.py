"""The preview, the notices, the state and the report say what happens."""

import csv
import io
import random
from datetime import time
from importlib import import_module

import pytest
from django.apps import apps

from fleet.campaigns import controls, previews, reports, requests
from fleet.models import Campaign, Maintenance
from provisioning.catalogue import version_edits
from provisioning.models import Deployment, Plan
from provisioning.resizing.workflows import switch_plan
from tests.support.campaigns.scene import NEW, OLD, mail_to
from tests.support.rows.pages import url, words


def with_window(database, day="wednesday"):
    """The scene begins on a Monday."""
    hours = {"start": time(2), "end": time(6), "time_zone": "UTC"}
    Maintenance.objects.create(deployment=database.deployment, day=day, **hours)
    return database


def preview(**order):
    return previews.preview(requests.draft(NEW, notice_hours=0, **order))


def canaries_of(shown):
    return [candidate.name for candidate in shown.candidates if candidate.wave == 0]


def report(scene):
    text = b"".join(reports.download(scene.campaign).streaming_content).decode()
    return list(csv.DictReader(io.StringIO(text)))


def test_the_only_set_is_the_canary_in_its_window_and_the_sandboxes_wait_for_it(scene):
    with_window(scene.dedicated("set")), scene.shared([scene.team()], "shared")
    shown = preview()
    assert canaries_of(shown) == ["set"]
    assert "The canary set changes in its maintenance window, not before 2027-01-06 02:00" in " ".join(
        shown.warnings
    )
    assert scene.start() == scene.go(hours=24) == []
    assert "The canary is set. Its maintenance window opens at 2027-01-06 02:00" in scene.campaign.reason
    scene.go(hours=14)
    assert scene.finish() == [["set"], ["shared"]]


@pytest.mark.parametrize(("has_shared", "canary"), [(True, "shared"), (False, "sick")])
def test_a_canary_of_last_resort_is_shown_with_a_warning(scene, has_shared, canary):
    scene.sample(scene.dedicated("sick"), lag=500)
    if has_shared:
        scene.shared([scene.team()], "shared")
    shown = preview()
    assert any(warning.startswith("No healthy") and canary in warning for warning in shown.warnings)
    assert canaries_of(shown) == scene.start() == [canary]


@pytest.mark.parametrize("seed", range(8))
def test_the_canaries_of_the_preview_are_those_that_go_first(scene, seed):
    dice = random.Random(seed)
    for _ in range(dice.randint(1, 4)):
        plan = dice.choice(["single", "production", "sandbox"])
        database = scene.shared([scene.team()]) if plan == "sandbox" else scene.dedicated(plan=plan)
        if dice.random() < 0.4:
            with_window(database, dice.choice(["tuesday", "wednesday"]))
        if plan == "production" and dice.random() < 0.5:
            scene.sample(database, lag=500)
    number = dice.randint(1, 2)
    shown = canaries_of(preview(canaries=number))
    scene.start(canaries=number)
    gone = []
    for hours in (14, 24, 6 * 24, 24, 0):
        gone += [name for together in scene.finish() for name in together]
        scene.go(hours=hours)
    assert scene.campaign.state == "succeeded"
    marked = scene.campaign.targets.filter(is_canary=True).values_list("database__name", flat=True)
    assert set(gone[: len(shown)]) == set(marked) == set(shown)


def test_a_notice_of_no_hours_names_the_window_as_its_start(scene, mailbox):
    team = with_window(scene.dedicated()).team
    scene.start()
    assert "of yours, not before Wednesday 2027-01-06 02:00 UTC." in mail_to(mailbox, team)[0].get_content()


def test_it_halts_in_its_notice_period_as_soon_as_its_version_is_withdrawn(
    scene, browse_as, django_capture_on_commit_callbacks
):
    scene.add_version("8.0.30")
    database = scene.dedicated()
    scene.start(version="8.0.30", notice_hours=72)
    with django_capture_on_commit_callbacks(execute=True):
        version_edits.edit_version(scene.operator, "8.0.30", channel="withdrawn", warning="It crashes.")
    scene.tick()
    assert (scene.campaign.halted, scene.campaign.reason) == (True, "8.0.30 is withdrawn: It crashes.")
    admin_tab = browse_as(scene.operator).get(url("admin", database))
    assert "8.0.30 is planned, and on hold for now." in words(admin_tab)


def test_one_that_would_try_nothing_cannot_be_started(scene, api, browse_as):
    scene.dedicated("held", fcv="6.0")
    refused = api.post("/api/v1/campaigns/", {"version": NEW})
    assert (refused.status_code, refused.json()["code"]) == (409, "all_blocked")
    assert "cannot return to 6.0" in refused.json()["detail"]
    browser, order = browse_as(scene.operator), dict.fromkeys(requests.LIMITS, 1) | {"version": NEW}
    assert "Start campaign" not in words(browser.post("/campaigns/new/", order | {"preview": 1}, follow=True))
    assert "Every deployment that matches is blocked" in words(browser.post("/campaigns/new/", order))
    assert not Campaign.objects.exists()

    scene.dedicated("free")
    page = browser.post("/campaigns/new/", order | {"preview": 1}, follow=True)
    assert "Email 1 team and change 1 database to" in page.text


def test_the_report_stays_as_it_was_and_every_row_has_a_team(scene):
    done, _ = scene.dedicated("done"), scene.dedicated("failed")
    scene.shared([scene.team()]), scene.shared([], "empty")
    scene.start()
    scene.end(), scene.end(state="rolled_back")
    controls.cancel(scene.operator, scene.campaign.pk)
    scene.end()
    before = report(scene)
    assert [(row["plan"], row["to_version"]) for row in before] == [
        *[("production", NEW), ("production", OLD)],
        *[("sandbox", NEW)] * 2,
    ]
    assert all(row["team"] and row["team_id"] for row in before)
    switch_plan(done, Plan.objects.get(slug="large"))
    Deployment.objects.update(version="8.3.7")
    assert report(scene) == before


def test_the_targets_of_the_first_release_get_their_rank_and_outcome(scene):
    scene.dedicated("done"), scene.sample(scene.dedicated("sick"), lag=500), scene.shared([scene.team()])
    scene.start()
    scene.changes.update(state="succeeded")
    controls.pause(scene.operator, scene.campaign.pk)
    scene.tick()
    scene.campaign.targets.update(canary_rank=0, to_version="")
    import_module("fleet.migrations.0006_canary_rank_and_outcome").fill(apps, None)
    stored = scene.campaign.targets.order_by("pk").values_list("canary_rank", "to_version")
    assert list(stored) == [(0, NEW), (2, ""), (1, "")]
