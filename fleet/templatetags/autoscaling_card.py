from typing import Any

from django import template

from fleet.autoscaling import bounds
from fleet.views.autoscaling import AutoscalingForm
from provisioning.domain.prices import dollars
from provisioning.models import Database
from provisioning.resizing import services as resizing

register = template.Library()


@register.simple_tag(takes_context=True)
def autoscaling_of(context: template.Context, database: Database) -> dict[str, Any] | None:
    """Returns the autoscaling card's settings and form, or None with nothing to scale to or turn off."""
    if not bounds.is_possible(database):
        return None
    row, plans = bounds.settings_of(database), resizing.reachable(database)
    if len(plans) < 2 and not row.enabled:
        return None
    initial = {name: getattr(row, name) for name in bounds.FIELDS}
    largest = plans[-1] if row.largest == row.smallest else row.largest
    form = context.get("autoscaling_form") or AutoscalingForm(
        initial=initial | {"smallest": row.smallest.slug, "largest": largest.slug}
    )
    for name in bounds.BOUNDS:
        form.fields[name].widget.choices = [(plan.slug, f"{plan}, {dollars(plan.price)}") for plan in plans]
    return {"row": row, "form": form}
