"""Imports the data behind a connection string into a new database. The caller checks the user's role."""

import re
from typing import Any

from django.conf import settings
from django.db import transaction
from django.views.decorators.debug import sensitive_variables

from controlplane.accounts.models import Team
from controlplane.files import free_mb
from controlplane.pool import SOURCE, take_slot
from controlplane.refusals import Conflict
from provisioning.catalogue import plans, versions
from provisioning.databases import services as databases
from provisioning.domain.cluster import shard_name
from provisioning.domain.names import namespace_for
from provisioning.domain.sandboxes import too_large
from provisioning.imports.params import ImportParams
from provisioning.imports.questions import ask_source
from provisioning.imports.workflows import COPY_IN
from provisioning.models import Database, Operation
from provisioning.runtime import operations
from provisioning.runtime.operations import Requester


@sensitive_variables()
def copy_in(
    by: Requester,
    team: Team,
    name: str,
    plan: str,
    uri: str,
    version: str | None = None,
    tls: str = "",
    accept_inconsistent: bool = False,
) -> Operation:
    """Queues an import. It tries the source first, so that a wrong password leaves no failed database."""
    number, by_operator = versions.resolve(version).version, bool(by.user and by.user.is_operator)
    plans.require_channel(plans.resolve(plan), number)
    take_slot(team.pk, SOURCE)
    source = _try_source(uri, by_operator)
    namespace = namespace_after(source["namespace"])
    with transaction.atomic():
        database = databases.new_database(team, name, plan, number, namespace=namespace)
        if tls:
            databases.start_with_tls(database, tls)
        if (quota := database.quota_bytes) is not None and source["megabytes"] * 2**20 > quota:
            raise too_large(quota)
        require_room(database, source["megabytes"])
        title = f"Import {database} on {number}"
        params = ImportParams(by_operator, accept_inconsistent)
        return operations.enqueue(by, COPY_IN, database, title, params, secret=uri)


@sensitive_variables()
def _try_source(uri: str, by_operator: bool) -> dict[str, Any]:
    question = {"pasted": uri, "allowed_networks": settings.COPY_ALLOWED_NETWORKS, "by_operator": by_operator}
    return ask_source("reach", question)


def namespace_after(source: str) -> str:
    """Returns the source's database name, unless that would need escaping in a connection string."""
    return source if re.fullmatch(r"[\w-]{1,63}", source, re.ASCII) else namespace_for(source)


def require_room(database: Database, megabytes: float) -> None:
    # Another host's disk is watched by the job. In a cluster, it all arrives on one shard.
    here = database.deployment.members.filter(host=settings.HOST_ID, part__in=["", shard_name(0)])
    needed_mb = megabytes * here.count()
    spare_mb = max(0, free_mb(settings.HOME.members) - settings.MIN_FREE_DISK_MB)
    if needed_mb > spare_mb:
        raise Conflict(
            "source_too_large",
            f"The copy needs about {needed_mb:,.0f} MB on this plan, and the host can spare {spare_mb:,.0f}. "
            "Choose a plan with fewer members, or ask an operator to make room.",
        )
