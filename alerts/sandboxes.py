"""Findings about sandboxes. Most are well, so SQL picks the few that need a look."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from uuid import UUID

from django.db.models import F, Q

from alerts.models import RuleSetting
from alerts.rules import resources
from alerts.rules.catalogue import RULES, Kind
from alerts.rules.measures import quota_share
from alerts.rules.situation import Finding, Found
from provisioning.domain.limits import Restriction, explain
from provisioning.domain.sizes import GIGABYTE
from provisioning.models import Database


def findings(now: datetime, servers: Mapping[UUID, Finding], active: Collection[UUID]) -> Iterator[Found]:
    """Yields findings for sandboxes near a limit, on a server that is down, or in `active`.

    `servers` says whether each shared deployment is down. `active` are those with a condition under way.
    """
    if not servers:
        return
    lowest = min(RULES[Kind.QUOTA_FULL].defaults.thresholds.values())
    notable = (
        Q(stored_bytes__gte=F("plan__storage_gb") * (GIGABYTE * lowest / 100))
        | Q(deployment__in=[pk for pk, down in servers.items() if down.value])
        | Q(pk__in=RuleSetting.objects.filter(kind=Kind.QUOTA_FULL).values("database"))
        | Q(restricted_at__isnull=False)
        | Q(stopped_at__gt=now - resources.RECENT)
        | Q(pk__in=active)
    )
    rows = Database.objects.ready().filter(notable, is_sandbox=True)
    for pk, team, deployment, stored, quota, restriction, stop, stopped_at in rows.values_list(
        "pk", "team", "deployment", "stored_bytes", "plan__storage_gb", "restriction", "stop", "stopped_at"
    ):
        yield pk, team, Finding(Kind.QUOTA_FULL, "", now, *quota_share(stored, quota * GIGABYTE))
        why_restricted = explain(Restriction(restriction), True, round(quota * GIGABYTE))
        yield pk, team, resources.limit_reached(now, why_restricted, stop, stopped_at)
        if down := servers.get(deployment):
            sentence = "The server of this sandbox does not answer."
            yield pk, team, replace(down, kind=Kind.MEMBER_DOWN, subject="", sentence=sentence)
