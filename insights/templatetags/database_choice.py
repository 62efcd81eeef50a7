"""The list of a deployment's MongoDB databases, above the pages that show one of them."""

from contextlib import suppress
from typing import Any

from django import template
from django.urls import reverse
from pymongo.errors import PyMongoError

from controlplane.pool import QUERY, take_slot
from controlplane.refusals import Refusal
from insights.as_customer import primary_of, require_reachable
from provisioning.drivers import contents
from provisioning.models import Database
from provisioning.runtime import members

register = template.Library()


@register.inclusion_tag("insights/database_choice.html", takes_context=True)
def database_choice(context: template.Context, url_name: str) -> dict[str, Any]:
    database: Database = context["database"]
    names = {database.namespace, database.chosen_namespace}
    if not database.deployment.is_shared:
        with suppress(Refusal, PyMongoError):
            require_reachable(database)
            take_slot(database.team_id, QUERY)
            names |= {*contents.databases(members.endpoint(database.deployment, primary_of(database)))}
    links = [(name, reverse(url_name, args=database.choosing(name).url_args)) for name in sorted(names)]
    return {"links": links, "current": database.chosen_namespace}
