"""The card on a version change's page that says how the time after it went."""

from typing import Any

from django import template

from alerts.links import way_back
from fleet.models import ChangeWatch, WatchVerdict
from provisioning.models import Operation

register = template.Library()

TONES: dict[str, str] = {
    WatchVerdict.WATCHING: "busy",
    WatchVerdict.HEALTHY: "good",
    WatchVerdict.REGRESSED: "warning",
    WatchVerdict.CRASHED: "bad",
}


@register.simple_tag
def watch_after(operation: Operation) -> dict[str, Any]:
    started = ChangeWatch.objects.exclude(started_at=None).select_related("deployment", "revert")
    if not (watch := started.defer("measurements").filter(operation=operation).first()):
        return {}
    is_current = watch.deployment.version == watch.version and not watch.is_superseded
    is_going_back = watch.revert and not watch.revert.is_finished
    needs_person = watch.is_bad and is_current and not is_going_back
    return {
        "watch": watch,
        "tone": TONES.get(watch.verdict, "neutral"),
        "is_live": watch.is_watching or is_going_back,
        "needs_person": needs_person,
        "way_back": way_back(operation.database) if needs_person else None,
    }
