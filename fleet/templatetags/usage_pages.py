from collections.abc import Mapping

from django import template

register = template.Library()


@register.filter
def name_in(slug: str, plan_names: Mapping[str, str]) -> str:
    """Names what a line charges for: a plan, or an added shard, which has no slug."""
    return plan_names.get(slug) or slug.capitalize()
