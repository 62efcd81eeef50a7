from dataclasses import dataclass

from django import template
from django.conf import settings

from fleet.heroku import config
from fleet.models import AppTls, HerokuResource
from provisioning.domain.tls import connects_with_tls
from provisioning.models import Database, DeploymentState

register = template.Library()


@dataclass(frozen=True)
class CaFile:
    is_in_use: bool
    # The app keeps its earlier string until someone says that it has the file.
    is_awaited: bool
    line: str = config.PROFILE_LINE


@register.simple_tag
def has_heroku_add_on() -> bool:
    return settings.HEROKU_ENABLED


@register.simple_tag
def heroku_resource_of(database: Database) -> HerokuResource | None:
    return HerokuResource.objects.filter(database=database).first() if settings.HEROKU_ENABLED else None


@register.simple_tag
def heroku_ca_file(database: Database) -> CaFile | None:
    resource = heroku_resource_of(database)
    if not (resource and database.state == DeploymentState.READY):
        return None
    if not config.tls_needs_file(database.deployment):
        return None
    is_in_use = connects_with_tls(database.deployment.tls)
    return CaFile(is_in_use, is_in_use and config.tls_of(config.of(resource)[config.URI]) != AppTls.WITH_FILE)
