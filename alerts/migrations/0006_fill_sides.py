"""Keeps what a team has set for the team alone. What an operator has set stays for both sides."""

import hashlib

from django.db import migrations
from django.db.models import Q
from django.utils import timezone


def is_operators(events):
    """Whether an operator made the last of these changes."""
    return events.order_by("-created_at", "-pk").values_list("actor__is_operator", flat=True).first()


def copy_operators_tunings(apps, schema_editor):
    events = apps.get_model("accounts", "Event").objects.filter(kind="alert_rule.changed")
    settings = apps.get_model("alerts", "RuleSetting").objects
    for row in list(settings.all()):
        if is_operators(events.filter(database_id=row.database_id, data__alert_kind=row.kind)):
            settings.create(database_id=row.database_id, kind=row.kind, side="operators", changes=row.changes)


def leave_answered_alerts_to_teams(apps, schema_editor):
    """If the trouble goes on, the next evaluation fires the operators' own."""
    events = apps.get_model("accounts", "Event").objects.filter(kind="alert.snoozed")
    alerts = apps.get_model("alerts", "Alert").objects.exclude(team=None)
    snoozed_by_teams = [
        alert.pk
        for alert in alerts.filter(snoozed_until__gt=timezone.now())
        if not is_operators(events.filter(database_id=alert.database_id, data__alert_kind=alert.kind))
    ]
    acknowledged = Q(state="acknowledged", acknowledged_by__is_operator=False)
    alerts.filter(acknowledged | Q(pk__in=snoozed_by_teams)).update(audience="team")


def give_each_side_its_conditions(apps, schema_editor):
    conditions = apps.get_model("alerts", "Condition").objects
    rows = list(conditions.values())
    conditions.all().delete()
    sides = ("team", "operators")
    copies = (conditions.model(**row | {"key": f"{side}:{row['key']}"}) for row in rows for side in sides)
    conditions.bulk_create(copies, batch_size=500)


def store_dedup_keys(apps, schema_editor):
    """An open incident can be resolved only with the key that opened it."""
    meters = apps.get_model("alerts", "Meter").objects
    rows = list(meters.only("key"))
    for meter in rows:
        meter.dedup_key = "changeover-" + hashlib.sha256(meter.key.encode()).hexdigest()[:32]
    meters.bulk_update(rows, ["dedup_key"], batch_size=500)


class Migration(migrations.Migration):
    dependencies = [("alerts", "0005_sides_regions_and_stuck_operations")]

    operations = [
        migrations.RunPython(fill, migrations.RunPython.noop)
        for fill in (
            copy_operators_tunings,
            leave_answered_alerts_to_teams,
            give_each_side_its_conditions,
            store_dedup_keys,
        )
    ]
