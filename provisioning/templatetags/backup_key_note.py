"""Reminds operators of the backup key, until one has shown that a copy is kept."""

from django import template

from provisioning.recovery import kept_key

register = template.Library()


@register.simple_tag
def is_backup_key_unkept() -> bool:
    return kept_key.is_unkept()
