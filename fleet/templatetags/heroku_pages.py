from django import template
from django.conf import settings

from fleet.models import HerokuResource
from provisioning.models import Database

register = template.Library()


@register.simple_tag
def has_heroku_add_on() -> bool:
    return settings.HEROKU_ENABLED


@register.simple_tag
def heroku_resource_of(database: Database) -> HerokuResource | None:
    return HerokuResource.objects.filter(database=database).first() if settings.HEROKU_ENABLED else None
