import re

from django.utils import timezone

from alerts.models import Alert
from alerts.services import channels
from fleet.models import Campaign
from provisioning.domain.versions import sort_key
from provisioning.models import Deployment, Version
from provisioning.models.catalogue import FeedRelease
from provisioning.runtime import fitness
from tests.support.rows.databases import make_host


def test_a_campaign_alerts_while_it_is_halted_and_not_while_an_operator_has_paused_it(scene):
    Campaign.objects.create(version="8.0.23", from_versions=[], notice_hours=0, state="paused")
    scene.tick()
    assert scene.open == []
    Campaign.objects.update(halted=True, reason="Its canary failed.")
    scene.tick()
    assert scene.open == [("campaign_halted", "critical")]
    Campaign.objects.update(halted=False, state="running")
    scene.run(20)
    assert scene.open == []


def add_version(version, **fields):
    Version.objects.create(version=version, sort_key=sort_key(version), **fields)


def add_official(version):
    add_version(version, source="official")
    FeedRelease.objects.create(pk=version, builds={make_host().system: {}})


def test_the_shipped_catalogue_and_releases_that_are_not_stable_alert_nobody(scene):
    add_version("6.0.99", channel="experimental")
    add_version("7.0.99")
    Deployment.objects.update(version="6.0.12")
    scene.tick()
    assert scene.open == []


def test_a_new_patch_alerts_operators_with_its_campaign_filled_in(
    scene, operator, owner, browse_as, mailoutbox
):
    scene.mail("team@example.com")
    channels.add(operator, None, "email", "fleet@example.com")
    add_version("8.0.30")
    scene.tick()
    assert scene.open == [("patch_available", "warning")]
    (mail,) = mailoutbox
    assert mail.to == ["fleet@example.com"]
    assert "MongoDB 8.0.30 is available. 1 deployment runs 8.0.23" in mail.body
    link = re.search(r"Preview the campaign: https?://[^/]+(\S+)", mail.body)[1]
    browser, page = browse_as(operator), Alert.objects.get().get_absolute_url()
    assert f'href="{link}"' in browser.get(page).text
    initial = browser.get(link).context["form"].initial
    assert initial["version"] == "8.0.30"
    assert "8.0.23" in initial["from_versions"]
    assert "7.0.34" not in initial["from_versions"]
    assert browser.get("/campaigns/new/?patch=%00x").context["form"].initial == {}
    assert browse_as(owner).get(page).status_code == 404
    Deployment.objects.update(version="8.0.30")
    scene.run(20)
    assert scene.open == []


def test_an_official_patch_that_no_host_has_tried_is_neither_announced_nor_suggested(
    scene, operator, browse_as
):
    add_official("8.0.30")
    scene.tick()
    assert scene.open == []
    assert browse_as(operator).get("/campaigns/new/?patch=8.0").context["form"].initial["version"] == "8.0.23"


def test_a_patch_that_failed_its_trial_alerts_with_the_cause_and_is_no_update(scene):
    add_official("8.0.30")
    version = Version.objects.get(version="8.0.30")
    version.trials.create(host=make_host(), fault="It needs a newer libssl.", tried_at=timezone.now())
    scene.tick()
    assert Alert.objects.get().summary.endswith("will not choose it. On test: It needs a newer libssl.")
    assert fitness.updates().support_of("8.0.23").update is None
