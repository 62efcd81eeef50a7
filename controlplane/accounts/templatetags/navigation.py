from django import template
from django.urls import NoReverseMatch, reverse
from django.utils.html import format_html

register = template.Library()


@register.simple_tag(takes_context=True)
def nav_link(context: template.RequestContext, label: str, url_name: str, *sections: str) -> str:
    """Renders a link, marked as current on its page and on those below it or below `sections`."""
    try:
        url = reverse(url_name)
    except NoReverseMatch:
        return ""
    path = context["request"].path
    if path == url or path.startswith(sections or url):
        return format_html('<a href="{}" aria-current="page">{}</a>', url, label)
    return format_html('<a href="{}">{}</a>', url, label)


@register.simple_tag
def bell_templates() -> list[str]:
    return ["alerts/bell.html", "partials/nothing.html"]
