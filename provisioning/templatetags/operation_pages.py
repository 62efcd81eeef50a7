"""An operation's progress bar, and the picture of a change."""

from django import template

from provisioning.engine.progress import outlook
from provisioning.rolling.picture import picture

register = template.Library()
register.filter(outlook)
register.simple_tag(picture)
