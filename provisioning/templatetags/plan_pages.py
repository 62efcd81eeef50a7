from django import template

from provisioning.domain import prices
from provisioning.models import Database, Plan
from provisioning.resizing import services as resizing
from provisioning.runtime import quotes

register = template.Library()
register.filter("dollars", prices.dollars)
register.filter("quote_for_change_to", quotes.of_plan_change)


@register.simple_tag
def quotes_for_copy_of(source: Database) -> list[tuple[Plan, prices.Quote]]:
    return [(plan, quotes.of_new_database(plan, source)) for plan in Plan.objects.all()]


@register.simple_tag
def plans_to_change_to(database: Database) -> list[Plan]:
    """Returns the plans that the database can change to, with its own if an operator has resized that."""
    reachable = resizing.reachable(database)
    return [plan for plan in reachable if plan != database.plan or plan.size != database.deployment.size]
