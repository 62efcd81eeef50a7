"""Says on pages that a version has an update, or is past its end of life."""

from django import template

from provisioning.domain.lifecycle import Support
from provisioning.runtime import fitness

register = template.Library()


@register.simple_tag(takes_context=True)
def support_of(context: template.Context, version: str) -> Support:
    """Returns a version's update and end of life. The rows of a list share one query."""
    if "updates" not in context.render_context:
        context.render_context["updates"] = fitness.updates()
    return context.render_context["updates"].support_of(version)
