"""Rows that are the same for both sides, as the first release stored them, after its migration."""

import hashlib
from importlib import import_module

from django.apps import apps

from alerts.models import Alert, Condition, Meter, RuleSetting
from alerts.rules.catalogue import RULES
from alerts.services import channels, responses, tuning
from controlplane.accounts.models import Membership, Role
from tests.support.alerts.scene import HOUR
from tests.support.pagerduty import KEY


def migrate():
    RuleSetting.objects.filter(side="operators").delete()
    Condition.objects.filter(key__startswith="operators:").delete()
    for key in list(Condition.objects.values_list("key", flat=True)):
        Condition.objects.filter(key=key).update(key=key.removeprefix("team:"))
    Meter.objects.update(dedup_key="")
    for operation in import_module("alerts.migrations.0006_fill_sides").Migration.operations:
        operation.code(apps, None)


def test_only_a_tuning_that_an_operator_saved_last_stays_for_the_fleet(scene, owner, operator):
    for kind, actors in (("cpu", [operator, owner]), ("disk_full", [owner, operator])):
        for warning, actor in enumerate(actors, 50):
            tuning.tune(actor, scene.database, RULES[kind], {"warning": warning})
    migrate()
    assert sorted(RuleSetting.objects.values_list("kind", "side", "changes__warning")) == [
        ("cpu", "team", 51),
        ("disk_full", "operators", 51),
        ("disk_full", "team", 51),
    ]


def test_an_open_incident_goes_on_and_is_resolved_with_the_key_that_opened_it(scene, pagerduty, operator):
    channels.add(operator, None, "pagerduty", KEY)
    alert = scene.fire(deliver=False)
    Meter.objects.update(dedup_key="changeover-" + hashlib.sha256(alert.key.encode()).hexdigest()[:32])
    scene.deliver()
    migrate()
    scene.tick()
    assert Alert.objects.open().get() == alert
    scene.clear()
    assert (pagerduty.actions, pagerduty.incidents) == (["trigger", "resolve"], {})


def test_an_alert_that_a_team_acknowledged_pages_the_fleet_again(scene, pagerduty, owner, operator):
    channels.add(operator, None, "pagerduty", KEY)
    Membership.objects.create(user=operator, team=scene.team, role=Role.MEMBER)
    responses.acknowledge(scene.fire(), operator)
    Alert.objects.update(acknowledged_by=owner)
    scene.deliver()
    migrate()
    scene.tick()
    scene.tick(12 * HOUR)
    assert pagerduty.actions == ["trigger", "acknowledge", "resolve", "trigger"]
    assert Alert.objects.get(audience="team").state == "acknowledged"
