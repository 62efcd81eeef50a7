"""A new database with the data behind a connection string. The caller has checked the user's role."""

import re
import shutil

from django.conf import settings
from django.db import transaction
from django.views.decorators.debug import sensitive_variables

from controlplane.accounts.models import Team
from controlplane.refusals import Conflict
from provisioning.drivers import sources
from provisioning.models import Operation, OperationKind
from provisioning.rules.naming import namespace_for
from provisioning.services import catalogue, databases, operations
from provisioning.services.operations import Requester


@sensitive_variables()
def copy_in(
    by: Requester, team: Team, name: str, plan: str, uri: str, version: str | None = None
) -> Operation:
    """It tries the source first, so that a wrong password leaves no failed database to delete."""
    number, by_operator = catalogue.resolve(version).version, by.user.is_operator
    source = sources.reach(uri, settings.COPY_ALLOWED_NETWORKS, by_operator=by_operator)
    namespace = _namespace_after(source.place.namespace)
    with transaction.atomic():
        database = databases.new_database(team, name, plan, number, namespace=namespace)
        _require_room(source.megabytes * database.deployment.members.count())
        title = f"Copy in {database} on {number}"
        return operations.enqueue(
            by,
            database,
            OperationKind.COPY_IN,
            title,
            "create_install",
            secret=uri,
            by_operator=by_operator,
        )


def _namespace_after(source: str) -> str:
    """The source's own name, unless that would need escaping in the new connection string."""
    return source if re.fullmatch(r"[\w-]{1,63}", source, re.ASCII) else namespace_for(source)


def _require_room(needed_mb: float) -> None:
    spare_mb = max(0, shutil.disk_usage(settings.HOME.members).free / 2**20 - settings.MIN_FREE_DISK_MB)
    if needed_mb > spare_mb:
        raise Conflict(
            "source_too_large",
            f"The copy needs about {needed_mb:,.0f} MB on this plan, and the host can spare {spare_mb:,.0f}. "
            "Choose a plan with fewer members, or ask an operator to make room.",
        )
