import re
import secrets

from django import template
from django.urls import reverse
from django.utils.html import escape, format_html
from django.utils.safestring import mark_safe

from controlplane.times.durations import duration, measured
from provisioning.domain import text
from provisioning.domain.cluster import CONFIG, ROUTERS
from provisioning.models import Database, Member, Operation
from provisioning.rolling import by_copy
from provisioning.users.rules import snippets

register = template.Library()
register.filter("copy_uri", by_copy.copy_uri)
register.filter("masked", snippets.masked)
register.filter("listed", text.listed)
register.filter("megabytes", text.megabytes)


@register.filter
def with_commands(sentence: str) -> str:
    """Shows as code what a message, which terminals print too, has between backticks."""
    return mark_safe(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(sentence)))


@register.simple_tag(takes_context=True)
def db_url(context: template.Context, url_name: str) -> str:
    """Returns the address of a page about the same MongoDB database as this one."""
    return reverse(url_name, args=context["database"].url_args)


@register.filter
def can_restore_in_place(database: Database) -> bool:
    return not (database.deleted_at or database.deployment.is_shared or database.deployment.is_sharded)


@register.simple_tag
def once() -> str:
    """Renders the idempotency key that every form starting an operation needs: see web/page_actions.py."""
    return format_html('<input type="hidden" name="once" value="{}">', secrets.token_hex(16))


@register.filter
def expected(seconds: float) -> str:
    return duration(max(seconds, 1))


@register.filter
def took(operation: Operation) -> str:
    if not (operation.started_at and operation.finished_at):
        return ""
    return measured((operation.finished_at - operation.started_at).total_seconds())


@register.filter
def config_notes(member: Member) -> str:
    """Describes how the member's configuration differs from the default."""
    conf = member.conf
    notes = {
        "config server" if member.part == CONFIG else f"in {member.part}": member.part not in ("", ROUTERS),
        "hidden": conf.hidden,
        f"delayed by {duration(conf.delay)}": conf.delay,
        "no vote": not conf.votes,
        f"priority {conf.priority:g}": conf.priority != 1 and conf.serves_clients,
    }
    return ", ".join(note for note, applies in notes.items() if applies)
