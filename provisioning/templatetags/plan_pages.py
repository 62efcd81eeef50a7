from django import template

from provisioning.models import Database, Plan
from provisioning.rules import prices
from provisioning.services import plan_changes

register = template.Library()
register.filter("dollars", prices.dollars)


@register.simple_tag
def plans_to_change_to(database: Database) -> list[Plan]:
    """Its own is one, if an operator has given that another size."""
    reachable = plan_changes.reachable(database)
    return [plan for plan in reachable if plan != database.plan or plan.size != database.deployment.size]
